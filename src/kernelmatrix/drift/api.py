"""What an upstream's source defines. A file is parsed only once a use leads to it."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..model import syntax
from ..system.text_files import skim_text
from . import namespaces
from .namespaces import Binding, Namespace
from .uses import CALLED

_NATIVE = (".so", ".pyd", ".pyx", ".c", ".cc", ".cpp", ".cu", ".hip", ".in")
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt", "meson.build", ".gitignore")
_MAY_MAKE_NAMES = re.compile(rb"globals\(\)|sys\.modules\[|exec\(")
_MAKES_MODULES = re.compile(rb"sys\.meta_path|sys\.modules(\[.*\] *=[^=]|\.setdefault|\.update)|__path__ *[.+=]")
_PLAIN_BASES = {"object", "ABC", "Generic", "Protocol", "Enum", "IntEnum", "Flag", "IntFlag"}


class Unresolved(Exception):
    """Only running it could tell."""


class Missing(Exception):
    def __init__(self, owner: Module | Class, name: str, *, as_module: bool = False) -> None:
        self.owner, self.name, self.as_module = owner, name, as_module


@dataclass(eq=False)
class Module:
    name: str
    file: Path | None
    folder: Path | None  # of a package
    namespace: Namespace = field(default_factory=lambda: Namespace(()))
    open_because: str = ""  # it has names that its text does not show
    makes_modules: bool = False

    @property
    def package(self) -> str:
        return self.name if self.folder else self.name.rpartition(".")[0]


@dataclass(frozen=True)
class Class:
    node: ast.ClassDef
    module: Module
    instance: bool = False

    @property
    def name(self) -> str:
        return f"{self.module.name}.{self.node.name}"


@dataclass(frozen=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef
    module: Module
    owner: Class | None = None


# None is there, and that is all that is known of it.
Thing = Module | Class | Function | None


class Api:
    def __init__(self, root: Path, top: str, project: Path | None = None) -> None:
        """`project` has the build files, if this is source that has not been built."""
        self.root, self.top, self._project = root, top, project
        self._modules: dict[str, Module] = {}
        self._found: dict[tuple[Module, str], list[Thing]] = {}
        self._names: dict[Module, set[str]] = {}
        self._sources: dict[Binding, Module] = {}
        self._seeking: set[tuple[Module, str]] = set()

    def module(self, name: str) -> Module:
        if name not in self._modules:
            parent, _, last = name.rpartition(".")
            owner = (
                Module(parent, None, self.root / parent.replace(".", "/")) if name == self.top else self.module(parent)
            )
            self._modules[name] = self._load(owner, last, name)
        return self._modules[name]

    def _load(self, owner: Module, last: str, name: str) -> Module:
        path = owner.folder / last if owner.folder else None
        for suffix in ("/__init__.py", ".py", "/__init__.pyi", ".pyi") if path else ():
            if (file := Path(f"{path}{suffix}")).is_file():
                return _parsed(Module(name, file, path if suffix[0] == "/" else None))
        if owner.folder and any(each.suffix in _NATIVE for each in owner.folder.glob(f"{last}.*")):
            return Module(name, None, None, open_because=f"{name} is compiled")
        if path and path.is_dir():
            return Module(name, None, path)
        parents = (self._modules.get(name.rsplit(".", up)[0]) for up in range(1, name.count(".") + 1))
        if maker := next((each for each in parents if each and each.makes_modules), None):
            raise Unresolved(f"{maker.name} adds modules at run time")
        if not owner.file and not owner.folder:
            raise Unresolved(owner.open_because)
        if self._project and self._is_generated(name, last):
            raise Unresolved(f"{name} is not in the source, and may come from the build")
        raise Missing(owner, last, as_module=True)

    def _is_generated(self, name: str, last: str) -> bool:
        mention = rf"{re.escape(name)}\b|(^|[/\"'(]){re.escape(last)}(\.py|\.so|\.\*)"
        return bool(
            re.fullmatch(r"_C\w*|_?version|_?ext|_C?lib\w*", last) or re.search(mention, self._build_text, re.M)
        )

    @functools.cached_property
    def _build_text(self) -> str:
        files = (self._project / name for name in _BUILD_FILES if self._project)
        return "\n".join(skim_text(each) for each in files if each.is_file())

    def attribute(self, thing: Thing, name: str) -> list[Thing]:
        """All that it may be. Raises Missing or Unresolved."""
        if isinstance(thing, Class) and name == CALLED:
            return [None if thing.instance else Class(thing.node, thing.module, instance=True)]
        if name == CALLED or (name.startswith("__") and name != "__version__"):
            return [None]
        if isinstance(thing, Module):
            return self._of_module(thing, name)
        return self.member(thing, name) if isinstance(thing, Class) else [None]

    def _of_module(self, module: Module, name: str) -> list[Thing]:
        key, unsure = (module, name), ""
        if key in self._found:
            return self._found[key]
        things: list[Thing] = []
        if key not in self._seeking:  # as `from . import x` is, while x is sought in that same package
            self._seeking.add(key)
            try:
                things, unsure = self._search(module, name)
            finally:
                self._seeking.remove(key)
        if things:
            return self._found.setdefault(key, things)
        try:
            if module.folder:
                return [self.module(f"{module.name}.{name}")]
        except Missing:
            pass
        if "__getattr__" in module.namespace.bindings:
            unsure = f"{module.name} has a __getattr__"
        raise Unresolved(unsure) if unsure else Missing(module, name)

    def _search(self, start: Module, name: str) -> tuple[list[Thing], str]:
        """From the last statement back, and down through star imports, until a binding hides the rest."""
        things: list[Thing] = []
        unsure, seen = "", {start}
        waiting = [(start, each, True) for each in _candidates(start, name)]
        while waiting:
            module, binding, certain = waiting.pop()
            certain &= binding.certain
            try:
                if binding.imported != "*":
                    things += self._meaning(module, binding)
                    if certain:
                        break
                elif (source := self._source_of(module, binding)) not in seen and source.namespace.exports_name(name):
                    seen.add(source)
                    unsure = unsure or source.open_because
                    waiting += [(source, each, certain) for each in _candidates(source, name)]
                    if name in (source.namespace.exports or ()) and name not in source.namespace.bindings:
                        things += self.attribute(source, name)  # a submodule, or a lazy name
            except Unresolved as why:
                unsure = unsure or str(why)
            except Missing:  # the upstream's own import fails, or is a fallback
                continue
        return things, start.open_because or unsure

    def _source_of(self, module: Module, binding: Binding) -> Module:
        if binding in self._sources:
            return self._sources[binding]
        node = binding.node
        name = syntax.absolute(node, module.package) if isinstance(node, ast.ImportFrom) else binding.imported
        if not f"{name}.".startswith(f"{self.top}."):
            raise Unresolved(f"{module.name} takes names from {name}")
        try:
            return self._sources.setdefault(binding, self.module(name))
        except Missing:
            raise Unresolved(f"{module.name} takes names from {name}, which is not in the source") from None

    def _meaning(self, module: Module, binding: Binding, owner: Class | None = None) -> list[Thing]:
        node = binding.node
        if isinstance(node, ast.ClassDef):
            return [Class(node, module)]
        if isinstance(node, syntax.FUNCTIONS):
            return [Function(node, module, owner)]
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            return [None] if owner else self.named(module, node)
        try:
            source = self._source_of(module, binding)
            return [source] if isinstance(node, ast.Import) else self.attribute(source, binding.imported)
        except Unresolved:
            return [None]

    def named(self, module: Module, node: ast.AST) -> list[Thing]:
        """What a dotted name stands for in one of the upstream's modules."""
        things: list[Thing] = [module if syntax.dotted(node) else None]
        try:
            for name in syntax.dotted(node).split("."):
                things = [each for thing in things for each in self.attribute(thing, name)]
        except (Missing, Unresolved):
            return [None]
        return things

    def member(self, start: Class, name: str) -> list[Thing]:
        known = True
        for owner in self.lineage(start):
            if owner is None:
                known = False
                continue
            members = members_of(owner.node)
            if name in members.bindings:
                found = members.bindings[name]
                found = found[-1:] if found[-1].certain else found
                return [each for binding in found for each in self._meaning(owner.module, binding, start)]
            known &= not (owner.node.keywords or "__getattr__" in members.bindings or "__slots__" in members.bindings)
        if not known or start.instance or start.node.decorator_list:  # anyone may have added to those
            raise Unresolved(f"{start.name} may inherit or be given it")
        raise Missing(start, name)

    def lineage(self, start: Class) -> Iterator[Class | None]:
        waiting: list[Thing] = [start]
        seen = set()
        while waiting:
            each = waiting.pop(0)
            yield each if isinstance(each, Class) else None
            if isinstance(each, Class) and each.node not in seen:
                seen.add(each.node)
                bases = (base for base in each.node.bases if syntax.last_name(base) not in _PLAIN_BASES)
                waiting += [thing for base in bases for thing in self.named(each.module, base)]

    def names(self, owner: Module | Class) -> set[str]:
        """For a suggestion."""
        if isinstance(owner, Class):
            return {name for each in self.lineage(owner) if each for name in members_of(each.node).bindings}
        if owner in self._names:
            return self._names[owner]
        names = {each.name.partition(".")[0] for each in owner.folder.iterdir()} if owner.folder else set()
        modules = [owner]
        for module in modules:  # which grows
            names.update(
                name for name in module.namespace.bindings if module is owner or module.namespace.exports_name(name)
            )
            for star in module.namespace.stars:
                try:
                    source = self._source_of(module, star)
                except Unresolved:
                    continue
                modules += [source] * (source not in modules)
        self._names[owner] = {name for name in names if name.isidentifier() and not name.startswith("__")}
        return self._names[owner]


def _candidates(module: Module, name: str) -> list[Binding]:
    own, stars = module.namespace.bindings.get(name), module.namespace.stars
    return sorted((*own, *stars), key=lambda each: each.order) if own else stars


@functools.cache
def members_of(node: ast.ClassDef) -> Namespace:
    members = Namespace(node.body)
    namespaces.add_instance_attributes(members, node)
    return members


def _parsed(module: Module) -> Module:
    assert module.file
    try:
        tree = syntax.parse(module.file)
    except syntax.Unreadable as why:
        module.open_because = f"{module.name} {why}"
        return module
    source = module.file.read_bytes()  # to spare most files a walk of the whole tree
    module.namespace = Namespace(tree.body)
    module.makes_modules = bool(_MAKES_MODULES.search(source))
    if b"global " in source:
        namespaces.add_globals(module.namespace, tree)
    if _MAY_MAKE_NAMES.search(source) and namespaces.makes_names(tree):
        module.open_because = f"{module.name} makes names at run time"
    return module
