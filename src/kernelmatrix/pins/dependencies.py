"""What a folder of source says that it needs, read without running its build."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..config.platforms import requirement
from ..system.toml_files import read_toml


def of(folder: Path, extras: Iterable[str] | None) -> list[Requirement] | None:
    """None if only a build could tell. No `extras` stands for all of them."""
    project = read_toml(folder / "pyproject.toml").get("project") if (folder / "pyproject.toml").is_file() else None
    if not isinstance(project, dict) or "dependencies" in project.get("dynamic", ()):
        return None
    optional = {canonicalize_name(name): each for name, each in project.get("optional-dependencies", {}).items()}
    waiting = list(optional if extras is None else map(canonicalize_name, extras))
    if waiting and "optional-dependencies" in project.get("dynamic", ()):
        return None
    found, groups = [], [project.get("dependencies", ()), *(optional.pop(name, ()) for name in waiting)]
    for group in groups:
        for needed in filter(None, map(requirement, group)):
            if canonicalize_name(needed.name) == canonicalize_name(str(project.get("name"))):
                groups += [optional.pop(canonicalize_name(name), ()) for name in needed.extras]
            else:
                found.append(needed)
    return found
