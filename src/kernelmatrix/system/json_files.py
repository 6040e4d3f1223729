"""Writing and reading the JSON files that kernelmatrix stores."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import FORMAT
from . import text_files

T = TypeVar("T")
MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class _Versioned:
    """The one field that every stored file has in every format."""

    format: int


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_json(path: Path, value: object) -> None:
    write_file(path, [encode(value)])


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace a file in one step, so that a reader never sees half of it."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with temporary.open("wb") as file:
            file.writelines(chunks)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file of results that has at most `limit` bytes."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device might never end
            raise KernelmatrixError(Kind.UNREADABLE_RESULT, str(path), "is not a plain file")
        if status.st_size > limit:
            raise KernelmatrixError(Kind.UNREADABLE_RESULT, str(path), f"is over the limit of {limit >> 20:,} MiB")
        return path.read_bytes()
    except OSError as error:
        raise KernelmatrixError(Kind.UNREADABLE_RESULT, str(path), f"cannot be read: {error.strerror}") from None


def read_json(path: Path, file_type: type[T], fault: Kind = Kind.UNREADABLE_RESULT) -> T:
    """Read a stored file as a `file_type`. If it is damaged or too new, raise an error of the kind `fault`."""
    try:
        text = text_files.decode(read_bytes(path, MAX_BYTES))
        version = msgspec.json.decode(text, type=_Versioned).format
        if version != FORMAT:
            message = f"has format {version}, and this kernelmatrix reads format {FORMAT}; upgrade it"
            raise KernelmatrixError(fault, str(path), message)
        return msgspec.json.decode(text, type=file_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        what = "result" if fault is Kind.UNREADABLE_RESULT else "file"
        raise KernelmatrixError(fault, str(path), f"is damaged, or is not a kernelmatrix {what}: {error}") from None
