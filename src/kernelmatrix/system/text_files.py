"""Reading and editing text files in UTF-8, UTF-16 or UTF-32, with any line endings."""

from __future__ import annotations

import itertools
import json
import os
import re
import shutil
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError

MAX_BYTES = 16 * 1024 * 1024


def decode(data: bytes, errors: str = "strict") -> str:
    """Turn a file's bytes into text. It may be UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data), errors)


def read_text(path: Path, *, kind: Kind = Kind.BAD_CONFIG, limit: int = MAX_BYTES) -> str:
    """Return a file's text. Raise an error of this `kind` if it is unreadable, too large, or not valid text."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise KernelmatrixError(kind, str(path), f"cannot be read: {error.strerror}") from None
    if len(data) > limit:
        raise KernelmatrixError(kind, str(path), f"is over the limit of {limit >> 20} MiB")
    return checked_text(data, str(path), kind)


def checked_text(data: bytes, name: str, kind: Kind = Kind.BAD_CONFIG) -> str:
    """Return the text of the file called `name`, with Unix line endings. Raise an error if it is not text."""
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise KernelmatrixError(kind, f"{name}:{line}", "is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise KernelmatrixError(kind, name, "holds NUL bytes; save the file as UTF-8")
    return _with_unix_endings(text)


def skim_text(path: Path) -> str:
    """Return the text of a file that is only searched, such as a Makefile. Invalid bytes are replaced."""
    return _with_unix_endings(decode(path.read_bytes(), "replace"))


def _with_unix_endings(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def rewrite_text(path: Path, text: str) -> None:
    """Replace a file's text, and keep its encoding and its line endings."""
    old = path.read_bytes()
    _replace(path, _encode_like(old, _with_endings_of(decode(old), text)))


def append_text(path: Path, text: str) -> None:
    """Add text to a file, in its encoding and with its line endings. The file need not exist."""
    old = path.read_bytes() if path.exists() else b""
    old_text = decode(old)
    _replace(path.resolve(), _encode_like(old, old_text + _with_endings_of(old_text, text)))


def _encode_like(old: bytes, text: str) -> bytes:
    """Encode `text` with the same encoding and byte order mark as the bytes in `old`."""
    old_text = decode(old)
    marks = ["", "\N{BYTE ORDER MARK}"]
    encodings = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
    pairs = itertools.product(marks, encodings)
    # Find the pair that turns the old text back into the old bytes.
    mark, encoding = next((mark, encoding) for mark, encoding in pairs if (mark + old_text).encode(encoding) == old)
    return (mark + text).encode(encoding)


def _with_endings_of(example: str, text: str) -> str:
    """Return `text` with the kind of line ending that comes first in `example`."""
    if ending := re.search(r"\r\n?|\n", example):
        return text.replace("\n", ending[0])
    return text


def _replace(path: Path, data: bytes) -> None:
    """Replace a file in one step, and keep its permissions. If the disk is full, the old file stays."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        temporary.write_bytes(data)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
