"""Finding Markdown tables in a script's output. A rule is the line of dashes under a table's header."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..config.matrix import Metric
from .raw import RawMeasurement
from .table_cells import Row, is_data
from .tables import read_table

_RULE_CELL = re.compile(r":?-+:?")
_UNESCAPED_BAR = re.compile(r"(?<!\\)\|")


class _Rule(NamedTuple):
    line_index: int
    width: int  # in cells


def read_markdown(metric: Metric, text: str) -> Iterator[RawMeasurement]:
    """Yield the measurements of every Markdown table in the text."""
    for lines in _table_blocks(text):
        rules = _header_rules(lines)
        # A table ends at the header of the next one, or at the end of the block.
        ends = [rule.line_index - 1 for rule in rules[1:]] + [len(lines)]
        for rule, end in zip(rules, ends, strict=False):
            header = _header_cells(lines[rule.line_index - 1], rule.width)
            rows = [row for row in _body_rows(lines, rule, end) if row != header]
            yield from read_table(metric, header, rows, "|")


def _table_blocks(text: str) -> list[list[str]]:
    """Return each block of consecutive lines that all contain `|`, and that include a rule.

    Other output, such as a warning, may interrupt a table. The rows after it are added to the block before it.
    """
    blocks: list[list[str]] = []
    for has_bars, group in itertools.groupby(text.split("\n"), key=lambda line: "|" in line):
        if not has_bars:
            continue
        lines = list(group)
        if _header_rules(lines):
            blocks.append(lines)
        elif blocks and is_data(_split_cells(lines[0])):  # otherwise it is the header of some other listing
            width = len(_split_cells(blocks[-1][-1]))
            blocks[-1] += [line for line in lines if line.startswith("|") and len(_split_cells(line)) == width]
    return blocks


def _header_rules(lines: Sequence[str]) -> list[_Rule]:
    """Return the rules that have a header above them. A rule under the last row of a table is not one of these."""
    rules: list[_Rule] = []
    for index in range(1, len(lines)):
        width = _rule_width(lines[index])
        if not width:
            continue
        has_same_width = bool(rules) and width == rules[-1].width
        closes_table = has_same_width and is_data(_split_cells(lines[index - 1])[-width:])
        if not closes_table:
            rules.append(_Rule(index, width))
    return rules


def _rule_width(line: str) -> int:
    """Return the number of columns if this line is a rule, and otherwise 0."""
    cells = _split_cells(line.replace("+", "|"))
    dashes = list(itertools.takewhile(_RULE_CELL.fullmatch, reversed(cells)))
    width = len(dashes)
    if width == len(cells):
        return width
    # This is a rule after a logger's prefix, or a row that ends in blank cells such as `-`. So be strict.
    if width > 1 and "---" in max(cells[-width:], key=len):
        return width
    return 0


def _header_cells(line: str, width: int) -> Row:
    """Return the names of the columns, without any prefix that a logger has put before them."""
    cells = _split_cells(line)
    if line.lstrip().startswith("|"):
        return cells
    return cells[-width:]


def _body_rows(lines: Sequence[str], rule: _Rule, end: int) -> Iterator[Row]:
    """Yield the rows under a rule. If a logger has put a prefix before the rule, it is before every row too."""
    width_with_prefix = len(_split_cells(lines[rule.line_index]))
    for line in lines[rule.line_index + 1 : end]:
        if _rule_width(line):
            continue
        cells = _split_cells(line)
        row = cells[-rule.width :] if width_with_prefix > rule.width else cells
        if len(cells) == width_with_prefix or is_data(row):
            yield row


def _split_cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip().strip("*`").replace("\\|", "|") for cell in _UNESCAPED_BAR.split(inner)]
