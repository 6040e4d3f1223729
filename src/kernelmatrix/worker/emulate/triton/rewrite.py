"""Rewrite a kernel into a Python function that means what it means to Triton's compiler.

Python has its own meanings for `and`, `not`, `min`, `assert` and `range`, which are silently wrong for tensors. The
interpreter's original rewrite also loses closures, and functions that were imported by name.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import sys
import textwrap
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from . import libdevice

# The interpreter replaces the functions of these modules during a launch.
_PATCHED_MODULES = ("triton.language.core", "triton.language.math")

_semantic = interpreter.interpreter_semantic


class Branches(ValueError):
    """A kernel has used a whole block of values as the condition of an `if` or a `while`."""


def python_function(kernel: Any) -> Any:
    """Return the rewritten function of a JITFunction or an InterpretedFunction."""
    # Only a JITFunction has `src`, and the user may have edited it.
    return _rewrite(kernel.fn, getattr(kernel, "src", ""))


@functools.cache
def _rewrite(original: types.FunctionType, source: str) -> types.FunctionType:
    lines, first_line = inspect.getsourcelines(original)
    decorator_lines = next(index for index, line in enumerate(lines) if line.lstrip().startswith("def "))
    if not source:
        source = textwrap.dedent("".join(lines[decorator_lines:]))

    tree = _Rewriter().visit(ast.parse(source))
    ast.fix_missing_locations(tree)
    ast.increment_lineno(tree, first_line + decorator_lines - 1)
    module_code = compile(tree, original.__code__.co_filename, "exec", dont_inherit=True)

    name = tree.body[0].name
    code = next(constant for constant in module_code.co_consts if getattr(constant, "co_name", "") == name)
    function = types.FunctionType(code, _KernelGlobals(original), argdefs=original.__defaults__)
    function.__kwdefaults__ = original.__kwdefaults__
    return function


class _KernelGlobals(dict[str, Any]):
    """The globals of a rewritten kernel.

    It holds our helpers. Any other name is read from the original's closure or globals on every use, and never written.
    """

    def __init__(self, original: types.FunctionType) -> None:
        super().__init__({_global_name(helper): helper for helper in _HELPERS}, __builtins__=builtins)
        self._globals = original.__globals__
        self._cells = dict(zip(original.__code__.co_freevars, original.__closure__ or (), strict=True))

    def __missing__(self, name: str) -> Any:
        if name in self._cells:
            return self._cells[name].cell_contents
        return self._globals[name]


def trim_traceback(error: BaseException) -> None:
    """Cut the interpreter's frames off the end of a traceback, so that the report shows the kernel's line."""
    last_kernel_entry = None
    entry = error.__traceback__
    while entry:
        if isinstance(entry.tb_frame.f_globals, _KernelGlobals):
            last_kernel_entry = entry
        entry = entry.tb_next
    if last_kernel_entry:
        last_kernel_entry.tb_next = None


def _global_name(helper: Callable[..., Any]) -> str:
    """Return the name under which a rewritten kernel finds a helper."""
    return f"{helper.__name__}_"


def _call_to(helper: Callable[..., Any], *args: ast.expr) -> ast.Call:
    return ast.Call(func=ast.Name(_global_name(helper), ast.Load()), args=list(args), keywords=[])


class _Rewriter(ast.NodeTransformer):
    """Replaces the constructs whose meaning differs in Triton with calls to the helpers below."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """`f(x)` becomes `_callee(f)(x)`."""
        self.generic_visit(node)
        node.func = _call_to(_callee, node.func)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """`a = x` becomes `a = _assigned(x)`, and `a, b = x` becomes `a, b = _unpacked(x)`."""
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Tuple):
            node.value = _call_to(_unpacked, node.value)
        else:
            node.value = _call_to(_assigned, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """`a: T = x` becomes `a: T = _assigned(x)`, unless it declares a constexpr."""
        self.generic_visit(node)
        if node.value and "constexpr" not in ast.unparse(node.annotation):
            node.value = _call_to(_assigned, node.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        """`a and b` becomes `_logical(True, lambda: a, lambda: b)`."""
        no_parameters = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        operands = [ast.Lambda(no_parameters, self.visit(value)) for value in node.values]
        is_and = ast.Constant(isinstance(node.op, ast.And))
        return ast.copy_location(_call_to(_logical, is_and, *operands), node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        """`a < b < c` is treated as `a < b and b < c`."""
        if len(node.ops) == 1:
            return self.generic_visit(node)
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        chain = ast.BoolOp(ast.And(), [ast.Compare(left, [op], [right]) for left, op, right in links])
        return self.visit(ast.copy_location(chain, node))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        """`not x` becomes `_not(x)`."""
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return ast.copy_location(_call_to(_not, node.operand), node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """`x.value` becomes `_value(x)`."""
        self.generic_visit(node)
        if node.attr == "value" and isinstance(node.ctx, ast.Load):
            return ast.copy_location(_call_to(_value, node.value), node)
        return node

    def visit_If(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        """`if x` becomes `if _condition(x)`."""
        self.generic_visit(node)
        node.test = _call_to(_condition, node.test)
        return node

    visit_IfExp = visit_While = visit_If

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """`assert x, message` becomes `_assert(x, message)`."""
        self.generic_visit(node)
        call = _call_to(_assert, node.test, node.msg or ast.Constant(""))
        return ast.copy_location(ast.Expr(call), node)


# The helpers that a rewritten kernel calls while it runs.


def _callee(function: Any) -> Any:
    """Return what a kernel must call in place of this function."""
    if function is range or function is min or function is max:
        return _BUILTIN_REPLACEMENTS[function]
    if not isinstance(function, (types.FunctionType, type)):
        return function
    if function.__module__ in libdevice.MODULES:
        return libdevice.replacement_for(function.__name__)
    if function.__module__ in _PATCHED_MODULES:
        # If the function was imported by name, the interpreter's patch has missed it. Look it up again.
        function = getattr(sys.modules[function.__module__], function.__name__, function)
    if tl.core.is_builtin(function):
        return functools.partial(function, _semantic=_semantic)
    return function


def _assigned(value: Any) -> Any:
    """Turn a number into a tensor, as the compiler does in an assignment."""
    if type(value) is tl.tensor:
        return value
    return _semantic.to_tensor(value, False)


def _unpacked(values: Any) -> Any:
    """Apply `_assigned` to every item of a tuple."""
    if type(values) is tuple:
        return tuple(map(_assigned, values))
    return values


def _logical(is_and: bool, *operands: Callable[[], Any]) -> Any:
    """Evaluate `and` or `or`. Constants short-circuit. Tensors are all evaluated, and combined lane by lane."""
    tensors = []
    for evaluate in operands:
        value = evaluate()
        if isinstance(value, tl.tensor):
            tensors.append(value)
        elif bool(value) != is_and:
            return value
    if not tensors:
        return value
    combine = _semantic.logical_and if is_and else _semantic.logical_or
    return functools.reduce(combine, tensors)


def _not(value: Any) -> Any:
    if isinstance(value, tl.tensor):
        return _semantic.not_(value)
    return not value


def _value(constant: Any) -> Any:
    """Unwrap a constant argument if it is wrapped. The compiler wraps them, and the interpreter does not."""
    return getattr(constant, "value", constant)


def _condition(value: Any) -> Any:
    if isinstance(value, tl.tensor) and value.handle.data.size > 1:
        raise Branches("a condition should be one value, not a block of them")
    return value


def _assert(condition: Any, message: str) -> None:
    tl.device_assert(condition, message)


_HELPERS = (_callee, _assigned, _unpacked, _logical, _not, _value, _condition, _assert)


def tensor_range(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **_hints: Any) -> Iterator[Any]:
    """Replace `range` and `tl.range`. The counter is a tensor, whose type is as wide as the widest bound."""
    if arg2 is None:
        start, stop = 0, arg1
    else:
        start, stop = arg1, arg2
    if step is None:
        step = 1

    bound_types = (_semantic.to_tensor(bound).dtype for bound in (start, stop, step))
    dtype = functools.reduce(_semantic.integer_promote_impl, bound_types)
    numpy_dtype = interpreter._get_np_dtype(dtype)
    return (
        tl.tensor(interpreter.TensorHandle(np.array([counter], numpy_dtype), dtype), dtype)
        for counter in range(start, stop, step)
    )


def _lane_by_lane(builtin: Callable[..., Any], triton_name: str) -> Callable[..., Any]:
    """Return a form of `min` or `max` that uses Triton's function if any argument is a tensor."""

    def choose(*values: Any) -> Any:
        if any(isinstance(value, tl.tensor) for value in values):
            return functools.reduce(getattr(tl, triton_name), values)
        return builtin(*values)

    return choose


_BUILTIN_REPLACEMENTS: dict[Any, Any] = {
    range: tensor_range,
    min: _lane_by_lane(min, "minimum"),
    max: _lane_by_lane(max, "maximum"),
}
