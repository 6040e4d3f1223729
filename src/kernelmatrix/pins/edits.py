"""Changing pins in a file's text, and leaving all else in it as it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from ..config import Matrix, Platform
from ..envs.pin_files import GIT_URL, Line
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..system.text_files import read_text, rewrite_text

Texts = Mapping[Path, str]  # by resolved path

_VERSIONS = re.compile(r"(\s*[\w.-]+(?:\s*\[[^\]]*\])?)(\s*\(?\s*===?\s*[^\s;,)]+\s*\)?(?=\s*(?:;|$))|[^;]*)(.*)")


@dataclass(frozen=True)
class Edit:
    line: Line
    to: str  # a commit for a git pin, and otherwise a version
    hashes: Sequence[str] = ()


def with_hashes(requirement: str, hashes: Iterable[str]) -> str:
    return " \\\n    ".join([requirement, *(f"--hash={each}" for each in hashes)])


def apply(edits: Iterable[Edit], texts: Texts) -> Texts:
    files: dict[Path, list[str]] = {}
    once = {(edit.line.path.resolve(), edit.line.numbers.start): edit for edit in edits}
    for (path, start), edit in sorted(once.items(), reverse=True):  # upwards, so that the numbers hold
        if path not in files:
            files[path] = texts[path].split("\n")
        old = files[path][start : edit.line.numbers.stop]
        kept = [each for each in old[1:] if each.lstrip().startswith("#")]
        joined = "".join(each.removesuffix("\\") for each in old if each not in kept)
        files[path][start : edit.line.numbers.stop] = [_edited(joined, edit), *kept]
    return {**texts, **{path: "\n".join(lines) for path, lines in files.items()}}


def _edited(text: str, edit: Edit) -> str:
    comment = re.search(r"\s#.*", text)
    body = text[: comment.start() if comment else None].rstrip()
    rest, body = text[len(body) :], re.sub(r"\s--hash[\s=]+\S+", "", body).rstrip()
    if git := GIT_URL.search(body):
        return f"{body[: git.end('url')]}@{edit.to}{git['fragment'] or ''}{body[git.end() :]}{rest}"
    parts = _VERSIONS.fullmatch(body)
    if parts is None or "@" in parts[2]:
        raise KernelmatrixError(
            Kind.BAD_USAGE, edit.line.where, "is pinned in a way that only you can change; then use --base"
        )
    name, versions, marker = parts.groups()
    spaced = re.fullmatch(r"(\s*\(?\s*===?\s*)[^\s,)]+(\s*\)?\s*)", versions)
    versions = f"{spaced[1]}{edit.to}{spaced[2]}" if spaced else f"=={edit.to}{' ' * versions.endswith(' ')}"
    return with_hashes(name + versions + marker, edit.hashes) + rest


def seen_by(matrix: Matrix, texts: Texts) -> Matrix:
    """The matrix as it would be if its constraints files held these texts."""

    def changed(platform: Platform) -> Platform:
        return replace(platform, pin_texts=texts, emulates=platform.emulates and changed(platform.emulates))

    return replace(matrix, platforms=MappingProxyType({name: changed(each) for name, each in matrix.platforms.items()}))


def save(texts: Texts, originals: Texts) -> list[Path]:
    """Write those that differ, unless someone has changed one since it was read."""
    changed = [path for path, text in texts.items() if text != originals[path]]
    for path in changed:
        if read_text(path) != originals[path]:
            raise KernelmatrixError(
                Kind.CANNOT_WRITE, str(path), "has changed since it was read, so no pin was written"
            )
    for path in changed:
        rewrite_text(path, texts[path])
    return changed
