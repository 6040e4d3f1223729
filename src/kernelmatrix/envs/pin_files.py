"""Constraints files, read as pip reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..config import Platform
from ..config.platforms import requirement
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import clip, first_line, from_here, without_secrets
from ..system.text_files import read_text
from ..system.toml_files import refuse_long_numbers

# The revision follows the path's first `@`. One before the host is a user's name.
GIT_URL = re.compile(r"git\+(?P<url>\w+://[^/\s]*/[^@#\s]*)(?:@(?P<ref>[^#\s]*))?(?P<fragment>#\S*)?")
_INCLUDE = re.compile(r"(?:-[cr]\s*|--(?:constraint|requirement)[\s=]+)(.+)")
_FIND_LINKS = re.compile(r"(?:-f\s*|--find-links[\s=]+)(.+)")
_EGG = re.compile(r"(\w[\w+]*://\S+?)#(\S*&)?egg=([\w.-]+)(\S*)( +;.*)?")
_MOST_NESTING = 50


@dataclass(frozen=True)
class Line:
    """One logical line, without its comment."""

    path: Path
    numbers: range  # of its physical lines, from 0
    written: str

    @property
    def text(self) -> str:
        return re.sub(r"\$\{([A-Z0-9_]+)\}", lambda name: os.environ.get(name[1]) or name[0], self.written)

    @property
    def where(self) -> str:
        return f"{from_here(self.path)}:{self.numbers.start + 1}"

    @property
    def portable(self) -> str:
        """For a file in another folder. Variables stay as they are, because they hold passwords."""
        links = _FIND_LINKS.fullmatch(self.written)
        if links and os.path.exists(beside := self.path.parent / links[1].strip("\"'")):
            return f"--find-links {beside.resolve().as_uri()}"
        return self.written


@dataclass(frozen=True)
class Git:
    url: str
    ref: str
    subdirectory: str

    @property
    def exact(self) -> bool:
        return is_commit(self.ref)


def is_commit(ref: str) -> bool:
    return re.fullmatch(r"[0-9a-fA-F]{40}", ref) is not None


@dataclass(frozen=True)
class Pin:
    name: str
    requirement: Requirement
    where: str
    line: Line | None = None  # None in pyproject.toml

    @property
    def exact(self) -> str | None:
        """The one version that it allows."""
        versions = [each.version for each in self.requirement.specifier if each.operator in ("==", "===")]
        return next((each for each in versions if "*" not in each), None)

    @property
    def git(self) -> Git | None:
        if found := GIT_URL.fullmatch(self.requirement.url or ""):
            folder = parse_qs((found["fragment"] or "#")[1:]).get("subdirectory", [""])[0]
            return Git(found["url"], found["ref"] or "", folder)
        return None

    @property
    def binds(self) -> bool:
        """Whether it says anything but a name."""
        return bool(self.requirement.url or self.requirement.specifier)

    @property
    def short(self) -> str:
        if git := self.git:
            return git.ref[:10] if git.exact else git.ref or "the default branch"
        return self.exact or str(self)

    def __str__(self) -> str:
        url = self.requirement.url
        return without_secrets(url) if url else str(self.requirement.specifier)


def read_lines(paths: Iterable[Path], read: Callable[[Path], str] = read_text) -> list[Line]:
    """The logical lines of some files and of all that they include. Each file is read once."""
    seen: set[Path] = set()

    def lines(path: Path, text: str, depth: int) -> Iterator[Line]:
        if path.resolve() in seen:
            return
        seen.add(path.resolve())
        for line in logical_lines(path, text):
            if include := _INCLUDE.fullmatch(line.text):
                name = include[1].strip("\"'")
                yield from lines(path.parent / name, included(line, name, depth), depth + 1)
            else:
                yield line

    def included(line: Line, name: str, depth: int) -> str:
        try:
            if "://" not in name and depth < _MOST_NESTING:
                return read(line.path.parent / name)
        except KernelmatrixError:
            if os.path.isfile(line.path.parent / name):
                raise
        rule = f"includes must be local files, at most {_MOST_NESTING} deep"
        raise KernelmatrixError(Kind.BAD_CONFIG, line.where, f"cannot include {without_secrets(name)!r}: {rule}")

    return [line for path in paths for line in lines(path, read(path), 0)]


def logical_lines(path: Path, text: str) -> Iterator[Line]:
    parts: list[str] = []
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        is_comment = physical.lstrip().startswith("#")
        parts.append("" if is_comment else physical.removesuffix("\\"))
        if physical.endswith("\\") and not is_comment:
            continue
        if written := re.split(r"(?:^|\s)#", "".join(parts), maxsplit=1)[0].strip():
            yield Line(path, range(number - len(parts), number), written)
        parts.clear()


def parse(lines: Iterable[Line], *, paths_allowed: bool = False) -> list[Pin]:
    """A requirements file may hold paths and URLs too, which name no package."""
    pins = []
    for line in lines:
        if line.text.startswith("-"):  # an option, such as an index: the installer's business
            continue
        text = re.sub(r"\s--[a-z].*", "", line.text).strip()
        if egg := _EGG.fullmatch(text):
            fragment = "".join(re.findall(r"subdirectory=[^&]*", f"{egg[2] or ''}{egg[4]}"))
            text = f"{egg[3]} @ {egg[1]}{'#' * bool(fragment)}{fragment}{egg[5] or ''}"
        if not paths_allowed or requirement(text):
            pins.append(pin_of(text, line.where, line))
    return pins


def pin_of(text: str, where: str, line: Line | None = None) -> Pin:
    refuse_long_numbers(text, where)
    try:
        parsed = Requirement(text)
        if parsed.marker:
            parsed.marker.evaluate()
    except (ValueError, KeyError, RecursionError) as error:
        shown = clip(without_secrets(text), 200)
        raise KernelmatrixError(
            Kind.BAD_CONFIG, where, f"{shown!r} is not a constraint: {first_line(str(error))}"
        ) from None
    return Pin(canonicalize_name(parsed.name), parsed, where, line)


def applies(pin: Pin, markers: Mapping[str, str]) -> bool:
    return pin.requirement.marker is None or pin.requirement.marker.evaluate(markers)


def text_of(platform: Platform, path: Path) -> str:
    return platform.pin_texts[path.resolve()] if path.resolve() in platform.pin_texts else read_text(path)


def lines_of(platform: Platform) -> list[Line]:
    return read_lines(platform.constraints, lambda path: text_of(platform, path))


def texts_of(platforms: Iterable[Platform], read: Callable[[Path], str] = read_text) -> dict[Path, str]:
    """Every file that their constraints come from, by resolved path."""
    texts: dict[Path, str] = {}
    paths = [path for platform in platforms for path in platform.constraints]
    read_lines(paths, lambda path: texts.setdefault(path.resolve(), read(path)))
    return texts


def constraints_of(platform: Platform) -> list[Pin]:
    return parse(lines_of(platform))


def declared_by(platform: Platform) -> list[Pin]:
    return [*constraints_of(platform), *named_in(platform)]


def named_in(platform: Platform) -> Iterator[Pin]:
    """The requirements that a platform's steps spell out."""
    for index in range(len(platform.install)):
        yield from named_by_step(platform, index)


def named_by_step(platform: Platform, index: int) -> Iterator[Pin]:
    step, where = platform.install[index], f"platforms.{platform.name}.install[{index}]"
    yield from (pin_of(package, where) for package in step.packages if requirement(package))
    yield from parse(read_lines(step.requirement_files), paths_allowed=True)
