"""What a repository has: its tests, how they are meant to be run, and what they import."""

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

_USUAL_FIXTURES = re.compile(
    r"self|cls|request|tmp_?(path|dir)\w*|monkeypatch|cap(sys|fd|log)\w*|recwarn|pytestconfig|mocker|benchmark|subtests|record_\w+"
)
_OPTIONS = {
    "--timeout": "pytest-timeout",
    "--cov": "pytest-cov",
    "--benchmark": "pytest-benchmark",
    "--reruns": "pytest-rerunfailures",
}
_NATIVE = re.compile(r"ext_modules|CUDAExtension|CppExtension|cmake|scikit.build|maturin|mesonpy", re.IGNORECASE)


@dataclass
class Repository:
    tests: list[str] = field(default_factory=list)  # for pytest
    scripts: list[str] = field(default_factory=list)  # named as tests, and run as programs
    helpers: list[str] = field(default_factory=list)  # named as tests, and neither
    imported: set[str] = field(default_factory=set)  # anywhere, as dotted names
    needed: set[str] = field(default_factory=set)  # other people's packages that a test file cannot be imported without
    outside: list[str] = field(default_factory=list)  # of pytest's `testpaths`
    plugins: set[str] = field(default_factory=set)
    compiles: bool = False  # installing it would


def look(root: Path) -> Repository:
    files = checkout.python_files(root)
    named, found = set(discovery.named_as_tests(files, root)), Repository()
    settings = discovery.pytest_settings(root)
    paths = settings.get("testpaths") or ["**"]
    patterns = [
        "**" if each in (".", "./") else posixpath.normpath(each)
        for each in (paths.split() if isinstance(paths, str) else paths)
    ]
    found.outside = sorted(file for file in named if not matches(patterns, file))
    found.outside *= len(found.outside) < len(named)  # pytest too looks everywhere if they lead nowhere
    named.difference_update(found.outside)
    found.plugins = _plugins(root, settings.get("addopts"))
    own = {part.removesuffix(".py") for file in files for part in _importable(file, root)}
    folders = {file.partition("/")[0] for file in named}
    own.update(Path(file).stem for file in files if file.partition("/")[0] in folders)  # the tests' helpers
    fixtures: set[str] = set()
    candidates = {}
    for file in files:
        try:
            tree = syntax.parse(root / file)
        except syntax.Unreadable:
            found.tests += [file] * (file in named)  # pytest will say what is wrong with it
            continue
        found.imported.update(_imports(ast.walk(tree)))
        if file in named or file.partition("/")[0] in folders or file == "conftest.py":
            found.needed.update(name.partition(".")[0] for name in _imports(tree.body))
            fixtures.update(
                each.name for each in _functions(tree) if "fixture" in map(syntax.last_name, each.decorator_list)
            )
        if file in named and defines_tests(tree):
            candidates[file] = _wants(tree)
        elif file in named:
            found.helpers.append(file)
    for file, wants in candidates.items():
        (found.tests if wants is not None and wants <= fixtures else found.scripts).append(file)
    found.needed -= {*own, *sys.stdlib_module_names}
    builds = (root / name for name in ("setup.py", "pyproject.toml"))
    found.compiles = any(each.is_file() and _NATIVE.search(skim_text(each)) for each in builds)
    return found


def _importable(file: str, root: Path) -> Iterator[str]:
    """The names under which it could be imported: its own or its outermost package's, and its top folder's."""
    parts = file.split("/")
    packages = (part for depth, part in enumerate(parts) if root.joinpath(*parts[: depth + 1], "__init__.py").is_file())
    yield from (parts[0], next(packages, parts[-1]))


def _imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Call) and syntax.last_name(node) == "importorskip" and node.args:
            yield from filter(None, [syntax.text(node.args[0])])


def _functions(tree: ast.AST) -> Sequence[ast.FunctionDef | ast.AsyncFunctionDef]:
    return [each for each in ast.walk(tree) if isinstance(each, syntax.FUNCTIONS)]


def _wants(tree: ast.Module) -> set[str] | None:
    """The fixtures that pytest must find if it is to run this file. None if it can only be a program."""
    functions = {each.name: each for each in _functions(tree)}
    tests = [each for name, each in functions.items() if name.startswith("test")]
    outside = [
        each for each in tree.body if not isinstance(each, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
    ]
    if "parse_args" in _names(each for each in outside if not isinstance(each, ast.If)):  # it would get pytest's
        return None
    if any(syntax.dotted(each) in ("pytest.main", "unittest.main") for each in ast.walk(tree)):
        return set()
    if not tests:
        runs = any(isinstance(each, (ast.Expr, ast.Assert, ast.If)) for each in outside[1:]) or "__name__" in _names(
            outside
        )
        generated = any(name.startswith(("test", "Test")) for name in _names(tree.body)) or any(
            getattr(each, "bases", ()) for each in tree.body
        )
        return None if runs and not generated else set()
    reached = list(_names(outside))
    for name in reached:  # which grows
        reached += _names(functions[name].body).difference(reached) if name in functions else ()
    # As a program it would pass without running the others.
    if any(each.name not in reached for each in tests) or "parametrize" in _names(tests):
        return set()
    required = (arg.arg for each in tests for arg in each.args.args[: len(each.args.args) - len(each.args.defaults)])
    return {name for name in required if not _USUAL_FIXTURES.fullmatch(name)}


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {syntax.last_name(each) for node in nodes for each in ast.walk(node)}


def _plugins(root: Path, addopts: object) -> set[str]:
    """Those that the project's metadata names, and those that its pytest settings cannot do without."""
    files = [root / "pyproject.toml", root / "setup.py", root / "setup.cfg", *root.glob("*requirements*.txt")]
    text = "\n".join(skim_text(each) for each in files if each.is_file())
    named = re.findall(r"""(?m)(?:^\s*|["'])(pytest-[a-z][a-z-]*)(?=["'<>=~;\[\s])""", f"{text}\n")
    return {*named, *(name for option, name in _OPTIONS.items() if option in str(addopts))} - {"pytest-xdist"}
