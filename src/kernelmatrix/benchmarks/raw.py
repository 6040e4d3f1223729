"""A measurement as another program wrote it. The reader of each format produces these."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..model.results import LABELS, Scalar

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0+)?")


class UnreadableError(Exception):
    """A program's output has measurements that cannot be read. The argument says why."""


@dataclass(frozen=True)
class RawMeasurement:
    """A measurement whose unit has not been converted, and whose labels have no defaults filled in."""

    names: Mapping[str, str]  # any of op, variant and impl
    params: Mapping[str, Scalar]
    samples: Sequence[float]
    unit: str
    text: str  # the text that it was read from, for error messages
    metric: str = ""
    quantile: str = ""  # such as `min`, if it is not the usual value
    method: str = "script"


def split_labels(fields: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Scalar]]:
    """Split fields into labels (op, variant and impl) and parameters (all the others).

    For example, `{"Op": "gemm", "M": "64"}` gives `{"op": "gemm"}` and `{"M": 64}`.
    """
    names = {key.lower(): text for key, text in fields.items() if key.lower() in LABELS}
    params = {key: _parse_parameter(text) for key, text in fields.items() if key.lower() not in LABELS}
    return names, params


def _parse_parameter(text: str) -> Scalar:
    """Return a whole number as an int, and other text as it is. pandas prints 4096 as 4096.0 if its row has a float."""
    if number := _WHOLE_NUMBER.fullmatch(text):
        return int(number[1])
    return text
