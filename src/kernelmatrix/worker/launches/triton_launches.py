"""Seeing Triton's launches, and finding the functions that a kernel calls. This uses private names of Triton."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .launch_log import Kernel, function_of, launch_log

_KERNEL_CLASSES = {"JITCallable", "JITFunction", "InterpretedFunction"}
_LOAD_NAME = ("LOAD_GLOBAL", "LOAD_DEREF")
_LOAD_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


def watch_compiled_kernels(compiler: Any) -> None:
    """Watch the last step of a launch, because libraries keep compiled kernels and launch those themselves."""
    cls = compiler.CompiledKernel
    name = "run" if "run" in vars(cls) else "launch_metadata"  # before Triton 3.5, `run` is set on each instance
    if name in vars(cls):
        setattr(cls, name, _FirstUse(name, vars(cls)[name]))


class _FirstUse:
    """An attribute of `CompiledKernel` that records a launch, and then hides behind its value for the rest of the test.

    It works as `functools.cached_property` does.
    """

    def __init__(self, name: str, original: Any) -> None:
        self._name = name
        self._original = original

    def __get__(self, compiled: Any, owner: type | None = None) -> Any:
        __tracebackhide__ = True
        if compiled is None:
            return self._original
        source = getattr(compiled, "src", None)
        record_launch(getattr(source, "fn", None), getattr(source, "constants", {}).values())
        value = vars(compiled)[self._name] = self._original.__get__(compiled, owner)
        launch_log.before_next_test(lambda: vars(compiled).pop(self._name, None))
        return value


def watch_compile_errors(jit: Any) -> None:
    """Count a kernel that does not compile as launched, so that its test's failure is its own."""
    original = getattr(jit.JITFunction, "_do_compile", None)
    if not original:
        return

    @functools.wraps(original)
    def compile_kernel(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return original(self, *args, **kwargs)
        except Exception:
            record_launch(self, ())
            raise

    jit.JITFunction._do_compile = compile_kernel


def watch_interpreter(interpreter: Any) -> None:
    """Watch Triton's own interpreter, which a user can turn on with a real device too."""
    original = interpreter.InterpretedFunction.run

    @functools.wraps(original)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        record_launch(self, (*args, *kwargs.values()))
        return original(self, *args, **kwargs)

    interpreter.InterpretedFunction.run = run


def record_launch(kernel: object, arguments: Iterable[object]) -> None:
    """Record a `triton.jit` function, and any that it is given as arguments."""
    launch_log.add(map(_describe, _python_functions((kernel, *arguments))))


def _python_functions(values: Iterable[object]) -> Iterator[FunctionType]:
    """Yield the Python functions behind those values that `triton.jit` has made, except for Triton's own library."""
    for value in values:
        cls: type = type(value)
        if isinstance(value, tuple):
            yield from _python_functions(value)
        elif cls.__name__ == "constexpr":
            yield from _python_functions([vars(value).get("value")])
        elif _is_kernel_class(cls):
            function = vars(value).get("fn")
            if isinstance(function, FunctionType) and not str(function.__module__).startswith("triton."):
                yield function


@functools.cache
def _is_kernel_class(cls: type) -> bool:
    return any(base.__name__ in _KERNEL_CLASSES for base in cls.__mro__)


@functools.cache
def _describe(kernel: FunctionType) -> Kernel:
    found = {kernel}
    pending = [kernel]
    while pending:
        callees = _callees(pending.pop()) - found
        found |= callees
        pending += callees
    calls = frozenset(function_of(function.__code__) for function in found - {kernel})
    return Kernel(function_of(kernel.__code__), calls)


@functools.cache
def _callees(function: FunctionType) -> frozenset[FunctionType]:
    """Return the `triton.jit` functions that a function names. Naming a class counts for all its methods."""
    scope = function.__globals__
    if function.__closure__:
        scope = {**scope, **_closure_variables(function)}
    values = []
    for value in _named_values(function.__code__, scope):
        if isinstance(value, type):
            values += [getattr(member, "__func__", member) for member in vars(value).values()]
        else:
            values.append(value)
    return frozenset(_python_functions(values))


def _closure_variables(function: FunctionType) -> dict[str, object]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # the variable has no value yet
            continue
    return variables


def _named_values(code: CodeType, scope: dict[str, object]) -> Iterator[object]:
    """Yield the value of each outer name that the code uses, and of each attribute that it takes from a module."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname in _LOAD_NAME:
            value = scope.get(instruction.argval)
        elif instruction.opname in _LOAD_ATTRIBUTE and isinstance(value, ModuleType):
            value = vars(value).get(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            value = None
        if value is not None:
            yield value
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a comprehension
            yield from _named_values(constant, scope)
