"""Seeing which Pallas kernels are in the programs that JAX runs. This uses private names of JAX 0.10 and 0.11.

A jaxpr is a program as JAX has traced it: a list of equations, some of which hold other jaxprs.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ...model.kernel_ids import KernelId
from .launch_log import Kernel, function_of, launch_log

_PALLAS_PRIMITIVES = ("pallas_call", "mpmd_map", "core_map")

_kernels_by_jaxpr: weakref.WeakKeyDictionary[Any, frozenset[Kernel]] = weakref.WeakKeyDictionary()


def watch_programs(_pallas: object) -> None:
    """Watch the Python path that a jitted function takes on its first call. Later calls stay in C++."""
    pjit: Any = sys.modules["jax._src.pjit"]
    original = getattr(pjit, "_pjit_call_impl_python", None)
    forget_fast_paths = getattr(getattr(getattr(pjit, "_jax", None), "PjitFunctionCache", None), "clear_all", None)
    if not original or not forget_fast_paths:
        return

    @functools.wraps(original)
    def run_program(*args: Any, jaxpr: Any, **params: Any) -> Any:
        __tracebackhide__ = True
        if kernels := _kernels_in(jaxpr.jaxpr):
            launch_log.add(kernels)
            launch_log.before_next_test(forget_fast_paths)  # nothing is traced or compiled again
        return original(*args, jaxpr=jaxpr, **params)

    pjit._pjit_call_impl_python = run_program


def _kernels_in(jaxpr: Any) -> frozenset[Kernel]:
    if jaxpr not in _kernels_by_jaxpr:
        kernels: set[Kernel] = set()
        for equation in jaxpr.eqns:
            for inner in _inner_jaxprs(equation):
                if equation.primitive.name in _PALLAS_PRIMITIVES:
                    kernels.update(_describe(inner))
                else:
                    kernels.update(_kernels_in(inner))
        _kernels_by_jaxpr[jaxpr] = frozenset(kernels)
    return _kernels_by_jaxpr[jaxpr]


def _inner_jaxprs(equation: Any) -> Iterator[Any]:
    return sys.modules["jax._src.core"].jaxprs_in_params(equation.params)  # type: ignore[no-any-return]


def _describe(body: Any) -> Iterator[Kernel]:
    """Yield the kernel that was traced into this jaxpr, unless JAX does not know its source."""
    info = body.debug_info
    if not info.func_filename or not info.func_lineno:
        return
    kernel = KernelId(info.func_filename, info.func_lineno, info.func_name.replace(":", "_"))
    jax_folder = f"{sys.modules['jax'].__path__[0]}/"
    calls: set[CodeType] = set()
    for stack in _stacks(body):
        for depth, code in enumerate(stack):
            if code.co_firstlineno == kernel.line and code.co_filename == kernel.path:
                kernel = function_of(code)  # with its own name, and not the `name=` of the call
                calls.update(stack[:depth])
                break
    functions = frozenset(function_of(code) for code in calls if not code.co_filename.startswith(jax_folder))
    yield Kernel(kernel, functions)


def _stacks(jaxpr: Any) -> Iterator[list[CodeType]]:
    """Yield the functions that were running when each equation was traced, innermost first."""
    for equation in jaxpr.eqns:
        if traceback := equation.source_info.traceback:
            yield traceback.raw_frames()[0]
        for inner in _inner_jaxprs(equation):
            yield from _stacks(inner)
