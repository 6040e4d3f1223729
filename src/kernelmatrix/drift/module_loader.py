"""Finding and parsing an upstream's modules. A file is parsed only when a use leads to it."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from ..model import syntax
from ..system.text_files import skim_text
from . import namespaces
from .namespaces import Namespace
from .upstream_objects import Missing, Module, Unresolved

_SOURCE_SUFFIXES = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_COMPILED_SUFFIXES = (".so", ".pyd", ".pyx", ".c", ".cc", ".cpp", ".cu", ".hip", ".in")
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt", "meson.build", ".gitignore")
# Modules that a build usually generates, such as `_C`, `_version` or `_lib`.
_USUAL_GENERATED_NAME = re.compile(r"_C\w*|_?version|_?ext|_C?lib\w*")
# Code that may add names to its own module at run time.
_MAY_MAKE_NAMES = re.compile(rb"globals\(\)|sys\.modules\[|exec\(")
# Code that adds modules at run time, by changing `sys.meta_path`, `sys.modules` or `__path__`.
_MAKES_MODULES = re.compile(rb"sys\.meta_path|sys\.modules(\[.*\] *=[^=]|\.setdefault|\.update)|__path__ *[.+=]")


class ModuleLoader:
    """Loads the modules of the package `top`, which lies in the folder `root`.

    If the source has not been built, `project` is the folder that has its build files.
    """

    def __init__(self, root: Path, top: str, project: Path | None) -> None:
        self._root = root
        self._top = top
        self._project = project
        self._modules: dict[str, Module] = {}

    def load(self, name: str) -> Module:
        """Return the module with this dotted name. Raise Missing or Unresolved if the source does not have it."""
        if name in self._modules:
            return self._modules[name]

        parent_name, _, short_name = name.rpartition(".")
        if name == self._top:
            parent = Module(parent_name, None, self._root / parent_name.replace(".", "/"))
        else:
            parent = self.load(parent_name)

        if parent.folder and (module := _find_in_folder(parent.folder, name, short_name)):
            self._modules[name] = module
            return module
        raise self._not_found(parent, name, short_name)

    def _not_found(self, parent: Module, name: str, short_name: str) -> Missing | Unresolved:
        """Return the error for a module that has no file. It is Unresolved if the module may still exist."""
        for levels_up in range(1, name.count(".") + 1):
            ancestor = self._modules.get(name.rsplit(".", levels_up)[0])
            if ancestor and ancestor.makes_modules:
                return Unresolved(f"{ancestor.name} adds modules at run time")
        if not parent.file and not parent.folder:
            return Unresolved(parent.incomplete_because)
        if self._project and self._may_come_from_build(name, short_name):
            return Unresolved(f"{name} is not in the source, and may come from the build")
        return Missing(parent, short_name, is_module=True)

    def _may_come_from_build(self, name: str, short_name: str) -> bool:
        """Return whether a module has a name that builds usually generate, or is mentioned in a build file."""
        if _USUAL_GENERATED_NAME.fullmatch(short_name):
            return True
        as_module = rf"{re.escape(name)}\b"
        as_file = rf"(^|[/\"'(]){re.escape(short_name)}(\.py|\.so|\.\*)"
        return bool(re.search(f"{as_module}|{as_file}", self._build_files_text, re.MULTILINE))

    @functools.cached_property
    def _build_files_text(self) -> str:
        assert self._project
        files = [self._project / name for name in _BUILD_FILES]
        return "\n".join(skim_text(file) for file in files if file.is_file())


def _find_in_folder(folder: Path, name: str, short_name: str) -> Module | None:
    """Look for a module in its parent's folder: as source, as compiled code, and last as a namespace package."""
    path = folder / short_name
    for suffix in _SOURCE_SUFFIXES:
        file = Path(f"{path}{suffix}")
        if file.is_file():
            is_package = suffix.startswith("/")
            return _parse_module(name, file, path if is_package else None)
    if any(file.suffix in _COMPILED_SUFFIXES for file in folder.glob(f"{short_name}.*")):
        return Module(name, None, None, incomplete_because=f"{name} is compiled")
    if path.is_dir():
        return Module(name, None, path)
    return None


def _parse_module(name: str, file: Path, folder: Path | None) -> Module:
    try:
        tree = syntax.parse(file)
    except syntax.Unreadable as error:
        return Module(name, file, folder, incomplete_because=f"{name} {error}")

    # Search the bytes first. That is fast, and most files then need no walk of the whole tree.
    source = file.read_bytes()
    module = Module(name, file, folder, Namespace(tree.body), makes_modules=bool(_MAKES_MODULES.search(source)))
    if b"global " in source:
        namespaces.add_globals(module.namespace, tree)
    if _MAY_MAKE_NAMES.search(source) and namespaces.makes_names(tree):
        module.incomplete_because = f"{name} makes names at run time"
    return module
