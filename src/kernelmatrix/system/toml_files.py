"""Reading TOML, within limits that keep the parser quick."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from .text_files import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_DIGITS = 100
_TOO_MANY_DIGITS = f"has a number of over {_MAX_DIGITS} digits"
_LONG_NUMBER = re.compile(rf"(?<!\d)\d{{{_MAX_DIGITS + 1}}}")
_LONG_INTEGER = re.compile(rf"= *(0[xob][\dA-Fa-f_]{{{_MAX_DIGITS + 1}}}|[+-]?[\d_]{{{_MAX_DIGITS + 1}}})")
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_MAX_KEY_PARTS = 50
_MAX_DOTS = 500_000
_KEY_PART = r"""\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{_MAX_KEY_PARTS}}}")


def refuse_long_numbers(version: str, where: str, kind: Kind = Kind.BAD_CONFIG) -> None:
    """Raise an error if a version or a requirement has a very long number, which `int()` may reject."""
    if _LONG_NUMBER.search(version):
        raise KernelmatrixError(kind, where, _TOO_MANY_DIGITS)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Parse the text of the file called `name`."""
    if text.count(".") > _MAX_DOTS:
        raise KernelmatrixError(Kind.BAD_CONFIG, name, f"has over {_MAX_DOTS:,} dots, each of which may make a table")
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise KernelmatrixError(Kind.BAD_CONFIG, f"{name}:{line}", f"has a dotted key of over {_MAX_KEY_PARTS} parts")
    if _LONG_INTEGER.search(text):
        raise KernelmatrixError(Kind.BAD_CONFIG, name, _TOO_MANY_DIGITS)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise KernelmatrixError(Kind.BAD_CONFIG, name, f"is not valid TOML: {error}") from None
