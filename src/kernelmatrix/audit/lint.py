"""Habits in source that let a test go wrong, or go missing, on another vendor's device."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterable, Iterator

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.syntax import dotted, last_name, text
from ..model.text import first_line
from .parsed_file import Source, code

_MESSAGES = {
    Kind.CAPABILITY_COMPARE: "compares a capability with no check of the vendor: gfx950 reports (9, 5), and has MXFP8",
    Kind.EARLY_RETURN: "passes without testing anything where there is no device; skip, or declare what it requires",
    Kind.WALL_CLOCK: "asserts on elapsed time, which holds only on one machine; make it a benchmark",
    Kind.SKIP_WITHOUT_REASON: "skips without saying why",
}
KINDS = tuple(_MESSAGES)
MAY_COMPARE = re.compile(rb"capability|get_device_properties")

_VENDOR = re.compile(
    r"(?i)(?<![a-z])(hip|rocm|amd|nvidia|vendor|gfx\w*)(?![a-z])|version\.cuda|gcnArchName|is_cuda\(|\.backend\b|skipIfRocm"
)
_DEVICE = re.compile(
    r"(?i)(cuda|xpu|mps|accelerator)\.(is_available|init)|device_count|capability|devices\(|default_backend|version\.(hip|cuda)"
    r"|(?<![a-z])(cuda|gpus?|tpus?|rocm|hip|gfx\w*|sm_?\d+)(?![a-z.])"
)
_CLOCKS = {"perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "process_time", "time_ns", "default_timer"}
_TIMERS = {"elapsed_time", "timeit", "do_bench"}
_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def findings(path: str, tree: ast.Module, *, is_test: bool) -> Iterator[Finding]:
    source = _Habits(tree)
    found = [(Kind.CAPABILITY_COMPARE, each) for each in source.capability_compares()]
    for test in source.tests if is_test else ():
        found += [(Kind.EARLY_RETURN, each) for each in source.early_returns(test)]
        found += [(Kind.WALL_CLOCK, each) for each in source.clock_assertions(test) if not _is_a_benchmark(path, test)]
    found += [(Kind.SKIP_WITHOUT_REASON, each) for each in source.mute_skips()] if is_test else []
    for kind, node in sorted(found, key=lambda each: getattr(each[1], "lineno", 0)):
        message = f"{_MESSAGES[kind]}\n{first_line(ast.unparse(node))}"
        yield Finding.of(kind, f"{path}:{getattr(node, 'lineno', 0)}", message)


class _Habits(Source):
    def capability_compares(self) -> Iterator[ast.AST]:
        has_properties = any(last_name(each) == "get_device_properties" for each in self.parents)

        def is_capability(node: ast.AST) -> bool:
            if isinstance(node, ast.Attribute) and node.attr in ("major", "minor"):
                return has_properties and "version" not in ast.unparse(node).lower()
            return isinstance(node, ast.Call) and last_name(node).endswith(("device_capability", "compute_capability"))

        derives, checks = self.derived(is_capability), self.mentions(_VENDOR)
        lines = set()
        for node in self.parents:
            if isinstance(node, ast.Compare) and node.lineno not in lines:
                sides = [node.left, *node.comparators]
                against_none = any(isinstance(each, ast.Constant) and each.value is None for each in sides)
                if sum(map(derives, sides)) == 1 and not against_none and not any(map(checks, self._conditions(node))):
                    lines.add(node.lineno)
                    yield node

    def _conditions(self, node: ast.AST) -> Iterator[ast.AST]:
        """All that has had a say by the time that this is evaluated."""
        for parent, child in self.lineage(node):
            if isinstance(parent, ast.BoolOp):
                yield from parent.values
            elif isinstance(parent, (ast.If, ast.IfExp, ast.While)):
                yield parent.test
            yield from getattr(parent, "decorator_list", ())
            for block in (getattr(parent, part, None) for part in ("body", "orelse")):
                for earlier in block[: block.index(child)] if isinstance(block, list) and child in block else ():
                    if isinstance(earlier, ast.Assert) or (isinstance(earlier, ast.If) and _leaves(earlier.body)):
                        # Leaving on `is_hip() and dtype == float64` lets the vendor through.
                        parts = (
                            earlier.test.values
                            if isinstance(earlier, ast.If)
                            and isinstance(earlier.test, ast.BoolOp)
                            and isinstance(earlier.test.op, ast.And)
                            else ()
                        )
                        yield from [earlier.test] * all(
                            self._asks(each) or _VENDOR.search(code(each)) for each in parts
                        )
                    elif isinstance(earlier, ast.Assign) and dotted(earlier.targets[0]) == "pytestmark":
                        yield earlier.value

    def early_returns(self, test: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[ast.AST]:
        own = {each.arg for each in test.args.args}

        def asks(node: ast.AST) -> bool:
            """A parameter such as `use_cuda_graph` is not about this machine."""
            return self._asks(node) and not all(each.id in own for each in ast.walk(node) if isinstance(each, ast.Name))

        body = [
            each for each in test.body if not _only_talks([each]) and not isinstance(each, (ast.Import, ast.ImportFrom))
        ]
        flags = {
            dotted(each.targets[0])
            for each in body
            if isinstance(each, ast.Assign) and re.search("is_available|device_count|default_backend", code(each))
        }
        for node in body:
            if isinstance(node, ast.If) and (asks(node.test) or not flags.isdisjoint(map(dotted, ast.walk(node.test)))):
                quits = any(
                    each and isinstance(each[-1], ast.Return) and _only_talks(each[:-1])
                    for each in (node.body, node.orelse)
                )
                wraps = (
                    node is body[-1]
                    and _only_talks(node.orelse)
                    and not _leaves(node.body)
                    and all(isinstance(each, ast.Assign) for each in body[:-1])
                )
                if quits or wraps:
                    yield node
            elif isinstance(node, ast.Try) and len(node.body) == 1 and asks(node.body[0]):
                yield from [node] * any(
                    isinstance(each.body[-1], ast.Return) and _only_talks(each.body[:-1]) for each in node.handlers
                )
            if any(isinstance(each, ast.Assert) or last_name(each).startswith("assert") for each in ast.walk(node)):
                return  # something has been tested by now

    def clock_assertions(self, test: ast.AST) -> Iterator[ast.AST]:
        derives = self._clock
        for node in ast.walk(test):
            if isinstance(node, ast.Assert):
                compares = (each for each in ast.walk(node.test) if isinstance(each, ast.Compare))
                if any(
                    isinstance(each.ops[0], _ORDERS) and _is_a_bound([each.left, *each.comparators], derives)
                    for each in compares
                ):
                    yield node
            elif isinstance(node, ast.Call) and last_name(node).startswith(("assertLess", "assertGreater")):
                yield from [node] * _is_a_bound(node.args[:2], derives)

    @functools.cached_property
    def _asks(self) -> Callable[[ast.AST], bool]:
        return self.mentions(_DEVICE)

    @functools.cached_property
    def _clock(self) -> Callable[[ast.AST], bool]:
        def is_clock(node: ast.AST) -> bool:
            name = dotted(node.func) if isinstance(node, ast.Call) else None
            return name is not None and (
                last_name(node) in _CLOCKS or name in ("time", "time.time") or name.endswith("datetime.now")
            )

        def is_elapsed(node: ast.AST) -> bool:
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
                return is_a_time(node.left) and is_a_time(node.right)
            return isinstance(node, ast.Call) and last_name(node) in _TIMERS

        is_a_time = self.derived(is_clock)
        return self.derived(is_elapsed)

    def mute_skips(self) -> Iterator[ast.AST]:
        for node in self.parents:
            name = dotted(node.func) if isinstance(node, ast.Call) else ""
            if isinstance(node, ast.Call) and re.fullmatch(
                r"(pytest\.|unittest\.|.*mark\.|self\.)?(skip(if|If|Unless|Test)?|SkipTest)", name
            ):
                conditional = name.lower().endswith(("if", "unless"))
                # pytest reports a condition that is given as a string.
                said = [*node.args[conditional and not (node.args and text(node.args[0])) :]]
                said += [each.value for each in node.keywords if each.arg in ("reason", "msg", None)]
                if all(text(each) is not None and not str(text(each)).strip() for each in said):
                    yield node
            elif (
                re.fullmatch(r"(.*mark|unittest)\.skip", dotted(node))
                and getattr(self.parents[node], "func", None) is not node
            ):
                yield node


def _leaves(body: Iterable[ast.stmt]) -> bool:
    calls = (last_name(each.value) for each in body if isinstance(each, ast.Expr))
    return any(isinstance(each, (ast.Return, ast.Raise, ast.Continue)) for each in body) or any(
        re.match("skip|exit|xfail", each) for each in calls
    )


def _only_talks(body: Iterable[ast.stmt]) -> bool:
    values = (each.value if isinstance(each, ast.Expr) else each for each in body)
    return all(
        isinstance(each, (ast.Pass, ast.Constant))
        or (isinstance(each, ast.Call) and re.match("(?i)print|warn|_?log", dotted(each.func)))
        for each in values
    )


def _is_a_bound(sides: list[ast.expr], derives: Callable[[ast.AST], bool]) -> bool:
    """That a time is above zero holds everywhere."""
    return any(map(derives, sides)) and not any(isinstance(each, ast.Constant) and not each.value for each in sides)


def _is_a_benchmark(path: str, test: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    words = [path, test.name, *(each.arg for each in test.args.args), *map(last_name, test.decorator_list)]
    return any(re.search(r"(?<![a-z])(bench|perf(ormance)?(?![a-z]))", each) for each in words)
