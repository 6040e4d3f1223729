"""Reading the measurements of one Markdown or CSV table. Some columns hold measurements, and others label the rows.

`metric` is always one entry of a suite's `metrics` setting, and "the entry" means the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..config.matrix import Metric
from ..model.results import LABELS
from ..model.text import clip
from . import headers
from .headers import DERIVED_WORD, GENERIC_WORD, Column
from .number_formats import has_decimal_commas, parse_number, without_separators
from .raw import RawMeasurement, UnreadableError, split_labels
from .table_cells import Row, is_blank, is_failure, split_unit


def read_table(metric: Metric, header: Row, rows: Sequence[Row], delimiter: str) -> Iterator[RawMeasurement]:
    """Yield a measurement for each filled cell of the table's measurement columns."""
    if not all(name in header for name in metric.parameters):
        return  # the entry is meant for some other table
    _check_row_lengths(metric, header, rows)
    rows = [row for row in rows if len(row) == len(header)]

    columns = {}  # the measurement columns, by index
    for index, name in enumerate(header):
        if column := measurement_column(metric, name, _cells_at(index, rows)):
            columns[index] = column
    if columns or any(headers.has_word(name, GENERIC_WORD) for name in header):
        _check_for_failures(metric, header, rows)
    if rows:
        _check_for_ambiguity(header, columns)

    wanted = _prefer_medians(header, columns)
    values = [row[index] for index in wanted for row in rows]
    decimal_comma = has_decimal_commas(values, likely=delimiter == ";")
    label_indexes = {}  # the indexes of the columns that label the rows, by name
    for index, name in enumerate(header):
        if index not in columns and _is_label_column(metric, name, _cells_at(index, rows), decimal_comma=decimal_comma):
            label_indexes[name] = index
    for row in rows:
        yield from _read_row(row, header, wanted, label_indexes, decimal_comma=decimal_comma)


def measurement_column(metric: Metric, name: str, cells: Sequence[str] = ()) -> Column | None:
    """Return the column if it holds measurements, and otherwise None.

    The unit comes from the column's name, or else from its cells, or else from the entry's `unit`.
    """
    if not name or _is_declared_label(metric, name) or headers.has_word(name, DERIVED_WORD):
        return None
    if column := headers.parse_column(name, metric.unit):
        return column
    filled = [cell for cell in cells if not is_blank(cell) and not is_failure(cell)]
    with_units = [cell for cell in filled if split_unit(cell)]
    if with_units and (with_units == filled or headers.has_word(name, GENERIC_WORD)):
        return Column.from_words("", headers.split_words(name))
    if metric.unit and metric.parameters:
        return Column.from_words(metric.unit, headers.split_words(name))
    return None


def _cells_at(index: int, rows: Sequence[Row]) -> list[str]:
    return [row[index] for row in rows]


def _is_declared_label(metric: Metric, name: str) -> bool:
    """Return whether the column is op, variant or impl, or is one of the entry's `parameters`."""
    return name in metric.parameters or name.lower() in LABELS


def _is_label_column(metric: Metric, name: str, cells: Sequence[str], *, decimal_comma: bool) -> bool:
    """Return whether a column that has no measurements labels the rows.

    If the entry lists no `parameters`, text and whole numbers are labels. A speed-up or an error is not: it changes
    from run to run, and would give each run's measurements new labels.
    """
    if not name:
        return False
    if _is_declared_label(metric, name):
        return True
    if metric.parameters or headers.has_word(name, DERIVED_WORD):
        return False
    for cell in cells:
        value = parse_number(without_separators(cell, decimal_comma=decimal_comma).rstrip("x%"))
        if value is not None and not value.is_integer():
            return False
    return True


def _prefer_medians(header: Row, columns: Mapping[int, Column]) -> dict[int, Column]:
    """Return the columns to read. If a table has both the mean and the median of something, only the median is read."""
    # `mean_ms` and `median_ms` give equal Column values, so `medians` matches both.
    medians = {column for index, column in columns.items() if "median" in header[index].lower()}
    return {
        index: column for index, column in columns.items() if column not in medians or "median" in header[index].lower()
    }


def _read_row(
    row: Row, header: Row, columns: Mapping[int, Column], label_indexes: Mapping[str, int], *, decimal_comma: bool
) -> Iterator[RawMeasurement]:
    labels = {name: without_separators(row[i], decimal_comma=decimal_comma) for name, i in label_indexes.items()}
    row_names, params = split_labels(labels)
    for index, column in columns.items():
        cell = row[index]
        if is_blank(cell):
            continue
        number, unit = split_unit(cell) or (cell, column.unit)
        value = parse_number(number, decimal_comma=decimal_comma)
        if value is None:
            raise UnreadableError(f"{clip(cell, 60)!r} is not a number, in the column {header[index]!r}")
        names = row_names
        if column.impl:
            impl = f"{row_names['impl']}/{column.impl}" if row_names.get("impl") else column.impl
            names = {**row_names, "impl": impl}
        yield RawMeasurement(names, params, (value,), unit, " | ".join(row), quantile=column.quantile)


def _check_row_lengths(metric: Metric, header: Row, rows: Sequence[Row]) -> None:
    """Raise an error if a table of measurements has a row with too many or too few cells.

    A row of one cell is ignored in a script's output, where it is just another printed line. In a file, it is an error.
    """
    bad_rows = [row for row in rows if len(row) != len(header) and (len(row) > 1 or metric.file)]
    if bad_rows and any(measurement_column(metric, name) for name in header):
        row = bad_rows[0]
        raise UnreadableError(f"has {len(header)} columns, and this row has {len(row)}: {clip(' | '.join(row), 200)}")


def _check_for_failures(metric: Metric, header: Row, rows: Sequence[Row]) -> None:
    """Raise an error if a cell says that a measurement failed."""
    for row in rows:
        for name, cell in zip(header, row, strict=True):
            if (is_failure(cell) or cell.lower() == "error") and not _is_declared_label(metric, name):
                shown_row = clip(" | ".join(row), 200)
                raise UnreadableError(f"a row has {clip(cell, 60)!r} in the column {name!r}: {shown_row}")


def _check_for_ambiguity(header: Row, columns: Mapping[int, Column]) -> None:
    for index, column in columns.items():
        if column.ambiguous:
            advice = 'give the entry a `unit` such as "s" or "tokens/s", list the column in `parameters`, or rename it'
            raise UnreadableError(f"the column {header[index]!r} could be a time or a rate; {advice}")
