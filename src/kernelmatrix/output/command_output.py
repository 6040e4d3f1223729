"""Where a command's words go, and how a refusal becomes an exit status."""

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
    def __init__(self, *, as_json: bool = False) -> None:
        self.as_json = as_json
        self.console = Console(stderr=as_json)

    def json(self, value: object) -> None:
        if self.as_json:
            sys.stdout.buffer.write(json_files.encode(value))

    def conclude(
        self,
        command: str,
        said: str,
        findings: Sequence[Finding],
        document: Mapping[str, object],
        *,
        in_full: bool = False,
    ) -> Status:
        status = Status.worst(each.status for each in findings)
        terminal.show_findings(self.console, findings, in_full=in_full)
        self.console.say((f"{command} {status.label}", status_style(status)), f": {said}")
        self.json({"format": FORMAT, "exit_status": status, **document, "findings": findings})
        return status

    @contextlib.contextmanager
    def programs(self, command: str, *, offline: bool = False) -> Iterator[Programs]:
        """For a command that runs git and uv, and must end them if it is interrupted."""
        interrupts = Interrupts()
        try:
            with interrupts.caught():
                try:
                    yield Programs(Progress(self.console, command).say, interrupts.wait, offline)
                except KernelmatrixError:
                    interrupts.check()  # the signal may have reached them first
                    raise
        except Interrupted as cause:
            raise KernelmatrixError(
                Kind.INTERRUPTED, command, f"was interrupted by {cause}; no pin was changed"
            ) from None

    @contextlib.contextmanager
    def exiting(self) -> Iterator[None]:
        try:
            yield
        except KernelmatrixError as refusal:
            self._exit(refusal.finding)
        except OSError as error:
            self._exit(Finding.of(Kind.CANNOT_WRITE, str(error.filename or "results"), error.strerror or str(error)))

    def _exit(self, finding: Finding) -> None:
        terminal.show_findings(Console(stderr=True), [finding])
        self.json({"format": FORMAT, "exit_status": finding.status, "findings": [finding]})
        raise SystemExit(finding.status)
