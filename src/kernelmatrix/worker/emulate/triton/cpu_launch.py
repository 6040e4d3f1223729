"""Launch kernels on the `cpu` platform, where TRITON_INTERPRET is set and there is no GPU to compile for.

A launch runs as native code if it can. A kernel that was written for the interpreter may not compile, so the
interpreter runs the rest.
"""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import interpreter, jit

from ....model.finding_kinds import Kind
from ...launches.triton_launches import record_launch
from ...native.ir import Unsupported
from ...native.native_kernel import NativeLaunch
from ..emulation_state import emulation
from ..tuning import tuning
from . import launch, native_launch
from .errors import CannotRun, compiler_message
from .frontend import Frontend
from .memory import tensors_in

_interpreted_kernels: set[str] = set()  # those that have had their note


def patch_launches() -> None:
    # This is `JITFunction`, unless Triton was imported before kernelmatrix. See ../interpret.py.
    interpreter.InterpretedFunction.run = _run


def _run(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
    __tracebackhide__ = True
    if warmup:
        return
    for hook in self.pre_run_hooks:
        hook(*args, **kwargs)

    signature = inspect.signature(self.fn)
    bound = signature.bind(*args, **{name: value for name, value in kwargs.items() if name in signature.parameters})
    bound.apply_defaults()
    record_launch(self, bound.arguments.values())
    if callable(grid):
        grid = grid(bound.arguments)
    grid = [int(size) for size in (*grid, 1, 1)[:3]]  # a missing axis has size 1
    decorator_options = getattr(self, "kwargs", vars(self))
    debug = bool(kwargs.get("debug") or decorator_options.get("debug") or jit.knobs.runtime.debug)

    try:
        native = _prepare_native(self, grid, bound.arguments, debug=debug)
        if tuning.only_checking_fit:
            return
        if native:
            emulation.record_engine("native")
            native_launch.run(self.__name__, native)
        else:
            emulation.record_engine("interpreter")
            _interpret(self, grid, bound.arguments, signature, debug=debug)
    except CannotRun as reason:
        emulation.stop_unsupported(str(reason))


def _prepare_native(
    function: Any, grid: Sequence[int], arguments: Mapping[str, Any], *, debug: bool
) -> NativeLaunch | None:
    """Return the launch as native code, or None if the interpreter must run it."""
    if emulation.effort.interpret or _is_measuring_coverage():
        return None
    if not isinstance(function, jit.JITFunction) or not native_launch.is_available():
        return None
    if not all(getattr(tensor, "is_cpu", True) for _, tensor in tensors_in(arguments)):
        return None
    try:
        with launch.LANGUAGE_LOCK:
            if "_kernelmatrix_frontend" not in vars(function):
                function._kernelmatrix_frontend = Frontend(function)
            lowered = function._kernelmatrix_frontend.lower(arguments, debug=debug)
        return native_launch.prepare(lowered, grid, arguments)
    except Unsupported as what:
        cause = f"the native engine does not know {what}"
    except Exception as error:  # the interpreter accepts more, and raises its own error if it does not
        if tuning.in_trial and isinstance(error, CompileTimeAssertionFailure):
            raise  # the autotuner passes over this configuration
        cause = f"it does not compile: {compiler_message(error)}"
    if function.__name__ not in _interpreted_kernels:
        _interpreted_kernels.add(function.__name__)
        emulation.warn(Kind.SLOW_ENGINE, function.__name__, f"ran in the interpreter, because {cause}")
    return None


def _is_measuring_coverage() -> bool:
    """Return whether coverage.py is on. It sees a kernel's lines only in the interpreter."""
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    return bool(coverage and coverage.current())


def _interpret(
    function: Any, grid: Sequence[int], arguments: Mapping[str, Any], signature: inspect.Signature, *, debug: bool
) -> None:
    """Copy the arguments to the host, interpret, and copy them back."""
    __tracebackhide__ = True
    executor = interpreter.GridExecutor(function.fn, function.arg_names, grid)
    _, host_arguments = executor._init_args_hst((), arguments)
    declared_types = {name: jit._normalize_ty(parameter.annotation) for name, parameter in signature.parameters.items()}
    launch.interpret(function, grid, host_arguments, declared_types, types.SimpleNamespace(debug=debug))
    executor._restore_args_dev((), (), arguments, host_arguments)
