"""The uses of an upstream in all of a project's files."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..model import syntax
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from .finder import Finder
from .uses import Meanings, Use


def uses_of(module: str, root: Path, files: Sequence[str]) -> tuple[dict[str, list[Use]], list[Finding]]:
    """By file. What one file takes from the upstream is followed into those that import it from there."""
    exports: dict[str, dict[str, Meanings]] = {}  # by dotted path from the root
    endings: dict[str, list[str]] = defaultdict(list)  # any folder may be on the import path
    uses: dict[str, list[Use]] = {}
    unreadable: dict[str, Finding] = {}

    def exported(file: str, node: ast.ImportFrom | str, inside: str) -> dict[str, Meanings]:
        source = node if isinstance(node, str) else syntax.absolute(node, os.path.dirname(file).replace("/", "."))
        source = f"{source}.{inside}".strip(".")
        owners = [source] if getattr(node, "level", 0) else endings[source]
        return exports.get(owners[0], {}) if len(owners) == 1 else {}

    def read(file: str) -> None:
        finder = Finder(module, functools.partial(exported, file))
        try:
            finder.read(syntax.parse(root / file))
        except (syntax.Unreadable, RecursionError) as error:
            why = error if isinstance(error, syntax.Unreadable) else "is nested too deeply"
            unreadable[file] = Finding.of(Kind.UNRESOLVED, file, f"may use {module}, and {why}", severity="warning")
            return
        uses[file] = finder.uses
        if names := {name: meanings for name, meanings in finder.names.items() if any(meanings) and "." not in name}:
            path = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            for start in () if path in exports else range(path.count(".") + 1):
                endings[path.split(".", start)[-1]].append(path)
            exports[path] = names

    for file in _mentioning(root, files, {module}):
        read(file)
    for file in _mentioning(root, files, {each.rpartition(".")[2] for each in exports}, "(?:from|import) .*"):
        read(file)
    return {file: uses[file] for file in sorted(uses) if uses[file]}, list(unreadable.values())


def _mentioning(root: Path, files: Sequence[str], words: set[str], before: str = "") -> Iterator[str]:
    pattern = re.compile(rf"{before}\b(?:{'|'.join(map(re.escape, words))})\b".encode())
    for file in files if words else ():
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), (root / file).open("rb") as source:
            if pattern.search(source.read(syntax.MAX_BYTES).replace(b"\0", b"")):  # UTF-16, to be told of
                yield file
