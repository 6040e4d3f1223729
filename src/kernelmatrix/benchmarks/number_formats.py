"""Reading numbers that may have thousands separators or decimal commas."""

from __future__ import annotations

import re
from collections.abc import Sequence

_GROUPED_BY_COMMAS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")  # 1,234.5
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")  # 1.234,5
_OTHER_SEPARATOR = re.compile(r"(?<=\d)[\u00a0\u202f'](?=\d{3})")  # a no-break space or an apostrophe


def parse_number(text: str, *, decimal_comma: bool = False) -> float | None:
    """Parse a number. Return None if the text is not one. A final `.`, as at the end of a sentence, is ignored."""
    digits = without_separators(text.strip().removesuffix("."), decimal_comma=decimal_comma)
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return None


def without_separators(text: str, *, decimal_comma: bool) -> str:
    """Remove the thousands separators from a number.

    The comma in `5,6` is a decimal comma. The one in `5,617` is a separator, unless the file has decimal commas.
    """
    if _GROUPED_BY_POINTS.fullmatch(text) and (decimal_comma or "," in text):
        return text.replace(".", "")
    comma_is_decimal = decimal_comma and text.count(",") == 1 and "." not in text
    if _GROUPED_BY_COMMAS.fullmatch(text) and not comma_is_decimal:
        return text.replace(",", "")
    return _OTHER_SEPARATOR.sub("", text)


def has_decimal_commas(cells: Sequence[str], *, likely: bool) -> bool:
    """Return whether these cells use decimal commas, judging by the numbers that can be read in only one way.

    If decimal commas are `likely` in this kind of file, it is enough that the cells have commas and no points.
    """
    for cell in cells:
        if "," in cell and not _GROUPED_BY_COMMAS.fullmatch(cell) and parse_number(cell) is not None:
            return True
    return likely and any("," in cell for cell in cells) and not any("." in cell for cell in cells)
