"""What a build takes from its surroundings: variables of the shell, and other packages."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from ..config.platforms import FRAMEWORKS, requirement
from ..model.findings import KernelmatrixError
from ..system.text_files import skim_text
from ..system.toml_files import read_toml

# Compilers and build tools read these for any project, or else projects name their switches so.
_ALWAYS_COUNT = re.compile(
    r"(\w+_)?ARCHS?(_\w+)?|CC|CXX|CUDACXX|(C|CXX|CPP|LD|NVCC_\w+|HIPCC_\w+)_?FLAGS(_APPEND)?|CMAKE_\w+"
    r"|(CUDA|ROCM|HIP)_(HOME|PATH)|(ENABLE|USE|PREBUILD)_\w+|BUILD_(TARGET|TYPE)|\w+_USE_SYSTEM_\w+|\w+_TRITON_ONLY"
)
# Build files mention these too, but they differ from job to job and leave the wheel the same.
_NEVER_COUNT = re.compile(
    r"PATH|HOME|PWD|TMPDIR|USER|SHELL|TERM|LANG|CI|VIRTUAL_ENV|MAX_JOBS|NVCC_THREADS|CMAKE_BUILD_PARALLEL_LEVEL"
    r"|(GITHUB|CI|SLURM)_\w+|\w+_VISIBLE_DEVICES"
)
_BUILD_FILES = (
    "setup.py",
    "*build*.py",
    "pyproject.toml",
    "CMakeLists.txt",
    "Makefile",
    "meson.build",
    "cmake/*.cmake",
)
_IMPORT = re.compile(r"^\s*(?:import +([\w.]+)|from +([\w.]+) +import +\(?\s*(\w+))", re.MULTILINE)
_DEFAULT_REQUIREMENTS = ("setuptools",)


@dataclass(frozen=True)
class BuildFiles:
    """What a package's build files, and the helpers that they import, say."""

    requires: tuple[str, ...]
    variables: frozenset[str]  # every word in them that could name one
    imports: frozenset[str]

    @classmethod
    def read(cls, source: Path) -> BuildFiles:
        system = {}
        with contextlib.suppress(KernelmatrixError):  # it has no such file, or the build will say what is wrong with it
            system = read_toml(source / "pyproject.toml").get("build-system", {})
        files = [file for pattern in _BUILD_FILES for file in source.glob(pattern)]
        files += (file for folder in system.get("backend-path", ()) for file in (source / folder).glob("*.py"))
        texts = {file: skim_text(file) for file in files if file.is_file()}
        imports = [".".join(filter(None, names)) for text in texts.values() for names in _IMPORT.findall(text)]
        helpers = [skim_text(file) for name in imports for file in _files_of(name, source)]
        return cls(
            requires=tuple(system.get("requires", _DEFAULT_REQUIREMENTS)),
            variables=frozenset(re.findall(r"\b[A-Z][A-Z0-9_]+\b", "\n".join([*texts.values(), *helpers]))),
            imports=frozenset(name.partition(".")[0] for name in imports),
        )

    def uses(self, distribution: str) -> bool:
        """Whether a build without isolation may use this installed package."""
        declared = (needed.name for needed in map(requirement, self.requires) if needed)
        is_framework = any(name in distribution for name in FRAMEWORKS)
        return is_framework or any(canonicalize_name(name) == distribution for name in (*declared, *self.imports))


def _files_of(name: str, source: Path) -> list[Path]:
    """Return the source's own files that an import of this dotted name runs."""
    parts = name.strip(".").split(".")
    places = [source.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
    return [file for place in places for file in (place / "__init__.py", Path(f"{place}.py")) if file.is_file()]


def variables(environ: Mapping[str, str], mentioned: Collection[str]) -> list[tuple[str, str]]:
    """Return the variables that may change what a build makes. `mentioned` are the names in its build files."""
    return sorted(
        (name, value)
        for name, value in environ.items()
        if (name in mentioned or _ALWAYS_COUNT.fullmatch(name)) and not _NEVER_COUNT.fullmatch(name)
    )
