"""Interpreting one launch: with scalars that are tensors, in checked memory, and within the budget."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import math
import sys
import threading
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter, jit

from ..emulation_state import OutOfBounds, emulation
from . import rewrite
from .autotune import Tuning
from .errors import Uninterpretable, refuse
from .memory import CheckedMemory

# What one operation costs the interpreter, and each of its elements.
_OPERATION_SECONDS = 35e-6
_ELEMENT_SECONDS = 3e-9
_SCALARS = ("u1", "i1", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "fp16", "bf16", "fp32", "fp64")
_TARGETS_OWN = ("debug", "supported_fp8_dtypes", "allowed_dot_input_precisions")

_NOTHING = types.SimpleNamespace(get_result=lambda _: None)

_builder = interpreter.interpreter_builder
_memory = CheckedMemory(interpreter._interpreter)
# The interpreter patches `triton.language` for the whole process, and the compiler needs it unpatched.
LANGUAGE = threading.RLock()


class _Running:
    kernel = ""


def repair() -> None:
    builder, handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
    stock_to_pointer, stock_handle, stock_call = builder.create_int_to_ptr, handle.__init__, jit.JITFunction.__call__

    def to_pointer(self: Any, *args: Any) -> Any:
        _memory.release()
        return stock_to_pointer(self, *args)

    def counted(self: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        """Each operation makes a handle, so this also stops a program that spins, waiting for another."""
        stock_handle(self, data, *args, **kwargs)
        seconds = _OPERATION_SECONDS + _ELEMENT_SECONDS * data.size
        if not emulation.affords(seconds):
            raise Uninterpretable(emulation.over_budget(_Running.kernel))
        emulation.spend(seconds, _Running.kernel)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return rewrite.function_of(self)(*args, **kwargs) if _Running.kernel else stock_call(self, *args, **kwargs)

    interpreter._interpreter = _memory
    builder.create_int_to_ptr, handle.__init__ = to_pointer, counted
    jit.JITFunction.__call__ = interpreter.InterpretedFunction.__call__ = call
    # Programs that run in turn have nothing to wait for.
    builder.create_inline_asm = lambda _, code, *rest: (
        _NOTHING if "griddepcontrol." in code else refuse("inline assembly")
    )
    builder.create_extern_elementwise = lambda *_: refuse("an external library's function")
    if not hasattr(builder, "create_dot_scaled"):
        # A subclass, because the compiler shares the original.
        refusal = {"dot_scaled": lambda *_: refuse("tl.dot_scaled in this release")}
        interpreter.TritonSemantic = type("TritonSemantic", (interpreter.TritonSemantic,), refusal)
        interpreter.interpreter_semantic.__class__ = interpreter.TritonSemantic


def replace_stock() -> None:
    """For TRITON_INTERPRET=1, where nothing is compiled."""

    def run(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        __tracebackhide__ = True
        if warmup or Tuning.trying:
            return
        signature = inspect.signature(self.fn)
        given = {name: value for name, value in kwargs.items() if name in signature.parameters}
        executor = interpreter.GridExecutor(self.fn, self.arg_names, grid)
        on_host = executor._init_args_hst(args, given)
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        bound = signature.bind(*on_host[0], **on_host[1])
        bound.apply_defaults()
        declared = {name: jit._normalize_ty(each.annotation) for name, each in signature.parameters.items()}
        options = types.SimpleNamespace(
            debug=kwargs.get("debug") or self.kwargs.get("debug") or jit.knobs.runtime.debug
        )
        try:
            interpret(self, grid(bound.arguments) if callable(grid) else grid, bound.arguments, declared, options)
        except Uninterpretable as why:
            emulation.cannot(str(why))
        executor._restore_args_dev(args, on_host[0], given, on_host[1])

    interpreter.InterpretedFunction.run = run


def interpret(
    kernel: Any, grid: Sequence[int], arguments: Mapping[str, Any], declared: Mapping[str, Any], options: Any
) -> None:
    """`declared` has the arguments' types, where they are known."""
    __tracebackhide__ = True
    emulation.count_launch("triton")
    name, function = kernel.fn.__name__, rewrite.function_of(kernel)
    x, y, z = (*map(int, grid), 1, 1)[:3]
    # A GPU overflows in silence, often in lanes that are masked off.
    with _interpreting(name, options), np.errstate(all="ignore"):
        _memory.confine(name, arguments)
        values = {key: _argument(value, declared.get(key)) for key, value in arguments.items()}
        _builder.set_grid_dim(x, y, z)
        for program in _within_budget(name, x * y * z):
            _builder.set_grid_idx(program // (y * z), program // z % y, program % z)
            try:
                function(**values)
            except (OutOfBounds, AssertionError) as fault:
                rewrite.end_at_the_kernel(fault)
                raise


def _within_budget(kernel: str, programs: int) -> Iterator[int]:
    """Gives up as soon as the programs so far show that the rest cannot fit."""
    mark = start = emulation.spent
    for program in range(programs):
        if program.bit_count() == 1:
            # Judged by the later half of them, because the first program often does more.
            each, mark = (emulation.spent - mark) / math.ceil(program / 2), emulation.spent
            rest = max(each, _OPERATION_SECONDS) * (programs - program)
            # In a padded grid, the later programs return at once. Unless it is hopeless, wait to see.
            patience = emulation.spent - start < emulation.effort.budget / 10 and rest < emulation.effort.budget * 10
            if program >= 4 and not patience and not emulation.affords(rest):
                raise Uninterpretable(emulation.over_budget(kernel))
        yield program


def _argument(value: Any, declared: object) -> Any:
    if declared == "constexpr":
        return value
    if type(value) is tuple:
        kinds = declared if isinstance(declared, tuple) else [None] * len(value)
        return tl.tuple(list(map(_argument, value, kinds)))
    if not isinstance(value, (int, float)):
        return interpreter._implicit_cvt(value)
    if declared not in _SCALARS:
        declared = "u1" if isinstance(value, bool) else "fp32" if isinstance(value, float) else jit.mangle_type(value)
    dtype = tl.str_to_ty(declared, None)
    return tl.tensor(interpreter.TensorHandle(np.array([value], interpreter._get_np_dtype(dtype)), dtype), dtype)


@contextlib.contextmanager
def _interpreting(kernel: str, options: Any) -> Iterator[None]:
    own = {name: getattr(options, name) for name in _TARGETS_OWN if hasattr(options, name)}
    # Looking for integer overflow is half of the work, and a GPU looks only when debugging.
    own["sanitize_overflow"] = options.debug and getattr(options, "sanitize_overflow", True)
    torch = sys.modules.get("torch")
    with LANGUAGE, torch._C.DisableTorchFunction() if torch else contextlib.nullcontext():
        _builder.options = dataclasses.replace(_builder.options, **own)
        scope = interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        try:
            for language in (tl, tl.core):
                scope.set_attr(language, "range", rewrite.counting)
            # numpy 2.4 refuses the conversion that older releases use.
            scope.set_attr(tl.tensor, "__index__", lambda self: int(self.handle.data.item()))
            for name, member in list(vars(tl.tensor).items()):
                if isinstance(member, jit.JITFunction):  # as in `x.sum()`, which only the compiler binds
                    scope.set_attr(tl.tensor, name, rewrite.function_of(member))
            _Running.kernel = kernel
            yield
        finally:
            _Running.kernel = ""
            scope.restore()
