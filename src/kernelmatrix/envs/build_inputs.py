"""Finding the environment variables and the installed packages that a package's build may use."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from ..config.platforms import FRAMEWORKS, requirement
from ..model.findings import KernelmatrixError
from ..system.text_files import skim_text
from ..system.toml_files import read_toml

# Variables that compilers and build tools read for any project, and the usual names of projects' build switches.
_ALWAYS_RELEVANT = re.compile(
    r"(\w+_)?ARCHS?(_\w+)?|CC|CXX|CUDACXX|(C|CXX|CPP|LD|NVCC_\w+|HIPCC_\w+)_?FLAGS(_APPEND)?|CMAKE_\w+"
    r"|(CUDA|ROCM|HIP)_(HOME|PATH)|(ENABLE|USE|PREBUILD)_\w+|BUILD_(TARGET|TYPE)|\w+_USE_SYSTEM_\w+|\w+_TRITON_ONLY"
)
# Build files mention these too, but they differ from job to job and do not change the wheel.
_NEVER_RELEVANT = re.compile(
    r"PATH|HOME|PWD|TMPDIR|USER|SHELL|TERM|LANG|CI|VIRTUAL_ENV|MAX_JOBS|NVCC_THREADS|CMAKE_BUILD_PARALLEL_LEVEL"
    r"|(GITHUB|CI|SLURM)_\w+|\w+_VISIBLE_DEVICES"
)
_BUILD_FILE_PATTERNS = (
    "setup.py",
    "*build*.py",
    "pyproject.toml",
    "CMakeLists.txt",
    "Makefile",
    "meson.build",
    "cmake/*.cmake",
)
# `import MODULE`, or `from PACKAGE import NAME`.
_IMPORT_STATEMENT = re.compile(r"^\s*(?:import +([\w.]+)|from +([\w.]+) +import +\(?\s*(\w+))", re.MULTILINE)
_UPPERCASE_WORD = re.compile(r"\b[A-Z][A-Z0-9_]+\b")
_DEFAULT_BUILD_REQUIREMENTS = ("setuptools",)


@dataclass(frozen=True)
class BuildFiles:
    """What is mentioned in a package's build files, and in the helper modules that they import."""

    requires: tuple[str, ...]  # `build-system.requires`
    variables: frozenset[str]  # every word that could be the name of a variable
    imports: frozenset[str]  # the top-level modules that the build files import

    @classmethod
    def read(cls, source: Path) -> BuildFiles:
        """Read the build files in a source folder."""
        build_system = _build_system_table(source)
        texts = [skim_text(file) for file in _build_files(source, build_system)]
        imports: list[str] = []
        for text in texts:
            imports += _imported_names(text)
        for name in imports:
            texts += [skim_text(helper) for helper in _files_run_by_import(name, source)]
        return cls(
            requires=tuple(build_system.get("requires", _DEFAULT_BUILD_REQUIREMENTS)),
            variables=frozenset(_UPPERCASE_WORD.findall("\n".join(texts))),
            imports=frozenset(name.partition(".")[0] for name in imports),
        )

    def may_use(self, distribution: str) -> bool:
        """Return whether a build without isolation may use this installed package."""
        if any(framework in distribution for framework in FRAMEWORKS):
            return True
        declared = {parsed.name for parsed in map(requirement, self.requires) if parsed}
        return any(canonicalize_name(name) == distribution for name in declared | self.imports)


def relevant_variables(environ: Mapping[str, str], mentioned: Collection[str]) -> dict[str, str]:
    """Return the variables that may change the result of a build. `mentioned` are the names in its build files."""
    return {
        name: value
        for name, value in environ.items()
        if (name in mentioned or _ALWAYS_RELEVANT.fullmatch(name)) and not _NEVER_RELEVANT.fullmatch(name)
    }


def _build_system_table(source: Path) -> Any:
    try:
        return read_toml(source / "pyproject.toml").get("build-system", {})
    except KernelmatrixError:  # there is no such file, or else the build will say what is wrong with it
        return {}


def _build_files(source: Path, build_system: Mapping[str, Any]) -> list[Path]:
    paths: list[Path] = []
    for pattern in _BUILD_FILE_PATTERNS:
        paths += source.glob(pattern)
    for folder in build_system.get("backend-path", ()):
        paths += (source / folder).glob("*.py")
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def _imported_names(text: str) -> list[str]:
    """Return the dotted names that a file imports. `from a import b` counts as `a.b`."""
    return [module or f"{package}.{name}" for module, package, name in _IMPORT_STATEMENT.findall(text)]


def _files_run_by_import(dotted_name: str, source: Path) -> Iterator[Path]:
    """Yield the files in the source folder that an import of this name runs."""
    path = source
    for part in dotted_name.strip(".").split("."):
        path = path / part
        for file in (path / "__init__.py", Path(f"{path}.py")):
            if file.is_file():
                yield file
