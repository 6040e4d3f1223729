"""Finding the parts of a module's top-level code that may do more than bind a name.

`SIZE = 2 * 64` matters only to code that names SIZE. `torch.manual_seed(0)` may matter to every test of the process.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Collection, Iterator

from ..model import syntax

# Calls and decorators that only make a value.
_QUIET_CALL = re.compile(
    r"abs|all|any|bool|dict|enumerate|float|frozenset|getattr|hasattr|int|isinstance|len|list|max|min|object|pow|range"
    r"|reversed|round|set|slice|sorted|str|sum|tuple|zip|classmethod|property|staticmethod|math\.\w+|.*environ\.get"
    r"|(.*\.)?(Config|constexpr|constexpr_function|jit|cdiv|next_power_of_2|finfo|iinfo|no_grad|compile|custom_[fb]wd"
    r"|partial|wraps|cache|lru_cache|cached_property|contextmanager|dataclass|field|namedtuple|TypeVar|abstractmethod"
    r"|setter|auto|product|getLogger|getenv|Path|format|join|split|strip|lower|upper|items|keys|values)"
)
# The arguments of these describe a test or a kernel, so whatever makes them is taken to be quiet too.
_DESCRIPTION = re.compile(r"(.*\.)?(mark\.\w+|param|skipIf|skipUnless|heuristics|(?!register)\w*autotune\w*|\w*tuner)")
# Any other base class may keep a list of its subclasses.
_QUIET_BASE = re.compile(
    r"object|Module|Function|TestCase|\w*Enum|NamedTuple|TypedDict|Protocol|ABC|Exception|\w+Error"
)

# pytest calls these by their names.
_HOOK = re.compile(r"pytest_\w+|(setup|teardown)_(module|function)|(setUp|tearDown)Module")
_SPECIAL_NAME = re.compile(r"__(?!all__|version__)\w+|pytest_\w+|collect_ignore\w*")

_BRANCHES = (ast.If, ast.Try, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_PLAIN_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.Import, ast.ImportFrom, ast.Pass, ast.Return, ast.ClassDef)


def called_name(node: ast.expr) -> str:
    """Return the dotted name that a call or a decorator calls. A method of anything else is `?.NAME`."""
    if isinstance(node, ast.Call):
        node = node.func
    return syntax.dotted_name(node) or f"?.{syntax.last_name(node)}"


def effects_of(node: ast.AST, pure_functions: Collection[str]) -> Iterator[ast.AST]:
    """Yield the parts of a statement that may have an effect. The bodies of its functions do not count."""
    if isinstance(node, syntax.FUNCTIONS):
        if _HOOK.fullmatch(node.name) or _is_loud_definition(node):
            yield node
        else:
            yield from _effects_of_all([*node.decorator_list, node.args], pure_functions)
    elif isinstance(node, ast.ClassDef) and _is_loud(node, pure_functions):
        methods = [member for member in node.body if isinstance(member, syntax.FUNCTIONS)]
        without_methods = copy.copy(node)
        without_methods.body = [member for member in node.body if member not in methods]
        yield without_methods
        yield from _effects_of_all(methods, pure_functions)
    elif _is_loud(node, pure_functions):
        yield node
    elif isinstance(node, _BRANCHES):
        yield from _effects_of_branches(node, pure_functions)
    elif not isinstance(node, ast.Lambda) and not _is_description(node):
        yield from _effects_of_all(list(ast.iter_child_nodes(node)), pure_functions)


def is_pure(function: ast.FunctionDef | ast.AsyncFunctionDef, pure_functions: Collection[str]) -> bool:
    """Return whether a function only computes its result, as one that lists a kernel's configurations does."""
    if function.decorator_list or _HOOK.fullmatch(function.name):
        return False
    return not any(_effects_of_all(function.body, pure_functions))


def _effects_of_all(nodes: Collection[ast.AST], pure_functions: Collection[str]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from effects_of(node, pure_functions)


def _effects_of_branches(node: ast.AST, pure_functions: Collection[str]) -> Iterator[ast.AST]:
    """If an effect depends on a condition, the condition is a part of it."""
    condition = getattr(node, "test", None)
    branches = [child for child in ast.iter_child_nodes(node) if child is not condition]
    if any(_effects_of_all(branches, pure_functions)):
        yield node
    elif condition:
        yield from effects_of(condition, pure_functions)


def _is_description(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_DESCRIPTION.fullmatch(called_name(node)))


def _is_loud(node: ast.AST, pure_functions: Collection[str]) -> bool:
    match node:
        case ast.Call():
            return not _is_quiet_call(node) and called_name(node) not in pure_functions
        case ast.Assign(targets=targets):
            return not all(map(_is_ordinary_target, targets))
        case ast.AnnAssign(target=target):
            return not _is_ordinary_target(target)
        case ast.ImportFrom(names=[ast.alias("*")]) | ast.ImportFrom(module="__future__"):
            return True
        case ast.Expr(ast.Constant()):  # a docstring
            return False
        case ast.ClassDef(bases=bases, keywords=keywords):
            has_quiet_bases = all(_QUIET_BASE.fullmatch(syntax.last_name(base)) for base in bases)
            is_test_class = any(_is_test_name(part) for part in (node, *node.body))
            return bool(keywords) or not (has_quiet_bases or is_test_class) or _is_loud_definition(node)
    return isinstance(node, ast.stmt) and not isinstance(node, (*_PLAIN_STATEMENTS, *_BRANCHES))


def _is_test_name(definition: ast.stmt) -> bool:
    return getattr(definition, "name", "").lower().startswith("test")


def _is_quiet_call(node: ast.expr) -> bool:
    name = called_name(node)
    if syntax.last_name(node) == "fixture":
        return not any(keyword.arg in ("autouse", "name") for keyword in getattr(node, "keywords", ()))
    return bool(_QUIET_CALL.fullmatch(name) or _DESCRIPTION.fullmatch(name))


def _is_loud_definition(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    """Return whether a decorator may register this function or class somewhere."""
    return not all(map(_is_quiet_call, node.decorator_list))


def _is_ordinary_target(target: ast.expr) -> bool:
    """Return whether an assignment binds only names, and none that Python or pytest reads by itself."""
    if isinstance(target, (ast.Tuple, ast.List)):
        return all(map(_is_ordinary_target, target.elts))
    return isinstance(target, ast.Name) and not _SPECIAL_NAME.fullmatch(target.id)
