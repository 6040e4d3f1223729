"""GitHub's Markdown, with other people's text kept as text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..model.findings import Finding
from ..model.status import Status
from ..model.text import clip, first_line, printable

_MOST_ROWS = 25
_MOST_CHARACTERS = 300
# No backslash stops GitHub from notifying a person, linking an issue or an address, or drawing an emoji.
_LIVE = re.compile(r"(`[^`]+`|\S*(?:@\w|#\d|://|www\.|:[\w+-]+:)\S*)")
_MARKS = {Status.PASSED: "✅", Status.INCOMPLETE: "⚠️"}


def code(value: str) -> str:
    value = _flat(value)
    fence = "`" * (max(map(len, re.findall(r"`+", value)), default=0) + 1)
    pad = " " * (len(fence) > 1)
    return f"{fence}{pad}{value}{pad}{fence}" if value else ""


def text(value: str) -> str:
    parts = _LIVE.split(_flat(value))
    return "".join(
        code(part.strip("`")) if index % 2 else re.sub(r"[\\`*\[\]<>~&$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", part)
        for index, part in enumerate(parts)
    )


def _flat(value: str) -> str:
    return clip(" ".join(printable(value[:10_000]).split()), _MOST_CHARACTERS)


def block(value: str) -> str:
    value = printable(value).strip("\n")
    fence = "`" * max(3, max(map(len, re.findall(r"`+", value)), default=0) + 1)
    return f"{fence}text\n{value}\n{fence}"


def codes(values: Iterable[str], limit: int = 3) -> str:
    values = list(dict.fromkeys(values))
    return ", ".join(map(code, values[:limit])) + (f" and {len(values) - limit:,} more" if len(values) > limit else "")


def mark(status: Status) -> str:
    return _MARKS.get(status, "❌")


def heading(status: Status, words: str) -> str:
    return f"## {mark(status)} {words}"


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], rest: str = "", limit: int = _MOST_ROWS) -> str:
    """The cells are Markdown already. `rest` says where the rows past the limit are."""
    shown = (titles, ["---"] * len(titles), *rows[:limit])
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in shown]
    more = [f"\nAnd {len(rows) - limit:,} more{' in ' * bool(rest)}{rest}."] if len(rows) > limit else []
    return "\n".join([*lines, *more]) if rows else ""


def section(title: str, body: str, *, folded: bool = False) -> str:
    if not body:
        return ""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if folded else f"### {title}\n\n{body}"


def findings_table(findings: Iterable[Finding], rest: str) -> str:
    subjects = defaultdict(list)
    for each in sorted(findings, key=lambda each: (not each.status, each.severity == "note")):
        subjects[each.severity, each.kind, first_line(each.message)].append(each.subject)
    rows = [
        (f"{severity} {code(str(kind))}", codes(names), text(message))
        for (severity, kind, message), names in subjects.items()
    ]
    return table(("Finding", "Where", "What"), rows, rest)


def page(parts: Iterable[str], limit: int, rest: str) -> str:
    """At most `limit` bytes. A part that does not fit is left out whole, so put the important ones first."""

    def fitting() -> Iterator[str]:
        note = f"This page is cut short; the rest is in {rest}."
        room, cut = limit - len(note.encode()) - 3, False
        for part in filter(None, parts):
            if (size := len(part.encode()) + 2) <= room:
                room -= size
                yield part
            else:
                cut = True
        yield from [note] * cut

    return "\n\n".join(fitting()) + "\n"
