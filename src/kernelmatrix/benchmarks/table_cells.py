"""Recognising what a table's cell holds: a number, a number with a unit, a failure, or nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..model import units
from .number_formats import parse_number

Row = Sequence[str]

_BLANKS = ("", "-", "--", "---", "—", "n/a", "na", "none", "null", "skip", "skipped")
_NUMBER_WITH_UNIT = re.compile(r"([\d.,]+(?:e[+-]?\d+)?) ?([^\d\s.,]\S*)")
# A word for a failure counts anywhere in the cell if it is in capitals, and otherwise only at the cell's end.
_FAILURE = re.compile(
    r"(?<![A-Za-z])(OOM|FAIL(ED|URE)?|ERR(OR)?|TIMEOUT)(?![A-Za-z])|[a-z](Error|Exception)\b|(?i:out of memory)"
    r"|(?i:\b(oom|fail(ed|ure)?|timed?[ _-]?out|crashed|aborted|killed)\W*(\(.*\))?$)"
)


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def is_failure(cell: str) -> bool:
    """Return whether the cell has what a script writes in place of a measurement that failed, such as `OOM`."""
    return _FAILURE.search(cell) is not None


def split_unit(cell: str) -> tuple[str, str] | None:
    """Split a cell such as `1.5 ms` into its number and its unit. Return None if it has no known unit."""
    match = _NUMBER_WITH_UNIT.fullmatch(cell)
    if match and units.direction(match[2]):
        return match[1], match[2]
    return None


def has_numbers(row: Row) -> bool:
    return any(parse_number(cell) is not None for cell in row)


def is_data(row: Row) -> bool:
    """Return whether a row has a measurement, or says that a measurement failed."""
    if has_numbers(row) or any(split_unit(cell) for cell in row):
        return True
    return len(row) > 1 and any(is_failure(cell) for cell in row)
