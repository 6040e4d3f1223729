"""Interpret one launch of a Triton kernel.

Unlike in the original interpreter, scalar arguments are tensors, memory accesses are checked, and there is a budget.
"""

from __future__ import annotations

import contextlib
import dataclasses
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
from .errors import CannotRun, raise_uninterpretable
from .memory import CheckedMemory

# The interpreter patches `triton.language` for the whole process, and the compiler needs it unpatched.
LANGUAGE_LOCK = threading.RLock()

# Estimates of the interpreter's costs.
_SECONDS_PER_OPERATION = 35e-6
_SECONDS_PER_ELEMENT = 3e-9
# The cost of a whole grid is not predicted from fewer programs than this.
_MIN_PROGRAMS_TO_PREDICT = 4

_SCALAR_TYPES = ("u1", "i1", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "fp16", "bf16", "fp32", "fp64")
# The interpreter takes these options from the compiled kernel.
_TARGET_OPTIONS = ("debug", "supported_fp8_dtypes", "allowed_dot_input_precisions")

_NO_OP = types.SimpleNamespace(get_result=lambda _: None)

_builder = interpreter.interpreter_builder
_memory = CheckedMemory(interpreter._interpreter)


class _Running:
    """The kernel that is being interpreted. Between launches, the name is empty."""

    kernel_name = ""


def patch_interpreter() -> None:
    _check_memory_accesses()
    _charge_for_operations()
    _rewrite_called_functions()
    _reject_unsupported_operations()


def _check_memory_accesses() -> None:
    original_int_to_ptr = interpreter.InterpreterBuilder.create_int_to_ptr

    def int_to_ptr(self: Any, *args: Any) -> Any:
        # A kernel that makes pointers from integers may reach tensors that are not among its arguments.
        _memory.stop_checking()
        return original_int_to_ptr(self, *args)

    interpreter._interpreter = _memory
    interpreter.InterpreterBuilder.create_int_to_ptr = int_to_ptr


def _charge_for_operations() -> None:
    """Charge the budget for every new TensorHandle.

    Every operation creates one, so this also stops a program that spins while it waits for another program.
    """
    original_init = interpreter.TensorHandle.__init__

    def charged_init(self: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        original_init(self, data, *args, **kwargs)
        seconds = _SECONDS_PER_OPERATION + _SECONDS_PER_ELEMENT * data.size
        if not emulation.can_afford(seconds):
            raise CannotRun(emulation.over_budget_message(_Running.kernel_name))
        emulation.spend(seconds, _Running.kernel_name)

    interpreter.TensorHandle.__init__ = charged_init


def _rewrite_called_functions() -> None:
    """Make a kernel that calls another `@triton.jit` function get the rewritten form of that function."""
    original_call = jit.JITFunction.__call__

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if _Running.kernel_name:
            return rewrite.python_function(self)(*args, **kwargs)
        return original_call(self, *args, **kwargs)

    jit.JITFunction.__call__ = call
    interpreter.InterpretedFunction.__call__ = call


def _reject_unsupported_operations() -> None:
    def inline_asm(_self: object, code: str, *_: object) -> Any:
        if "griddepcontrol." not in code:
            raise_uninterpretable("inline assembly")
        # That instruction waits for other programs. Here they run one after another, so there is nothing to wait for.
        return _NO_OP

    builder = interpreter.InterpreterBuilder
    builder.create_inline_asm = inline_asm
    builder.create_assume = lambda *_: None  # a GPU does not check it, so it must not fail the test
    builder.create_extern_elementwise = lambda *_: raise_uninterpretable("an external library's function")

    if not hasattr(builder, "create_dot_scaled"):
        # Use a subclass, because the compiler shares the original class.
        methods = {"dot_scaled": lambda *_: raise_uninterpretable("tl.dot_scaled in this release")}
        interpreter.TritonSemantic = type("TritonSemantic", (interpreter.TritonSemantic,), methods)
        interpreter.interpreter_semantic.__class__ = interpreter.TritonSemantic


def interpret(
    kernel: Any, grid: Sequence[int], arguments: Mapping[str, Any], declared_types: Mapping[str, Any], options: Any
) -> None:
    """Run the programs of a grid, one after another. `declared_types` has those argument types that are known."""
    __tracebackhide__ = True
    emulation.count_launch("triton")
    kernel_name = kernel.fn.__name__
    function = rewrite.python_function(kernel)
    size_x, size_y, size_z = map(int, grid)

    # A GPU overflows silently, often in lanes that are masked off.
    with _interpreting(kernel_name, options), np.errstate(all="ignore"):
        _memory.start_checking(kernel_name, arguments)
        values = {name: _convert_argument(value, declared_types.get(name)) for name, value in arguments.items()}
        _builder.set_grid_dim(size_x, size_y, size_z)
        for program in _programs_within_budget(kernel_name, size_x * size_y * size_z):
            _builder.set_grid_idx(program // (size_y * size_z), program // size_z % size_y, program % size_z)
            try:
                function(**values)
            except (OutOfBounds, AssertionError) as error:
                rewrite.trim_traceback(error)
                raise


def _programs_within_budget(kernel_name: str, count: int) -> Iterator[int]:
    """Yield the programs' numbers, but give up as soon as their cost so far shows that the rest cannot fit."""
    spent_at_start = spent_at_last_check = emulation.spent_seconds
    for program in range(count):
        is_power_of_two = program.bit_count() == 1
        if is_power_of_two:
            # Predict from the later half of the programs so far, because the first program often does more work.
            seconds_per_program = (emulation.spent_seconds - spent_at_last_check) / math.ceil(program / 2)
            spent_at_last_check = emulation.spent_seconds
            seconds_to_go = max(seconds_per_program, _SECONDS_PER_OPERATION) * (count - program)
            seconds_so_far = emulation.spent_seconds - spent_at_start
            if program >= _MIN_PROGRAMS_TO_PREDICT and emulation.is_hopeless(seconds_so_far, seconds_to_go):
                raise CannotRun(emulation.over_budget_message(kernel_name))
        yield program


def _convert_argument(value: Any, declared_type: object) -> Any:
    """Convert an argument to what the compiled kernel would see. In particular, a number becomes a tensor."""
    if declared_type == "constexpr":
        return value
    if type(value) is tuple:
        if not isinstance(declared_type, tuple):
            declared_type = (None,) * len(value)
        return tl.tuple(list(map(_convert_argument, value, declared_type)))
    if not isinstance(value, (int, float)):
        return interpreter._implicit_cvt(value)

    if declared_type not in _SCALAR_TYPES:
        declared_type = _infer_scalar_type(value)
    dtype = tl.str_to_ty(declared_type, None)
    data = np.array([value], interpreter._get_np_dtype(dtype))
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)


def _infer_scalar_type(value: int | float) -> Any:
    if isinstance(value, bool):
        return "u1"
    if isinstance(value, float):
        return "fp32"
    return jit.mangle_type(value)


@contextlib.contextmanager
def _interpreting(kernel_name: str, options: Any) -> Iterator[None]:
    """Switch `triton.language` over to the interpreter for the length of one launch."""
    overrides = {name: getattr(options, name) for name in _TARGET_OPTIONS if hasattr(options, name)}
    # Checking for integer overflow is half of the work, and a GPU does it only in debug mode.
    overrides["sanitize_overflow"] = options.debug and getattr(options, "sanitize_overflow", True)

    with LANGUAGE_LOCK, without_torch_function_modes():
        _builder.options = dataclasses.replace(_builder.options, **overrides)
        scope = interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        try:
            _patch_language(scope)
            _Running.kernel_name = kernel_name
            yield
        finally:
            _Running.kernel_name = ""
            scope.restore()


def without_torch_function_modes() -> Any:
    if torch := sys.modules.get("torch"):
        return torch._C.DisableTorchFunction()
    return contextlib.nullcontext()


def _patch_language(scope: Any) -> None:
    """Add our patches of `triton.language` to the interpreter's. `scope.restore()` undoes them all."""
    for language in (tl, tl.core):
        scope.set_attr(language, "range", rewrite.tensor_range)

    # numpy 2.4 rejects the conversion that older Triton releases use.
    scope.set_attr(tl.tensor, "__index__", lambda self: int(self.handle.data.item()))

    # Only the compiler binds a JITFunction as a method, as in `x.sum()`.
    for name, member in list(vars(tl.tensor).items()):
        if isinstance(member, jit.JITFunction):
            scope.set_attr(tl.tensor, name, rewrite.python_function(member))
