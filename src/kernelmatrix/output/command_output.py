"""The output of one command: its text, its JSON, and its exit status after an error."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import FORMAT
from ..model.status import Status
from ..system import json_files
from ..system.interrupts import Interrupted, Interrupts
from ..system.programs import Programs
from . import terminal
from .console import Console, status_style
from .progress import Progress


class Output:
    """The place that a command prints to. With `--json`, the JSON goes to stdout and all text goes to stderr."""

    def __init__(self, *, as_json: bool = False) -> None:
        self.as_json = as_json
        self.console = Console(stderr=as_json)

    def print_json(self, value: object) -> None:
        """Print the value as JSON, if the user asked for JSON."""
        if self.as_json:
            sys.stdout.buffer.write(json_files.encode(value))

    def conclude(
        self,
        command: str,
        headline: str,
        findings: Sequence[Finding],
        document: Mapping[str, object],
        *,
        in_full: bool = False,
    ) -> Status:
        """Print the findings, the verdict and the JSON document. Return the command's exit status."""
        status = Status.worst(finding.status for finding in findings)
        terminal.show_findings(self.console, findings, in_full=in_full)
        self.console.say((f"{command} {status.label}", status_style(status)), f": {headline}")
        self.print_json({"format": FORMAT, "exit_status": status, **document, "findings": findings})
        return status

    @contextlib.contextmanager
    def interruptible_programs(self, command: str, *, offline: bool = False) -> Iterator[Programs]:
        """Yield an object that runs programs such as git and uv, and stops them if the command is interrupted."""
        interrupts = Interrupts()
        try:
            with interrupts.caught():
                try:
                    yield Programs(Progress(self.console, command).say, interrupts.wait, offline)
                except KernelmatrixError:
                    # The program may have failed only because the signal reached it first.
                    interrupts.check()
                    raise
        except Interrupted as cause:
            message = f"was interrupted by {cause}; no pin was changed"
            raise KernelmatrixError(Kind.INTERRUPTED, command, message) from None

    @contextlib.contextmanager
    def exit_on_error(self) -> Iterator[None]:
        """Report an error in the block as a finding, and exit with that finding's status."""
        try:
            yield
        except KernelmatrixError as error:
            self._exit_with(error.finding)
        except OSError as error:
            path = str(error.filename or "results")
            self._exit_with(Finding.of(Kind.CANNOT_WRITE, path, error.strerror or str(error)))

    def _exit_with(self, finding: Finding) -> None:
        terminal.show_findings(Console(stderr=True), [finding])
        self.print_json({"format": FORMAT, "exit_status": finding.status, "findings": [finding]})
        raise SystemExit(finding.status)
