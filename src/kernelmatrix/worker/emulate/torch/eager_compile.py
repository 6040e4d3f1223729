"""Run `torch.compile` eagerly, because Inductor would write code for the CPU. A note in the result says so."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

import torch

from ....model.finding_kinds import Kind
from ...processes.import_hooks import when_imported
from ..emulation_state import NEEDS_TRACING, emulation
from .cuda_stubs import stub_that_returns, unsupported

_reported: set[str] = set()


def patch_compile() -> None:
    torch.compile = _compile
    # `torch._dynamo.reset()` imports these, to free the CUDA graphs that it may have made.
    torch._C._cuda_CUDAAllocator_AllocatorState = type("AllocatorState", (), {})
    torch._C._set_cached_tensors_enabled = stub_that_returns(None)
    when_imported("torch._inductor.utils", _refuse_to_show_code)


def _compile(model: Any = None, **options: Any) -> Any:
    if model is None:  # as in `@torch.compile(mode=...)`
        return functools.partial(_compile, **options)
    if options.get("disable"):
        return model
    if inspect.isclass(model):  # torch compiles only its `__call__`, and gives the class back
        return model

    # A backend that is a function wants to see a graph. So do torch's own users, such as `flex_attention`.
    caller = sys._getframe(1).f_globals.get("__name__", "")
    backend = options.get("backend") or ""
    if not isinstance(backend, str) or caller.startswith(("torch._higher_order_ops", "torch.nn.attention")):
        return functools.wraps(model, updated=())(unsupported(NEEDS_TRACING))

    names_inductor = backend == "inductor" or bool(options.get("mode") or options.get("options"))
    if isinstance(model, torch.nn.Module):
        _note_eager_run(type(model).__name__, names_inductor=names_inductor)
        return torch.compiler.disable(model)  # an `OptimizedModule`, as torch gives

    @functools.wraps(model)
    def run_eagerly(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        _note_eager_run(getattr(model, "__name__", type(model).__name__), names_inductor=names_inductor)
        return model(*args, **kwargs)

    return run_eagerly


def _note_eager_run(name: str, *, names_inductor: bool) -> None:
    emulation.has_skipped_tracing = True
    if names_inductor:
        emulation.has_asked_for_inductor = True
    if name not in _reported:
        _reported.add(name)
        message = "torch.compile ran eagerly, so neither its tracing nor Inductor's own kernels were checked"
        emulation.warn(Kind.EAGER_COMPILE, name, message)


def _refuse_to_show_code(inductor_utils: Any) -> None:
    for name in vars(inductor_utils).keys() & {"get_code", "get_triton_code", "run_and_get_code"}:
        setattr(inductor_utils, name, unsupported(NEEDS_TRACING))
