"""Deciding whether a JSON file is another tool's report, or a damaged file of ours. Many tools write `result.json`."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path

from ..model.findings import KernelmatrixError
from ..system import json_files
from . import journal

# The first bytes of a result, a summary or a CI plan.
_OUR_START = re.compile(rb'\{\n "format": \d+,\n "(session|exit_status|made)"')
# Some top-level keys of those three kinds of file.
_OUR_KEYS = {"session", "exit_status", "evidence", "made", "jobs"}


def is_foreign_json(path: Path) -> bool:
    """Return whether this is a valid JSON report that does not look like ours.

    Return False for a file that is empty or cannot be parsed, because it may be a damaged file of ours.
    """
    if (path.parent / journal.NAME).exists() or not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        if _OUR_START.match(file.read(100)):  # this saves parsing the whole file
            return False
    try:
        document = _first_document(json_files.read_bytes(path, json_files.MAX_BYTES))
    except (KernelmatrixError, ValueError, RecursionError):
        return False
    if not document:
        return False
    if isinstance(document, dict):
        return not _has_our_keys(document)
    return isinstance(document, list) and all(isinstance(entry, dict) for entry in document)


def _first_document(data: bytes) -> object:
    """Parse a file's JSON, or else its first line. Some tools write one JSON document on each line."""
    try:
        return json.loads(data)
    except json.JSONDecodeError:
        return json.loads(data.partition(b"\n")[0])


def _has_our_keys(document: dict[str, object]) -> bool:
    """Return whether the object has two or more of our keys, or nothing but `format`."""
    if document.keys() == {"format"}:
        return True
    matches = len(_OUR_KEYS & document.keys())
    if type(document.get("format")) is int:
        matches += 1
    return matches >= 2
