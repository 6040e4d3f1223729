"""Reading a project's dependencies from its pyproject.toml, without running its build."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..config.platforms import requirement
from ..system.toml_files import read_toml


def read_dependencies(folder: Path, extras: Iterable[str] | None) -> list[Requirement] | None:
    """Return the dependencies of the project in a folder, or None if its pyproject.toml does not list them.

    The dependencies of `extras` are included. `extras=None` means all extras.
    """
    pyproject = folder / "pyproject.toml"
    if not pyproject.is_file():
        return None
    project = read_toml(pyproject).get("project")
    if not isinstance(project, dict) or "dependencies" in project.get("dynamic", ()):
        return None

    unread_extras = {canonicalize_name(name): group for name, group in project.get("optional-dependencies", {}).items()}
    if extras is None:
        extras = unread_extras.keys()
    wanted_extras = [canonicalize_name(name) for name in extras]
    if wanted_extras and "optional-dependencies" in project.get("dynamic", ()):
        return None

    project_name = canonicalize_name(str(project.get("name")))
    dependencies = []
    groups = [project.get("dependencies", ())]
    groups += [unread_extras.pop(name, ()) for name in wanted_extras]
    for group in groups:  # the list grows during the loop
        for dependency in map(requirement, group):
            if dependency is None:
                continue
            if canonicalize_name(dependency.name) == project_name:  # as in `all = ["project[a,b]"]`
                groups += [unread_extras.pop(canonicalize_name(name), ()) for name in dependency.extras]
            else:
                dependencies.append(dependency)
    return dependencies
