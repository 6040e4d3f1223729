"""Markdown tables and CSV, whose columns mix parameters and figures."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..config.matrix import Metric
from ..model import units
from ..model.results import LABELS
from ..model.text import clip
from . import headers
from .headers import Column
from .raw import Raw, Unreadable, has_decimal_commas, labelled, number, ungrouped

Row = Sequence[str]

_RULE = re.compile(r":?-+:?")
_BLANKS = ("", "-", "--", "---", "—", "n/a", "na", "none", "null", "skip", "skipped")
_WITH_UNIT = re.compile(r"([\d.,]+(?:e[+-]?\d+)?) ?([^\d\s.,]\S*)")
# What a script writes in place of a figure: in capitals anywhere in the cell, and otherwise at its end.
_FAILURE = re.compile(
    r"(?<![A-Za-z])(OOM|FAIL(ED|URE)?|ERR(OR)?|TIMEOUT)(?![A-Za-z])|[a-z](Error|Exception)\b|(?i:out of memory)"
    r"|(?i:\b(oom|fail(ed|ure)?|timed?[ _-]?out|crashed|aborted|killed)\W*(\(.*\))?$)"
)


def markdown(metric: Metric, text: str) -> Iterator[Raw]:
    for lines in _blocks(text):
        for (rule, width), (next_rule, _) in itertools.pairwise([*_rules(lines), (len(lines) + 1, 0)]):
            # A logger may put its prefix before the header, or before every line.
            full_width = len(_cells(lines[rule]))
            start = -width if full_width > width else 0
            header = _cells(lines[rule - 1])[0 if lines[rule - 1].lstrip().startswith("|") else -width :]
            body = [_cells(line) for line in lines[rule + 1 : next_rule - 1] if not _rule_width(line)]
            rows = [row[start:] for row in body if len(row) == full_width or _is_data(row[start:])]
            yield from _figures(metric, header, [row for row in rows if row != header], "|")


def _blocks(text: str) -> list[list[str]]:
    """Return each run of lines that have bars. Rows that a warning has cut off rejoin their table."""
    blocks: list[list[str]] = []
    for has_bars, group in itertools.groupby(text.split("\n"), key=lambda line: "|" in line):
        lines = list(group)
        if not has_bars:
            continue
        if _rules(lines):
            blocks.append(lines)
        elif blocks and _is_data(_cells(lines[0])):  # or it is the header of some other listing
            width = len(_cells(blocks[-1][-1]))
            blocks[-1] += (line for line in lines if line.startswith("|") and len(_cells(line)) == width)
    return blocks


def _rules(lines: Sequence[str]) -> list[tuple[int, int]]:
    """Return the place and the width of each rule that has a header above it. A table may also end in a rule."""
    rules: list[tuple[int, int]] = []
    for index, line in enumerate(lines):
        if index and (width := _rule_width(line)):
            closes = rules and width == rules[-1][1] and _is_data(_cells(lines[index - 1])[-width:])
            if not closes:
                rules.append((index, width))
    return rules


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip().strip("*`").replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def _rule_width(line: str) -> int:
    cells = _cells(line.replace("+", "|"))
    width = len(list(itertools.takewhile(_RULE.fullmatch, reversed(cells))))
    # After a prefix it must be unmistakable, because a row may end in dashes for blanks.
    return width if width == len(cells) or (width > 1 and "---" in max(cells[-width:], key=len)) else 0


@dataclass
class _Table:
    header: Row
    delimiter: str
    rows: list[Row] = field(default_factory=list)
    doubtful: list[Row] = field(default_factory=list)  # lines that fit it, and are rows if a clear one follows


def separated(metric: Metric, text: str) -> Iterator[Raw]:
    """A table starts at each line that names a figure and holds no number."""
    tables: list[_Table] = []
    for line in filter(str.strip, text.split("\n")):
        delimiter = max(";\t,", key=re.sub(r'"[^"]*"', "", line).count)
        header = _row(line, delimiter) if delimiter in line else []
        table = tables[-1] if tables else None
        row = _row(line, table.delimiter) if table else []
        if table and not table.rows and _is_row_of_units(row, table.header):
            table.header = list(map(_with_unit_below, table.header, row))
        elif _is_header(metric, header) and not _is_data(row):
            tables.append(_Table(header, delimiter))
        elif table and (_is_data(row) or (metric.file and len(row) == len(table.header))):
            table.rows += [*table.doubtful, row]
            table.doubtful.clear()
        elif table and len(row) == len(table.header) and f"{table.delimiter} " not in line:  # a sentence has spaces
            table.doubtful.append(row)
    for table in tables:
        yield from _figures(metric, table.header, table.rows, table.delimiter)


def _is_row_of_units(row: Row, header: Row) -> bool:
    filled = [cell.strip("()[]") for cell in row if cell.lower() not in _BLANKS]
    return len(row) == len(header) and bool(filled) and all(map(units.direction, filled))


def _with_unit_below(name: str, unit: str) -> str:
    """Return a column's name with its unit, for a table that has those in a second row."""
    if unit.lower() in _BLANKS or headers.read(name, ""):
        return name
    return f"{name} ({unit.strip('()[]')})"


def _is_data(row: Row) -> bool:
    """Whether a line has a measurement, or says that there is none."""
    return _has_numbers(row) or any(map(_with_unit, row)) or (len(row) > 1 and any(map(_FAILURE.search, row)))


def _row(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # longer than any table's cell
        return []


def _has_numbers(row: Row) -> bool:
    return any(number(cell) is not None for cell in row)


def _with_unit(cell: str) -> tuple[str, str] | None:
    match = _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match and units.direction(match[2]) else None


def _is_header(metric: Metric, row: Row) -> bool:
    # Prose has a number before its last word, as in "took 12 ms".
    prose = any(number(word) is not None for cell in row for word in headers.words_of(cell)[-2:-1])
    named = all(name in row for name in metric.parameters) and any(_column(metric, name) for name in row)
    return named and not prose and not _has_numbers(row)


def _column(metric: Metric, name: str, cells: Row = ()) -> Column | None:
    """Return the column if it holds figures, whose unit is in its name, its cells or the entry's own `unit`."""
    if name in metric.parameters or name.lower() in ("", *LABELS) or headers.has_word(name, headers.DERIVED):
        return None
    if column := headers.read(name, metric.unit):
        return column
    filled = [cell for cell in cells if cell.lower() not in _BLANKS and not _FAILURE.search(cell)]
    with_units = [cell for cell in filled if _with_unit(cell)]
    if with_units and (with_units == filled or headers.has_word(name, headers.PLAIN)):
        return Column.of("", headers.words_of(name))
    return Column.of(metric.unit, headers.words_of(name)) if metric.unit and metric.parameters else None


def _figures(metric: Metric, header: Row, rows: Sequence[Row], delimiter: str) -> Iterator[Raw]:
    if not all(name in header for name in metric.parameters):
        return  # some other table
    ragged = next((row for row in rows if len(row) != len(header) and (len(row) > 1 or metric.file)), None)
    if ragged and any(_column(metric, name) for name in header):
        raise Unreadable(f"has {len(header)} columns, and this row has {len(ragged)}: {clip(' | '.join(ragged), 200)}")
    rows = [row for row in rows if len(row) == len(header)]
    cells = [[row[index] for row in rows] for index in range(len(header))]
    # Where a mean and a median are one figure's, the median is read.
    found = {i: column for i, name in enumerate(header) if (column := _column(metric, name, cells[i]))}
    if found or any(headers.has_word(name, headers.PLAIN) for name in header):
        _refuse_failures(metric, header, rows)
    if rows and (unclear := [header[index] for index, column in found.items() if column.ambiguous]):
        advice = 'give the entry a `unit` such as "s" or "tokens/s", list the column in `parameters`, or rename it'
        raise Unreadable(f"the column {unclear[0]!r} could be a time or a rate; {advice}")
    medians = {column for index, column in found.items() if "median" in header[index].lower()}
    columns = {i: column for i, column in found.items() if column not in medians or "median" in header[i].lower()}
    commas = has_decimal_commas([cell for index in columns for cell in cells[index]], usually=delimiter == ";")
    others = {
        i: [ungrouped(cell, decimal_comma=commas) for cell in each] for i, each in enumerate(cells) if i not in found
    }
    keys = {header[i]: each for i, each in others.items() if header[i] and _names_a_row(metric, header[i], each)}
    for position, row in enumerate(rows):
        names, params = labelled({name: each[position] for name, each in keys.items()})
        for index, column in columns.items():
            if row[index].lower() in _BLANKS:
                continue
            written, unit = _with_unit(row[index]) or (row[index], column.unit)
            if (value := number(written, decimal_comma=commas)) is None:
                raise Unreadable(f"{clip(row[index], 60)!r} is not a number, in the column {header[index]!r}")
            whose = "/".join(filter(None, (names.get("impl"), column.whose)))
            labels = {**names, "impl": whose} if whose else names
            yield Raw(labels, params, (value,), unit, " | ".join(row), quantile=column.quantile)


def _refuse_failures(metric: Metric, header: Row, rows: Sequence[Row]) -> None:
    for row in rows:
        for name, cell in zip(header, row, strict=True):
            failed = _FAILURE.search(cell) or cell.lower() == "error"
            if failed and name not in metric.parameters and name.lower() not in LABELS:
                raise Unreadable(f"a row has {clip(cell, 60)!r} in the column {name!r}: {clip(' | '.join(row), 200)}")


def _names_a_row(metric: Metric, name: str, cells: Row) -> bool:
    """A speed-up or an error changes from run to run, and would give each run's figures new labels."""
    if metric.parameters or name.lower() in LABELS:
        return name in metric.parameters or name.lower() in LABELS
    values = (number(cell.rstrip("x%")) for cell in cells)
    return not headers.has_word(name, headers.DERIVED) and all(value is None or value.is_integer() for value in values)
