"""Reading text files as people save them."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 16 * 1024 * 1024
_MOST_DIGITS = 100
_LONG_NUMBER = re.compile(rf"(?<!\d)\d{{{_MOST_DIGITS + 1}}}")
_LONG_INTEGER = re.compile(rf"= *(0[xob][\dA-Fa-f_]{{{_MOST_DIGITS + 1}}}|[+-]?[\d_]{{{_MOST_DIGITS + 1}}})")
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_MOST_KEY_PARTS = 50
_MOST_DOTS = 500_000
_KEY_PART = r"""\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{_MOST_KEY_PARTS}}}")
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16, whose mark starts the same way
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_text(path: Path, *, kind: Kind = Kind.BAD_CONFIG, limit: int = MAX_BYTES) -> str:
    """UTF-8, or UTF-16 or UTF-32 with a byte order mark, with any line endings."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise KernelmatrixError(kind, str(path), f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise KernelmatrixError(kind, str(path), f"is over the limit of {limit >> 20} MiB")
    return decode(data, str(path), kind)


def decode(data: bytes, name: str, kind: Kind = Kind.BAD_CONFIG) -> str:
    mark, encoding = _encoding(data)
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start + len(mark)) + 1
        raise KernelmatrixError(kind, f"{name}:{line}", "is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise KernelmatrixError(kind, name, "holds NUL bytes; save the file as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> tuple[bytes, str]:
    return next(((mark, name) for mark, name in _MARKS if data.startswith(mark)), (b"", "utf-8"))


def rewrite_text(path: Path, text: str) -> None:
    old = path.read_bytes()
    _replace(path, _encoding(old)[0] + _encoded_like(old, text))


def append_text(path: Path, text: str) -> None:
    old = path.read_bytes() if path.exists() else b""
    _replace(path.resolve(), old + _encoded_like(old, text))


def _encoded_like(old: bytes, text: str) -> bytes:
    """In a file's own encoding and line endings."""
    _, encoding = _encoding(old)
    ending = re.search(r"\r\n?|\n", old.decode(encoding))
    return text.replace("\n", ending[0] if ending else "\n").encode(encoding)


def _replace(path: Path, data: bytes) -> None:
    """A full disk leaves the file as it was."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary.write_bytes(data)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_long_numbers(version: str, where: str, kind: Kind = Kind.BAD_CONFIG) -> None:
    """Refuse a version or a requirement with a number in it that Python may be unable to convert."""
    if _LONG_NUMBER.search(version):
        raise KernelmatrixError(kind, where, f"has a number of over {_MOST_DIGITS} digits")


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    if text.count(".") > _MOST_DOTS:
        raise KernelmatrixError(Kind.BAD_CONFIG, name, f"has over {_MOST_DOTS:,} dots, each of which may make a table")
    if found := _LONG_KEY.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise KernelmatrixError(Kind.BAD_CONFIG, f"{name}:{line}", f"has a dotted key of over {_MOST_KEY_PARTS} parts")
    if _LONG_INTEGER.search(text):
        raise KernelmatrixError(Kind.BAD_CONFIG, name, f"has a number of over {_MOST_DIGITS} digits")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise KernelmatrixError(Kind.BAD_CONFIG, name, f"is not valid TOML: {error}") from None
