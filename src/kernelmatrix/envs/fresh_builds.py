"""Keeping an older build of a local package out of a new environment.

uv's cache knows a wheel in a `find-links` folder only by its name, and a source folder only by its packaging files,
unless the command line names it. setuptools copies whatever its last build left in the source's `build` folder.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..config import Step
from ..config.platforms import FRAMEWORKS
from . import local_paths, pin_files
from .recipe import Recipe, command_inputs, local_packages


def uv_options(step: Step, recipe: Recipe) -> list[str]:
    """Return the options that have uv look at this step's local sources again."""
    if os.environ.get("UV_OFFLINE"):  # uv refuses both at once
        return []
    root, packages, inside = recipe.matrix.root, local_packages(step), list(recipe.linked_files())
    named = (path for local in packages for path in local.matches(root))
    if any(path.is_file() and path.suffix != ".whl" for path in (*named, *inside)):
        return ["--no-cache"]  # --refresh keeps the wheel that was built from a source archive
    in_constraints = (local_paths.parse(line.text) for line in pin_files.lines_of(recipe.platform))
    for local in (*packages, *filter(None, in_constraints)):
        paths = local.matches(root)
        is_plain_editable = local.editable and not step.requirement_files and not any(map(_names_paths, paths))
        if any(path.suffix != ".whl" for path in paths) and not is_plain_editable:
            return ["--refresh"]
    if "-r pyproject.toml" in step.packages and _names_paths(root):
        return ["--refresh"]
    # A vendor's framework takes long to unpack again, and is not this commit's build.
    outside = (path for path in recipe.linked_files(only_inside=False) if not path.name.startswith(FRAMEWORKS))
    linked = map(local_paths.name_and_version, (*inside, *outside))
    return sorted({f"--refresh-package={name}" for name, version in linked if version})


def _names_paths(folder: Path) -> bool:
    """Whether a package's dependencies may be other local folders."""
    with contextlib.suppress(OSError):
        text = (folder / "pyproject.toml").read_bytes()
        return b"sources" in text or b"file:" in text or b"{root:uri}" in text
    return False


def command_variables(step: Step, recipe: Recipe) -> dict[str, str]:
    """Return the variables for a command. Its build folders are its own business, since it may use them afterwards."""
    reads_files = any(command_inputs(step, recipe.matrix)) or any(recipe.linked_files())
    return {"UV_NO_CACHE": "1"} if reads_files else {}


@contextlib.contextmanager
def private_build_folder(step: Step, recipe: Recipe) -> Iterator[dict[str, str]]:
    """Yield variables that have setuptools build in a new folder inside each source. A shared one would mix them."""
    built = (local for local in local_packages(step) if not local.editable)
    sources = [path for local in built for path in local.matches(recipe.matrix.root)]
    if not any(map(Path.is_dir, sources)) or "DIST_EXTRA_CONFIG" in os.environ:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="kernelmatrix-") as scratch:
        folder, settings = f"build/{Path(scratch).name}", Path(scratch, "setuptools.cfg")
        settings.write_text(f"[build]\nbuild_base = {folder}\n")
        try:
            yield {"DIST_EXTRA_CONFIG": str(settings)}
        finally:
            for source in sources:
                shutil.rmtree(source / folder, ignore_errors=True)
