"""Remembering each time that an upstream could not be imported or lacked a name, caught or not."""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from ...model.text import nearest
from ..device.health import describe

_MACHINERY = {*sys.stdlib_module_names, "_pytest", "pluggy", "xdist", "execnet", __name__.partition(".")[0]}
_PATCHED = re.compile(r"<module '([\w.]+)'.*> (?:does not have the|has no) attribute")
_MARK = "_kernelmatrix_upstream"


@dataclass(frozen=True)
class Site:
    file: str
    line: int
    function: str
    names: dict[str, Any] = field(compare=False, repr=False)  # its module's
    frame: FrameType | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Miss:
    upstream: str
    error: str
    stack: tuple[Site, ...]  # innermost first


def sites(frames: Iterable[tuple[FrameType, int]], *, alive: bool = True) -> Iterator[Site]:
    """Without Python's, pytest's and ours."""
    for frame, line in frames:
        if _package(frame).partition(".")[0] not in _MACHINERY:
            yield Site(
                frame.f_code.co_filename, line or 0, frame.f_code.co_name, frame.f_globals, frame if alive else None
            )


def outwards(frame: FrameType | None) -> Iterator[tuple[FrameType, int]]:
    while frame:
        yield frame, frame.f_lineno
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


class _Asked:
    """A module's `__getattr__`. It keeps out of `dir()`, over which tests are sometimes parametrised."""

    def __init__(self, module: ModuleType, lacks: Callable[[ModuleType, str, FrameType | None], None]) -> None:
        self._module, self._lacks, self._own = module, lacks, vars(module).get("__getattr__")
        self._hidden = {"__getattr__", "__dir__"} - vars(module).keys()
        vars(module)["__getattr__"] = self
        vars(module).setdefault("__dir__", self._names)

    def __call__(self, name: str) -> Any:
        __tracebackhide__ = True
        try:
            if self._own is None:
                raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")
            return self._own(name)
        except AttributeError:
            self._lacks(self._module, name, sys._getframe().f_back)
            raise

    def _names(self) -> list[str]:
        return [name for name in vars(self._module) if name not in self._hidden]


class Watch:
    """A finder on `sys.meta_path`, which leaves the finding to the others."""

    def __init__(self) -> None:
        self.upstreams: tuple[str, ...] = ()
        self.misses: dict[tuple[Site, ...], Miss] = {}
        self._known: set[object] = set()

    def start(self, upstreams: tuple[str, ...]) -> None:
        if upstreams and not self.upstreams:
            self.upstreams = upstreams
            sys.meta_path.insert(0, self)
            for name in filter(self.upstream_of, list(sys.modules)):
                self._watch_names(sys.modules[name])

    def upstream_of(self, module: object) -> str | None:
        return next((each for each in self.upstreams if f"{module}.".startswith(f"{each}.")), None)

    def raised(self, error: BaseException) -> str | None:
        """The upstream whose import, or whose want of a name, this exception is."""
        if isinstance(error, AttributeError):
            owner, patched = getattr(error, "obj", None), _PATCHED.match(str(error))
            home = (
                owner.__name__ if isinstance(owner, ModuleType) else owner.__module__ if isinstance(owner, type) else ""
            )
            if upstream := self.upstream_of(patched[1] if patched else home):
                return upstream
        return vars(error).get(_MARK) or (self.upstream_of(error.name) if isinstance(error, ImportError) else None)

    def lacking(self, owner: object, name: str, site: Site) -> Iterator[Miss]:
        """Nothing tells us when a class or a namespace package is asked in vain, so this asks again."""
        home = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__ if isinstance(owner, type) else ""
        if (upstream := self.upstream_of(home)) and "__getattr__" not in vars(owner) and not hasattr(owner, name):
            yield Miss(upstream, f"AttributeError: {owner!r} has no attribute {name!r}{_hint(owner, name)}", (site,))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self.upstream_of(name) or self not in sys.meta_path:
            return None
        finders = (each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec"))
        spec: ModuleSpec | None = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if spec is None:
            self._note(name, lambda: f"ModuleNotFoundError: No module named {name!r}")
        elif getattr(spec.loader, "name", None) == name:  # so it serves no other module
            for step in ("create_module", "exec_module"):
                setattr(spec.loader, step, self._watched(name, spec.loader, step))
        return spec

    def _watched(self, name: str, loader: Any, method: str) -> Callable[[Any], Any]:
        step = getattr(loader, method)

        def watched(subject: Any) -> Any:
            __tracebackhide__ = True
            for each in (method, "create_module"):  # a reload skips that one; a loader is sometimes pickled
                vars(loader).pop(each, None)
            try:
                result = step(subject)
            except Exception as error:
                vars(error)[_MARK], said = self.upstream_of(name), describe(error)
                self._note(name, lambda: f"importing {name} raised {said}")
                raise
            self._watch_names(subject)
            return result

        return watched

    def _watch_names(self, module: Any) -> None:
        # A subclass may have other ways to answer.
        if type(module) is ModuleType and not isinstance(vars(module).get("__getattr__"), _Asked):
            _Asked(module, self._lacks)

    def _lacks(self, module: ModuleType, name: str, asker: FrameType | None) -> None:
        home = module.__name__
        if asker is None or (name.startswith("__") and name != "__version__") or f"{home}.{name}" in sys.modules:
            return
        # A kernel's launcher may ask at every call, so a repeat has to cost next to nothing.
        again = (name, asker.f_code, asker.f_lasti, asker.f_back and (asker.f_back.f_code, asker.f_back.f_lasti))
        if again in self._known or _package(asker).startswith("importlib"):  # which goes on to seek a submodule
            return
        self._known.add(again)
        if asker.f_code.co_code[asker.f_lasti] == dis.opmap["IMPORT_FROM"]:
            error = f"ImportError: cannot import name {name!r} from {home!r}"
        else:
            error = f"AttributeError: module {home!r} has no attribute {name!r}"
        self._note(home, lambda: error + _hint(module, name))

    def _note(self, module: str, error: Callable[[], str]) -> None:
        upstream, stack = self.upstream_of(module), tuple(sites(outwards(sys._getframe()), alive=False))
        if upstream and stack and self.upstream_of(stack[0].names.get("__name__")) != upstream:
            self.misses[stack] = Miss(upstream, error(), stack)


def _hint(owner: object, name: str) -> str:
    close = nearest(name, [each for each in dir(owner) if not each.startswith("__")])
    return f"; did you mean {close!r}?" if close else ""


watch = Watch()
