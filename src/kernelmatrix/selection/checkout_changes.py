"""Comparing the checkout with a test map: which of the recorded inputs differ, or why every test may be reached."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..model import inputs, syntax
from ..model.ids import matches
from . import checkout_state
from .map_file import EFFECTS, MARKS, OUTLINE, PythonFile, TestMap, unit_input
from .map_writer import own_module_names, syntax_digest
from .references import module_name
from .source_units import split_into_units


class ReachesEverything(Exception):
    """A change cannot be traced. The message names it."""


@dataclass(frozen=True)
class Checkout:
    """The project as it is now."""

    root: Path
    files: Mapping[str, str]  # their digests
    environ: Mapping[str, str]
    test_files: Collection[str]  # of all the suites of the matrix
    session_files: Collection[str]  # of the session's pytest suites
    ignored: tuple[str, ...]  # the patterns of the files that reach no test


@dataclass
class Changes:
    """The inputs that differ from those of a map."""

    inputs: list[str] = field(default_factory=list)
    redefined: list[str] = field(
        default_factory=list
    )  # the units among them that are new or gone, or have another kind or signature
    first_file: str = ""  # any file that has changed in more than its comments, even one that no test has used


def find_changes(test_map: TestMap, checkout: Checkout) -> Changes:
    """Return what has changed since the map was recorded, or raise `ReachesEverything`."""
    return _Comparison(test_map, checkout).run()


def private_files(test_map: TestMap, test_files: Collection[str]) -> set[str]:
    """Return those of these test files, and of the map's, that no other file imports."""
    imported = {name for file in test_map.python.values() for name in file.named_modules}
    recorded_inputs = set(test_map.inputs)
    recorded = [path for path in test_map.python if unit_input(path, MARKS) in recorded_inputs]
    return {path for path in (*test_files, *recorded) if module_name(path) not in imported}


class _Comparison:
    def __init__(self, test_map: TestMap, checkout: Checkout) -> None:
        self._map = test_map
        self._checkout = checkout
        self._changes = Changes()
        self._own_modules = own_module_names(test_map.python)
        self._recorded_test_files = private_files(test_map, ())
        self._recorded_inputs = set(test_map.inputs)
        self._new_versions: dict[str, PythonFile] = {}

    def run(self) -> Changes:
        old_files, new_files = self._map.files, self._checkout.files
        for path in sorted({*old_files, *new_files}.difference(self._map.strays)):
            if old_files.get(path) != new_files.get(path):
                self._compare_file(path)
        self._compare_imports()
        for name, digest in self._map.read.items():
            if self._digest_now(name) != digest:
                self._changes.inputs.append(name)
        return self._changes

    def _digest_now(self, name: str) -> str:
        if name.startswith(inputs.FILE) and (digest := self._checkout.files.get(name.removeprefix(inputs.FILE))):
            return digest
        return checkout_state.input_digest(name, self._checkout.root, self._checkout.environ)

    def _compare_file(self, path: str) -> None:
        checkout = self._checkout
        if path in self._map.python and path in checkout.files:
            self._compare_units(path, self._map.python[path])
            return
        if matches(checkout.ignored, path) and path not in self._map.python:
            return
        old_syntax = self._map.unused_python.get(path)
        if old_syntax and old_syntax == syntax_digest(checkout.root / path):
            return

        self._changes.first_file = self._changes.first_file or path
        if checkout_state.is_build_input(path):
            raise ReachesEverything(f"{path} has changed, and may be a part of the build or the configuration")
        if path not in checkout.files:
            self._compare_removed_file(path)
        elif path not in self._map.files:
            self._compare_new_file(path)
        elif inputs.FILE + path not in self._map.read and not self._is_idle_python(path):
            raise ReachesEverything(f"{path} has changed, and no test was seen to read it")

    def _is_idle_python(self, path: str) -> bool:
        """Return whether only a subprocess could use this file, which no test has imported."""
        if path in self._checkout.test_files:
            return path.endswith(".py")
        is_outside = path.startswith("../") or (self._checkout.root / path).is_symlink()
        return path.endswith(".py") and not is_outside and not self._map.has_build

    def _compare_new_file(self, path: str) -> None:
        if path not in self._checkout.test_files:
            raise ReachesEverything(f"{path} is new")
        if path in self._checkout.session_files and path.endswith(".py"):
            self._new_versions[path] = self._split(path)
            if self._new_versions[path].units[EFFECTS].digest != _empty_file(path).units[EFFECTS].digest:
                raise ReachesEverything(f"{path} is new, and importing it may have an effect on other tests")

    def _compare_removed_file(self, path: str) -> None:
        if path in self._recorded_test_files:
            self._new_versions[path] = _empty_file(path)
            self._add_changed_units(path, self._map.python[path], self._new_versions[path])
        elif path in self._map.python or not self._is_idle_python(path):
            raise ReachesEverything(f"{path} has been removed")

    def _compare_units(self, path: str, old: PythonFile) -> None:
        self._new_versions[path] = self._split(path)
        self._add_changed_units(path, old, self._new_versions[path])

    def _add_changed_units(self, path: str, old: PythonFile, new: PythonFile) -> None:
        for name in sorted({*old.units, *new.units}, key=lambda name: (name in (EFFECTS, OUTLINE), name)):
            before, after = old.units.get(name), new.units.get(name)
            if before and after and before.digest == after.digest:
                continue
            self._changes.first_file = self._changes.first_file or path
            self._changes.inputs.append(unit_input(path, name))
            if not before or not after or (before.kind, before.signature) != (after.kind, after.signature):
                self._changes.redefined.append(unit_input(path, name))
            if not before and inputs.FIXTURE + name in self._recorded_inputs:
                self._override_fixture(path, name)
            if not before and "." in name:  # a test method, which may take the place of an inherited one
                method = name[name.index(".") :]
                self._changes.inputs += [other for other in self._recorded_inputs if other.endswith(method)]

    def _override_fixture(self, path: str, name: str) -> None:
        if path not in self._checkout.test_files:
            raise ReachesEverything(f"{path} has a new `{name}`, which is the name of a fixture")
        self._changes.inputs.append(unit_input(path, MARKS))

    def _compare_imports(self) -> None:
        """Importing a module may have any effect, so it matters if the project starts or ceases to import one."""
        before = Counter(name for file in self._map.python.values() for name in file.imports)
        after = Counter(name for file in (self._map.python | self._new_versions).values() for name in file.imports)
        for path, new in self._new_versions.items():
            old_imports = self._map.python[path].imports if path in self._map.python else ()
            for name in sorted({*old_imports}.symmetric_difference(new.imports)):
                if not after[name]:
                    raise ReachesEverything(f"{path} no longer imports {name}, and nothing else does")
                if not before[name] and name != "pytest" and not self._was_imported(name):
                    raise ReachesEverything(f"{path} imports {name}, which nothing did before")
            kept = [name for name in new.imports if name in old_imports]
            if kept != [name for name in old_imports if name in new.imports]:
                raise ReachesEverything(f"{path} imports its modules in another order")

    def _was_imported(self, module: str) -> bool:
        stem = module.replace(".", "/")
        return any(f"/{path}".endswith((f"/{stem}.py", f"/{stem}/__init__.py")) for path in self._map.python)

    def _split(self, path: str) -> PythonFile:
        try:
            return split_into_units(path, syntax.parse(self._checkout.root / path), self._own_modules).stored
        except (syntax.Unreadable, RecursionError) as error:
            raise ReachesEverything(f"{path} {error}") from None


def _empty_file(path: str) -> PythonFile:
    return split_into_units(path, ast.parse(""), ()).stored
