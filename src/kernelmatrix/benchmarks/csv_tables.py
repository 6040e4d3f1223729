"""Finding CSV tables in a script's output, where other lines may be mixed in with them.

`metric` is always one entry of a suite's `metrics` setting.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..config.matrix import Metric
from ..model import units
from . import headers
from .number_formats import parse_number
from .raw import RawMeasurement
from .table_cells import Row, has_numbers, is_blank, is_data
from .tables import measurement_column, read_table


@dataclass
class _Table:
    header: Row
    delimiter: str
    rows: list[Row] = field(default_factory=list)
    doubtful_rows: list[Row] = field(default_factory=list)  # they count only if a row with data follows

    def add_line(self, line: str, row: Row, *, from_file: bool) -> None:
        """Add a line, whose cells are `row`, if it belongs to this table."""
        has_all_columns = len(row) == len(self.header)
        if is_data(row) or (from_file and has_all_columns):
            self.rows += self.doubtful_rows
            self.rows.append(row)
            self.doubtful_rows.clear()
        elif has_all_columns and f"{self.delimiter} " not in line:  # a sentence has a space after each comma
            self.doubtful_rows.append(row)


def read_csv(metric: Metric, text: str) -> Iterator[RawMeasurement]:
    """Yield the measurements of every table in the text. Its delimiter may be a comma, a semicolon or a tab."""
    for table in _find_tables(metric, text):
        yield from read_table(metric, table.header, table.rows, table.delimiter)


def _find_tables(metric: Metric, text: str) -> list[_Table]:
    """Return the tables. One starts at each line that names a measurement and has no number."""
    tables: list[_Table] = []
    for line in text.split("\n"):
        if not line.strip():
            continue
        table = tables[-1] if tables else None
        row = _split_cells(line, table.delimiter) if table else []
        if table and not table.rows and _is_row_of_units(row, table.header):
            table.header = [_name_with_unit(name, unit) for name, unit in zip(table.header, row, strict=True)]
        elif (new_table := _table_with_header(metric, line)) and not is_data(row):
            tables.append(new_table)
        elif table:
            table.add_line(line, row, from_file=bool(metric.file))
    return tables


def _table_with_header(metric: Metric, line: str) -> _Table | None:
    """Return an empty table if this line is a header, and otherwise None."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    delimiter = max(";\t,", key=unquoted.count)  # the most frequent of the three
    if delimiter not in line:
        return None
    names = _split_cells(line, delimiter)
    if not all(parameter in names for parameter in metric.parameters):
        return None
    if not any(measurement_column(metric, name) for name in names):
        return None
    if has_numbers(names) or any(_is_prose(name) for name in names):
        return None
    return _Table(names, delimiter)


def _is_prose(cell: str) -> bool:
    """Return whether a number comes before the cell's last word, as in "took 12 ms"."""
    words = headers.split_words(cell)
    return len(words) > 1 and parse_number(words[-2]) is not None


def _is_row_of_units(row: Row, header: Row) -> bool:
    filled = [cell.strip("()[]") for cell in row if not is_blank(cell)]
    return len(row) == len(header) and bool(filled) and all(units.direction(cell) for cell in filled)


def _name_with_unit(name: str, unit: str) -> str:
    """Return a column's name with its unit, for a table that has the units in a second row."""
    if is_blank(unit) or headers.parse_column(name, ""):
        return name
    return f"{name} ({unit.strip('()[]')})"


def _split_cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # the line is longer than any table's cell
        return []
