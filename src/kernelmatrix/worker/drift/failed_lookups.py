"""Record every time that an upstream cannot be imported or lacks a name, even if the error is caught.

Such an event is called a failed lookup. Examples are `import aiter` if aiter is not installed, and
`hasattr(aiter, "gemm")` if that is False.
"""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from ...model.text import nearest
from ..device.health import describe_error
from .call_sites import CallSite, Stack, current_stack, module_name

# What `mock.patch` and `monkeypatch.setattr` say when a module lacks the name to patch.
_FAILED_PATCH = re.compile(r"<module '([\w.]+)'.*> (?:does not have the|has no) attribute")
# An exception that was raised while importing an upstream has that upstream's name in this attribute.
_UPSTREAM_ATTRIBUTE = "_kernelmatrix_upstream"


@dataclass(frozen=True)
class FailedLookup:
    """A failed lookup: an import of an upstream, or an access to one of its names, that did not succeed."""

    upstream: str
    error: str
    stack: Stack


class _GetattrHook:
    """A module's `__getattr__`, which reports the names that the module lacks."""

    def __init__(self, module: ModuleType, on_missing: Callable[[ModuleType, str, FrameType | None], None]) -> None:
        self._module = module
        self._on_missing = on_missing
        self._original_getattr = vars(module).get("__getattr__")
        self._added_names = {"__getattr__", "__dir__"} - vars(module).keys()

    def install(self) -> None:
        vars(self._module)["__getattr__"] = self
        vars(self._module).setdefault("__dir__", self._list_names)

    def __call__(self, name: str) -> Any:
        __tracebackhide__ = True
        try:
            if self._original_getattr is None:
                raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")
            return self._original_getattr(name)
        except AttributeError:
            self._on_missing(self._module, name, sys._getframe().f_back)
            raise

    def _list_names(self) -> list[str]:
        """Keep the hook out of `dir(module)`, because tests are sometimes parametrised over that."""
        return [name for name in vars(self._module) if name not in self._added_names]


class LookupWatcher:
    """Records the failed lookups in upstreams.

    To see imports, it is a finder on `sys.meta_path`. It leaves the real finding to the finders after it.
    """

    def __init__(self) -> None:
        self.upstreams: tuple[str, ...] = ()
        self.failed_lookups: dict[Stack, FailedLookup] = {}
        self._seen_accesses: set[object] = set()

    def start(self, upstreams: tuple[str, ...]) -> None:
        """Start to watch these packages, including their modules that are already imported."""
        if not upstreams or self.upstreams:
            return
        self.upstreams = upstreams
        sys.meta_path.insert(0, self)
        for name in list(sys.modules):
            if self.upstream_of_module(name):
                self._watch_attributes(sys.modules[name])

    def upstream_of_module(self, name: object) -> str | None:
        """Return the upstream that the module with this name belongs to, if any."""
        for upstream in self.upstreams:
            if f"{name}.".startswith(f"{upstream}."):
                return upstream
        return None

    def upstream_of_error(self, error: BaseException) -> str | None:
        """Return the upstream that this exception is about, if it is a failed lookup. Otherwise return None."""
        if isinstance(error, AttributeError):
            module = _defining_module(getattr(error, "obj", None))
            if failed_patch := _FAILED_PATCH.match(str(error)):
                module = failed_patch[1]
            if upstream := self.upstream_of_module(module):
                return upstream
        upstream_being_imported: str | None = vars(error).get(_UPSTREAM_ATTRIBUTE)
        if upstream_being_imported:
            return upstream_being_imported
        if isinstance(error, ImportError):
            return self.upstream_of_module(error.name)
        return None

    def repeat_lookup(self, owner: object, name: str, site: CallSite) -> FailedLookup | None:
        """Look up an attribute again, and return the lookup if it fails in an upstream.

        This is for classes and namespace packages, which have no hook that reports a missing name.
        """
        upstream = self.upstream_of_module(_defining_module(owner))
        if not upstream or "__getattr__" in vars(owner) or hasattr(owner, name):
            return None
        error = f"AttributeError: {owner!r} has no attribute {name!r}{_suggestion(owner, name)}"
        return FailedLookup(upstream, error, (site,))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find an upstream's module with the other finders, and watch how its import goes."""
        if not self.upstream_of_module(name) or self not in sys.meta_path:
            return None
        spec = self._ask_later_finders(name, path, target)
        if spec is None:
            self._record(name, lambda: f"ModuleNotFoundError: No module named {name!r}")
        elif getattr(spec.loader, "name", None) == name:  # the loader is for this module only, so it is safe to patch
            self._watch_loader_method(name, spec.loader, "create_module")
            self._watch_loader_method(name, spec.loader, "exec_module")
        return spec

    def _ask_later_finders(self, name: str, path: Any, target: Any) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                return spec
        return None

    def _watch_loader_method(self, name: str, loader: Any, method_name: str) -> None:
        """Wrap the next call of a loader's method, to record its error or else to watch the module that it loads."""
        original = getattr(loader, method_name)

        def watched(spec_or_module: Any) -> Any:
            __tracebackhide__ = True
            # Remove the wrappers, because a loader is sometimes pickled. A reload never calls `create_module`.
            vars(loader).pop(method_name, None)
            vars(loader).pop("create_module", None)
            try:
                result = original(spec_or_module)
            except Exception as error:
                description = describe_error(error)
                vars(error)[_UPSTREAM_ATTRIBUTE] = self.upstream_of_module(name)
                self._record(name, lambda: f"importing {name} raised {description}")
                raise
            self._watch_attributes(spec_or_module)
            return result

        setattr(loader, method_name, watched)

    def _watch_attributes(self, module: Any) -> None:
        # A subclass of ModuleType may have other ways to provide its attributes.
        if type(module) is ModuleType and not isinstance(vars(module).get("__getattr__"), _GetattrHook):
            _GetattrHook(module, self._record_missing_attribute).install()

    def _record_missing_attribute(self, module: ModuleType, name: str, caller: FrameType | None) -> None:
        owner = module.__name__
        is_special_name = name.startswith("__") and name != "__version__"
        if caller is None or is_special_name or f"{owner}.{name}" in sys.modules:
            return

        # A kernel's launcher may do the same lookup in every call, so a repeat must cost almost nothing.
        outer_call = (caller.f_back.f_code, caller.f_back.f_lasti) if caller.f_back else None
        access = (name, caller.f_code, caller.f_lasti, outer_call)
        if access in self._seen_accesses:
            return
        # importlib has not failed yet: it looks for a submodule with this name next.
        if module_name(caller).startswith("importlib"):
            return
        self._seen_accesses.add(access)

        is_from_import = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
        if is_from_import:
            error = f"ImportError: cannot import name {name!r} from {owner!r}"
        else:
            error = f"AttributeError: module {owner!r} has no attribute {name!r}"
        self._record(owner, lambda: error + _suggestion(module, name))

    def _record(self, module: str, describe_error: Callable[[], str]) -> None:
        """Record a failed lookup in this module, unless the upstream's own code made it."""
        upstream = self.upstream_of_module(module)
        stack = current_stack(keep_frames=False)
        if not upstream or not stack:
            return
        calling_module = stack[0].module_names.get("__name__")
        if self.upstream_of_module(calling_module) != upstream:
            self.failed_lookups[stack] = FailedLookup(upstream, describe_error(), stack)


def _defining_module(owner: object) -> str:
    """Return the name of a module, or of a class's module. For any other object, return ""."""
    if isinstance(owner, ModuleType):
        return owner.__name__
    if isinstance(owner, type):
        return owner.__module__
    return ""


def _suggestion(owner: object, name: str) -> str:
    """Return the end of a message that suggests a similar attribute, or "" if there is none."""
    candidates = [candidate for candidate in dir(owner) if not candidate.startswith("__")]
    if similar := nearest(name, candidates):
        return f"; did you mean {similar!r}?"
    return ""


lookup_watcher = LookupWatcher()
