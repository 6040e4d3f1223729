"""Finding assertions on elapsed time. A time limit that holds on one machine fails on another."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Sequence

from ...model.syntax import dotted_name, last_name
from ..parsed_file import Function, ParsedFile
from ..value_tracker import ValueTracker

# A clock returns a point in time, and a timer returns a duration.
_CLOCKS = {"perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "process_time", "time_ns", "default_timer"}
_TIMERS = {"elapsed_time", "timeit", "do_bench"}

_INEQUALITIES = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_BENCHMARK_WORD = re.compile(r"(?<![a-z])(bench|perf(ormance)?(?![a-z]))")


class WallClockRule:
    """Finds the assertions on elapsed time in the tests of one file."""

    def __init__(self, file: ParsedFile) -> None:
        self._file = file

    def find_assertions(self, test: Function) -> Iterator[ast.Assert | ast.Call]:
        """Yield the `assert` statements, and the unittest assertions, that put a limit on a duration."""
        durations = self._durations
        for node in ast.walk(test):
            if isinstance(node, ast.Assert):
                if any(_limits_a_duration(sides, durations) for sides in _inequalities(node.test)):
                    yield node
            elif isinstance(node, ast.Call):
                is_inequality = last_name(node).startswith(("assertLess", "assertGreater"))
                if is_inequality and _limits_a_duration(node.args[:2], durations):
                    yield node

    @functools.cached_property
    def _durations(self) -> ValueTracker:
        """Tracks the results of timers, and the differences between two readings of a clock."""
        clock_readings = ValueTracker(self._file, _reads_a_clock)

        def is_duration(node: ast.AST) -> bool:
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
                return clock_readings.is_derived(node.left) and clock_readings.is_derived(node.right)
            return isinstance(node, ast.Call) and last_name(node) in _TIMERS

        return ValueTracker(self._file, is_duration)


def is_benchmark(path: str, test: Function) -> bool:
    """Return whether a test's path, name, parameters or decorators say that it is a benchmark."""
    names = [path, test.name]
    names += [parameter.arg for parameter in test.args.args]
    names += [last_name(decorator) for decorator in test.decorator_list]
    return any(_BENCHMARK_WORD.search(name) for name in names)


def _reads_a_clock(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    function = dotted_name(node.func)
    return last_name(node) in _CLOCKS or function in ("time", "time.time") or function.endswith("datetime.now")


def _inequalities(expression: ast.expr) -> Iterator[list[ast.expr]]:
    """Yield the sides of each comparison such as `a < b` in an expression."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], _INEQUALITIES):
            yield [node.left, *node.comparators]


def _limits_a_duration(sides: Sequence[ast.expr], durations: ValueTracker) -> bool:
    """Return whether a duration is compared with something other than zero. `elapsed > 0` is true on every machine."""
    has_duration = any(durations.is_derived(side) for side in sides)
    has_zero = any(isinstance(side, ast.Constant) and not side.value for side in sides)
    return has_duration and not has_zero
