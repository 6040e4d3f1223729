"""Writing GitHub's Markdown.

Text from tests and other programs must go through `text`, `code` or `code_block`, so that it is not read as markup.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..model.findings import Finding
from ..model.status import Status
from ..model.text import clip, first_line, printable

_MAX_ROWS = 25
_MAX_INLINE_LENGTH = 300
_MAX_INPUT_LENGTH = 10_000
_STATUS_ICONS = {Status.PASSED: "✅", Status.INCOMPLETE: "⚠️"}

# A code span, or a word with an @mention, an #issue, a URL or an :emoji:. GitHub acts on those even after a backslash.
_NEEDS_CODE_SPAN = re.compile(r"(`[^`]+`|\S*(?:@\w|#\d|://|www\.|:[\w+-]+:)\S*)")
# A character that starts markup. An underscore does so only at the edge of a word.
_NEEDS_BACKSLASH = re.compile(r"[\\`*\[\]<>~&$!]|(?<![^\W_])_|_(?![^\W_])")


def text(value: str) -> str:
    """Return the value as one line of Markdown that shows it literally."""
    escaped = []
    # `split` puts the matches at the odd indexes.
    for index, part in enumerate(_NEEDS_CODE_SPAN.split(_one_short_line(value))):
        if index % 2:
            escaped.append(code(part.strip("`")))
        else:
            escaped.append(_NEEDS_BACKSLASH.sub(r"\\\g<0>", part))
    return "".join(escaped)


def code(value: str) -> str:
    """Return the value as a code span of one line."""
    value = _one_short_line(value)
    if not value:
        return ""
    if "`" not in value:
        return f"`{value}`"
    fence = "`" * (_longest_backtick_run(value) + 1)
    return f"{fence} {value} {fence}"


def code_list(values: Iterable[str], limit: int = 3) -> str:
    """Return the first distinct values as code spans, and say how many more there are."""
    distinct = list(dict.fromkeys(values))
    listed = ", ".join(map(code, distinct[:limit]))
    if len(distinct) > limit:
        listed += f" and {len(distinct) - limit:,} more"
    return listed


def code_block(value: str) -> str:
    value = printable(value).strip("\n")
    fence = "`" * max(3, _longest_backtick_run(value) + 1)
    return f"{fence}text\n{value}\n{fence}"


def _one_short_line(value: str) -> str:
    words = printable(value[:_MAX_INPUT_LENGTH]).split()
    return clip(" ".join(words), _MAX_INLINE_LENGTH)


def _longest_backtick_run(value: str) -> int:
    return max(map(len, re.findall(r"`+", value)), default=0)


def status_icon(status: Status) -> str:
    return _STATUS_ICONS.get(status, "❌")


def heading(status: Status, title: str) -> str:
    return f"## {status_icon(status)} {title}"


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], rest: str = "", limit: int = _MAX_ROWS) -> str:
    """Return a table, or an empty string if there are no rows.

    The cells must be Markdown already. `rest` tells the reader where to find the rows past the limit.
    """
    if not rows:
        return ""
    lines = [_table_row(titles), _table_row(["---"] * len(titles))]
    lines += map(_table_row, rows[:limit])
    if len(rows) > limit:
        where = f" in {rest}" if rest else ""
        lines.append(f"\nAnd {len(rows) - limit:,} more{where}.")
    return "\n".join(lines)


def _table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def section(title: str, body: str, *, folded: bool = False) -> str:
    """Return the body under a title, or an empty string if there is no body."""
    if not body:
        return ""
    if folded:
        return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
    return f"### {title}\n\n{body}"


def most_serious_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort the findings: those that affect the exit status come first, and notes come last."""
    return sorted(findings, key=lambda finding: (not finding.status, finding.severity == "note"))


def findings_table(findings: Iterable[Finding], rest: str) -> str:
    """Return a table of findings. Those that differ only in their subject share a row."""
    groups = defaultdict(list)
    for finding in most_serious_first(findings):
        groups[finding.severity, finding.kind, first_line(finding.message)].append(finding.subject)
    rows = [
        (f"{severity} {code(str(kind))}", code_list(subjects), text(message))
        for (severity, kind, message), subjects in groups.items()
    ]
    return table(("Finding", "Where", "What"), rows, rest)


def page(parts: Iterable[str], limit: int, rest: str) -> str:
    """Join the parts into a page of at most `limit` bytes.

    A part that does not fit is left out whole, so put the important ones first. A note then tells the reader to look in
    `rest`, such as the name of a file.
    """
    separator = "\n\n"
    note = f"This page is cut short; the rest is in {rest}."
    bytes_left = limit - len(f"{separator}{note}\n".encode())
    kept = []
    is_cut = False
    for part in parts:
        if not part:
            continue
        size = len(part.encode()) + len(separator)
        if size <= bytes_left:
            bytes_left -= size
            kept.append(part)
        else:
            is_cut = True
    if is_cut:
        kept.append(note)
    return separator.join(kept) + "\n"
