"""What GitHub Actions shows of a verdict: the step summary, and annotations."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..model.findings import Finding
from ..model.ids import file_of
from ..model.text import clip, plural, printable, some
from ..results.causes import Cause
from .console import Console
from .terminal import rerun_command

STEP_BYTES = 1 << 20  # a step summary over this is lost
_MOST_ANNOTATIONS = 10  # of each level, in a step


def publish(console: Console, page: str, findings: Sequence[Finding], causes: Sequence[Cause], root: Path) -> None:
    """In Actions. Elsewhere, nothing."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with contextlib.suppress(OSError), open(path, "ab") as file:  # a container may not have that folder
            if file.tell() + len(page.encode()) <= STEP_BYTES:
                file.write(page.encode())
    if os.environ.get("GITHUB_ACTIONS") == "true":
        given: Counter[str] = Counter()
        for level, title, place, message in _annotations(findings, causes):
            given[level] += 1
            if given[level] <= _MOST_ANNOTATIONS:
                print(_command(level, {**_located(place, root), "title": title}, message), file=console.file)


def _annotations(findings: Iterable[Finding], causes: Sequence[Cause]) -> Iterator[tuple[str, str, str, str]]:
    for cause in causes:
        failure, file = cause.first, file_of(cause.first.test.id)
        line = failure.place[1] if failure.place and failure.place[0] == file else 1
        title = f"{plural(len(cause.failures), 'failure')} on {some(cause.sessions, 3)}"
        lines = (cause.reason, f"in {some(cause.tests, 3)}", rerun_command(failure.result, failure.test))
        yield "error", title, f"{file}:{line}", "\n".join(filter(None, lines))
    for each in findings:
        if each.status or each.severity != "note":
            yield "error" if each.status else "warning", str(each.kind), each.subject, f"{each.subject}: {each.message}"


def _located(place: str, root: Path) -> dict[str, str]:
    """GitHub's paths are from the top of the checkout, which a project need not be."""
    found = re.fullmatch(r"(?:\S+: )?([^:]+)(?::(\d+)|::.*)?", place, re.DOTALL)
    if not found or not os.path.isfile(root / found[1]):
        return {}
    return {"file": os.path.relpath(root / found[1], os.environ.get("GITHUB_WORKSPACE", root)), "line": found[2] or "1"}


def _command(level: str, properties: dict[str, str], message: str) -> str:
    def escaped(value: str, special: str) -> str:
        return re.sub(f"[{special}]", lambda each: f"%{ord(each[0]):02X}", printable(clip(value, 2_000)))

    listed = ",".join(f"{name}={escaped(value, '%' + chr(10) + ':,')}" for name, value in properties.items())
    return f"::{level} {listed}::{escaped(message, '%' + chr(10))}"
