"""The stamp: a JSON file in a finished environment that records what the environment was built from."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from ..model.results import FORMAT
from . import fingerprints
from .distributions import installed_in
from .recipe import Recipe
from .venv import Venv

Stamp = dict[str, Any]

# The parts of a stamp that are compared, and what a message calls them.
PART_DESCRIPTIONS = {
    "recipe": "its recipe",
    "installed": "its packages",
    "origins": "a file that it was installed from",
    "shell": "a variable that its builds read",
    "native": "native sources",
    "path": "its place",
}
_FILE_NAME = "kernelmatrix.json"


def read(venv: Venv) -> Stamp:
    """Return the environment's stamp. Return {} if the file is missing or damaged, or the environment has no Python."""
    try:
        stamp = json.loads((venv.path / _FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return {}
    if isinstance(stamp, dict) and os.path.exists(venv.python):
        return stamp
    return {}


def write(venv: Venv, recipe: Recipe, upstream_variables: Sequence[str]) -> None:
    """Write the environment's stamp.

    `upstream_variables` are the words in its upstreams' build files that may be variable names.
    """
    stamp = _current_stamp(venv, recipe, upstream_variables)
    (venv.path / _FILE_NAME).write_text(json.dumps(stamp))


def remove(venv: Venv) -> None:
    (venv.path / _FILE_NAME).unlink(missing_ok=True)


def changed_parts(stamp: Stamp, venv: Venv, recipe: Recipe) -> list[str]:
    """Return the keys of the stamp's parts that are out of date."""
    current = _current_stamp(venv, recipe, stamp.get("variables", []))
    return [part for part in PART_DESCRIPTIONS if stamp.get(part) != current[part]]


def _current_stamp(venv: Venv, recipe: Recipe, upstream_variables: Sequence[str]) -> Stamp:
    return {
        "format": FORMAT,
        "path": str(venv.path),
        "recipe": fingerprints.recipe_fingerprint(recipe),
        "origins": fingerprints.origins_fingerprint(recipe, installed_in(venv.site)),
        "variables": list(upstream_variables),
        "shell": fingerprints.shell_fingerprint(recipe, upstream_variables),
        "native": fingerprints.native_fingerprint(recipe),
        "installed": sorted(path.name for path in venv.site.glob("*.dist-info")),
    }
