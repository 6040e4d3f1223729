"""A figure as some other program wrote it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..model.results import LABELS, Scalar

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")


class Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Raw:
    names: Mapping[str, str]  # any of op, variant and impl
    params: Mapping[str, Scalar]
    samples: Sequence[float]
    unit: str
    text: str  # where it stands
    metric: str = ""
    quantile: str = ""  # such as `min`, if it is not the usual figure
    method: str = "script"


def ungrouped(text: str, *, decimal_comma: bool) -> str:
    """`5,617` has thousands and `5,6` has not, unless the file is known to have decimal commas."""
    if _GROUPED_BY_POINTS.fullmatch(text) and (decimal_comma or "," in text):
        return text.replace(".", "")
    if _GROUPED.fullmatch(text) and not (decimal_comma and text.count(",") == 1 and "." not in text):
        return text.replace(",", "")
    return re.sub(r"(?<=\d)[\u00a0\u202f'](?=\d{3})", "", text)


def number(written: str, *, decimal_comma: bool = False) -> float | None:
    try:
        return float(ungrouped(written.strip().removesuffix("."), decimal_comma=decimal_comma).replace(",", "."))
    except ValueError:
        return None


def has_decimal_commas(cells: Sequence[str], *, usually: bool) -> bool:
    """Going by the numbers that can be read only one way."""
    if any("," in each and not _GROUPED.fullmatch(each) for each in cells if number(each) is not None):
        return True
    return usually and any("," in each for each in cells) and not any("." in each for each in cells)


def labelled(cells: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Scalar]]:
    """The labels among some named texts, and the rest as parameters."""
    names = {key.lower(): text for key, text in cells.items() if key.lower() in LABELS}
    return names, {key: _parameter(text) for key, text in cells.items() if key.lower() not in names}


def _parameter(text: str) -> Scalar:
    """pandas prints 4096 as 4096.0 when its row has a float."""
    whole = re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0+)?", text)
    return int(whole[1]) if whole else text
