"""Printing to a terminal or a CI log, with other people's text kept as text."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import rich.console
from rich.text import Text

from ..model.results import Outcome
from ..model.status import Status
from ..model.text import printable

_LOG_WIDTH = 200
# GitHub's runner obeys `::` at the start of a line, and `##[` anywhere in it.
_CI_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#(?:vso)?\[)")


class Console(rich.console.Console):
    def __init__(self, *, stderr: bool = False) -> None:
        stream = sys.stderr if stderr else sys.stdout
        with contextlib.suppress(AttributeError):  # an ASCII locale is no reason to lose a verdict
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        width = None if stream.isatty() else _LOG_WIDTH
        super().__init__(stderr=stderr, width=width, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def on_broken_pipe(self) -> None:
        """Whoever was reading has gone. The run still has processes to end and files to write."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())

    def table(self, rows: Sequence[Sequence[Text]], *, right: bool = False) -> None:
        widths: dict[int, int] = defaultdict(int)
        rows = [[cell if cell.plain.isprintable() else Text(_one_line(cell.plain)) for cell in row] for row in rows]
        for row in rows:
            for column, cell in enumerate(row):
                widths[column] = max(widths[column], cell.cell_len)
        for row in rows:
            for column, cell in enumerate(row):
                cell.align("right" if right and column else "left", widths[column])
            line = Text("  ").join(row)
            line.rstrip()
            self.say(line)

    def say(self, *parts: str | tuple[str, str] | Text) -> None:
        """Each part is text, or text and its style."""
        safe: list[Any] = [
            part
            if isinstance(part, Text)
            else _one_line(part)
            if isinstance(part, str)
            else (_one_line(part[0]), part[1])
            for part in parts
        ]
        line = Text.assemble(*safe)
        if _CI_COMMAND.search(line.plain):
            line = Text(_CI_COMMAND.sub(r"\g<0> ", line.plain))
        with contextlib.suppress(OSError):  # a terminal that has hung up, or a log on a full disk
            self.print(line)

    def quote(self, text: str) -> None:
        """Behind a bar, so that no line of it is taken for ours or for a CI service's command."""
        for line in printable(text).strip("\n").split("\n") if text.strip() else ():
            self.say(("  | ", "dim"), (line, "red" if line.startswith("E  ") else ""))


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def outcome_style(outcome: Outcome) -> str:
    if outcome.fails:
        return "bold red"
    return {Outcome.PASSED: "green", Outcome.NOT_RUN: "bold yellow"}.get(outcome, "yellow")


def status_style(status: Status) -> str:
    return {Status.PASSED: "bold green", Status.INCOMPLETE: "bold yellow"}.get(status, "bold red")


def tally(counts: Mapping[Outcome, int]) -> Text:
    parts = [Text(f"{counts[each]:,} {each.value}", outcome_style(each)) for each in Outcome if counts.get(each)]
    return Text(", ").join(parts) if parts else Text("no tests")
