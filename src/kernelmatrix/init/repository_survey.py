"""Surveying a repository: which tests it has, how they are meant to be run, and what they import."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..audit.defined_tests import defines_tests
from ..model import syntax
from ..model.ids import matches
from ..runner import discovery
from ..system import checkout
from ..system.text_files import skim_text
from .pytest_or_script import defined_fixtures, fixtures_needed_for_pytest

_PLUGINS_BY_OPTION = {
    "--timeout": "pytest-timeout",
    "--cov": "pytest-cov",
    "--benchmark": "pytest-benchmark",
    "--reruns": "pytest-rerunfailures",
}
# A name such as `pytest-mock`, at the start of a line or of a string.
_PLUGIN_REQUIREMENT = re.compile(r"""(?m)(?:^\s*|["'])(pytest-[a-z][a-z-]*)(?=["'<>=~;\[\s])""")
_NATIVE_BUILD = re.compile(r"ext_modules|CUDAExtension|CppExtension|cmake|scikit.build|maturin|mesonpy", re.IGNORECASE)


@dataclass
class Repository:
    """What `init` has learned about a repository."""

    # Each file that is named like a test is in one of these four lists.
    pytest_files: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)  # they are run as programs
    helpers: list[str] = field(default_factory=list)  # they have no tests
    outside_testpaths: list[str] = field(default_factory=list)  # pytest's `testpaths` leaves them out

    imports: set[str] = field(default_factory=set)  # the dotted names that any file imports
    test_dependencies: set[str] = field(default_factory=set)  # third-party modules needed to import the test files
    pytest_plugins: set[str] = field(default_factory=set)
    has_compiled_code: bool = False  # installing the project would compile something

    @property
    def imported_packages(self) -> set[str]:
        """The top-level names of the imports, such as `jax` for `jax.numpy`."""
        return {name.partition(".")[0] for name in self.imports}


def survey_repository(root: Path) -> Repository:
    """Describe a repository. Its files are parsed, and never imported."""
    files = checkout.python_files(root)
    test_files = set(discovery.files_named_as_tests(files, root))
    pytest_settings = discovery.pytest_settings(root)

    repository = Repository()
    repository.outside_testpaths = _outside_testpaths(test_files, pytest_settings.get("testpaths"))
    repository.pytest_plugins = _pytest_plugins(root, pytest_settings.get("addopts"))
    test_files.difference_update(repository.outside_testpaths)
    _read_python_files(repository, root, files, test_files)
    repository.has_compiled_code = _has_compiled_code(root)
    return repository


def _outside_testpaths(test_files: set[str], testpaths: str | Sequence[str] | None) -> list[str]:
    """Return the test files that pytest's `testpaths` setting leaves out."""
    if not testpaths:
        return []
    if isinstance(testpaths, str):
        testpaths = testpaths.split()
    patterns = ["**" if path in (".", "./") else posixpath.normpath(path) for path in testpaths]
    outside = sorted(file for file in test_files if not matches(patterns, file))
    if len(outside) == len(test_files):
        return []  # if the setting leads to no test, pytest looks everywhere
    return outside


def _read_python_files(repository: Repository, root: Path, files: Sequence[str], test_files: set[str]) -> None:
    """Record what the files import, and sort the test files into pytest files, scripts and helpers."""
    test_folders = {_top_folder(file) for file in test_files}
    fixtures: set[str] = set()
    needed_fixtures_by_file = {}
    for file in files:
        try:
            tree = syntax.parse(root / file)
        except syntax.Unreadable:
            if file in test_files:
                repository.pytest_files.append(file)  # pytest will say what is wrong with it
            continue

        repository.imports.update(_imports(ast.walk(tree)))
        if _top_folder(file) in test_folders or file == "conftest.py":
            repository.test_dependencies.update(name.partition(".")[0] for name in _imports(tree.body))
            fixtures.update(defined_fixtures(tree))
        if file not in test_files:
            continue
        if defines_tests(tree):
            needed_fixtures_by_file[file] = fixtures_needed_for_pytest(tree)
        else:
            repository.helpers.append(file)

    # A fixture may be defined in any of the files, so this has to wait until all are read.
    for file, needed in needed_fixtures_by_file.items():
        if needed is not None and needed <= fixtures:
            repository.pytest_files.append(file)
        else:
            repository.scripts.append(file)

    repository.test_dependencies -= _project_modules(root, files, test_folders)
    repository.test_dependencies -= sys.stdlib_module_names


def _top_folder(file: str) -> str:
    """Return the first part of a path. For a file in the root, that is the file itself."""
    return file.partition("/")[0]


def _project_modules(root: Path, files: Sequence[str], test_folders: set[str]) -> set[str]:
    """Return the names under which the project's own files could be imported."""
    modules = set()
    for file in files:
        modules.add(_top_folder(file).removesuffix(".py"))
        modules.add(_outermost_package(root, file).removesuffix(".py"))
        if _top_folder(file) in test_folders:
            modules.add(Path(file).stem)  # tests import their helpers by their bare names
    return modules


def _outermost_package(root: Path, file: str) -> str:
    """Return the outermost package that contains the file: `pkg` for `src/pkg/ops/a.py`.

    Return the file's name if it is in no package.
    """
    parts = file.split("/")
    folder = root
    for part in parts:
        folder /= part
        if (folder / "__init__.py").is_file():
            return part
    return parts[-1]


def _imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the dotted names that these nodes import. `pytest.importorskip` counts, and relative imports do not."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and syntax.last_name(node) == "importorskip" and node.args:
            module = syntax.string_value(node.args[0])
            if module:
                yield module


def _pytest_plugins(root: Path, addopts: object) -> set[str]:
    """Return the plugins that the project's metadata names, and those that the options in `addopts` need."""
    files = [root / "pyproject.toml", root / "setup.py", root / "setup.cfg", *root.glob("*requirements*.txt")]
    text = "".join(f"{skim_text(file)}\n" for file in files if file.is_file())
    plugins = set(_PLUGIN_REQUIREMENT.findall(text))
    plugins.update(plugin for option, plugin in _PLUGINS_BY_OPTION.items() if option in str(addopts))
    plugins.discard("pytest-xdist")  # kernelmatrix installs it
    return plugins


def _has_compiled_code(root: Path) -> bool:
    build_files = [root / "setup.py", root / "pyproject.toml"]
    return any(file.is_file() and _NATIVE_BUILD.search(skim_text(file)) for file in build_files)
