"""The miss, if any, that is behind an exception, a skip mark, or a test that gave up quietly."""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...model.events import SKIP_STATUS
from ...model.finding_kinds import Kind
from ...model.findings import Finding
from ...model.plan import Plan
from ...model.results import Outcome
from ...model.text import clip
from ..device.health import causes, describe
from ..emulate import device_only
from .failed_lookups import Miss, Site, outwards, sites, watch
from .skip_tracer import Trail, catcher, scope_of
from .user_code import Scope, holds, read

_UNITTEST_MISS = "_kernelmatrix_miss"
_SKIPS = {"Skipped", "SkipTest", "XFailed"}
_WHAT = {
    Outcome.FAILED: "failed",
    Outcome.SKIPPED: "was skipped",
    Outcome.PASSED: "returned early",
    Outcome.KNOWN_GAP: "was expected to fail",
}


def findings(miss: Miss | None, test_id: str, outcome: Outcome, plan: Plan) -> list[Finding]:
    """None if the upstream is not in force, or if what it wants is the device that is being emulated."""
    if (
        not miss
        or outcome not in _WHAT
        or miss.upstream not in plan.platform.upstreams
        or for_want_of_a_device(miss, plan)
    ):
        return []
    paths = (
        (os.path.relpath(site.file, plan.root), site.line) for site in miss.stack if "site-packages" not in site.file
    )
    where = next((f" at {path}:{line}" for path, line in paths if not path.startswith("..")), "")
    message = f"{_WHAT[outcome]} because of the upstream {miss.upstream}{where}: {clip(miss.error, 2_000)}"
    return [Finding.of(Kind.UPSTREAM_DRIFT, test_id.partition("[")[0], message)]


def for_want_of_a_device(miss: Miss, plan: Plan) -> str | None:
    """Why a test that this has stopped is `unsupported`, if it is."""
    if not plan.platform.target.emulated:
        return None
    if miss.upstream in plan.platform.upstreams:
        return device_only.lacks(ImportError(miss.error), set(plan.platform.device_only) - {miss.upstream})
    return device_only.lacks(ModuleNotFoundError(f"No module named {miss.upstream!r}"), plan.platform.device_only)


def of_exception(error: BaseException) -> Miss | None:
    if not watch.upstreams:
        return None
    code = error.code if isinstance(error, SystemExit) else None
    is_skip = code == SKIP_STATUS or any(each.__name__ in _SKIPS for each in type(error).__mro__)
    if (
        is_skip
        and str(error).startswith("could not import")
        and not any(map(watch.upstream_of, re.findall(r"[\w.]+", str(error))))
    ):
        return None  # importorskip, of another package
    # What a handler raises by accident is its own.
    for cause in causes(error, implicit=is_skip):
        if upstream := watch.raised(cause):
            stack = _stack(cause)
            noted = (
                miss for miss in watch.misses.values() if miss.stack[:1] == stack[:1] and miss.upstream == upstream
            )
            hint = next((miss.error.rpartition("; did you mean")[1:] for miss in noted if "; did" in miss.error), ())
            return Miss(upstream, describe(cause) + "".join(hint), stack)

    def search(misses: Sequence[Miss]) -> Iterator[Miss]:
        # The line that has just failed to import another package may have served the upstream before.
        live = error.__context__
        other = _stack(live)[:1] if isinstance(live, ImportError) and not watch.raised(live) else ()
        for cause in causes(error, implicit=is_skip):
            own = [miss for miss in misses if miss.stack[:1] != other]
            yield from _behind(cause, _stack(cause), own, is_skip=is_skip and cause is error)

    return _first(search)


def of_mark() -> Miss | None:
    """For the skip mark that the caller's caller is making, or putting on a test."""
    stack = list(sites(outwards(sys._getframe())))
    innermost = next((index for index, site in enumerate(stack) if site.function == "<module>"), len(stack))
    return _first(lambda misses: _conditions(stack[: innermost + 1], Trail(misses, into_calls=True)))


def watch_unittest(unittest: Any) -> None:
    """Its decorators keep nothing of their condition."""
    skip = unittest.case.skip

    def skip_because(reason: Any) -> Any:
        miss = of_mark() if isinstance(reason, str) else None

        def decorate(test: Any) -> Any:
            setattr(skipped := skip(reason)(test), _UNITTEST_MISS, miss)
            return skipped

        return decorate if miss else skip(reason)

    unittest.skip = unittest.case.skip = skip_because


def of_unittest(*decorated: object) -> Miss | None:
    return next(filter(None, (getattr(each, _UNITTEST_MISS, None) for each in decorated)), None)


def of_early_return(test: object) -> Miss | None:
    """A test that gives up, and so passes."""

    def search(misses: Sequence[Miss]) -> Iterator[Miss]:
        function = inspect.unwrap(getattr(test, "__func__", test))  # type: ignore[arg-type]
        scope = Scope(read(function.__code__.co_filename), function.__globals__)
        trail = Trail(misses, into_calls=True)
        body = getattr(scope.source.statement(function.__code__.co_firstlineno), "body", [])
        for node, following in itertools.zip_longest(body, body[1:]):
            if (
                isinstance(node, ast.If)
                and following is None
                and len(body) == 1
                and _gives_up([*node.orelse, ast.Return()])
            ):
                yield from trail.expression(node.test, scope, truth=False) if scope.truth(node.test) is False else ()
            elif following is None or re.match(r"raise |assert (False|0)|[\w.]*fail\(", ast.unparse(following)):
                continue  # it is a test that the name is gone
            elif isinstance(node, ast.If) and _gives_up(node.body):
                yield from trail.expression(node.test, scope, truth=True)
            elif isinstance(node, ast.Try) and any(_gives_up(each.body) for each in node.handlers):
                yield from trail.caught_by(node, scope)

    return _first(search) if hasattr(test, "__code__") else None


def _gives_up(body: Sequence[ast.stmt]) -> bool:
    """It may say so first. If it does anything else, that is a test of the fallback."""
    calls = [ast.unparse(each.func) for node in body for each in ast.walk(node) if isinstance(each, ast.Call)]
    talks = all(each.startswith(("print", "warn", "log")) for each in calls)
    return isinstance(body[-1], ast.Return) and talks and not any(isinstance(each, ast.Assert) for each in body)


def _first(search: Callable[[Sequence[Miss]], Iterator[Miss]]) -> Miss | None:
    with contextlib.suppress(RecursionError):
        return next(search(list(watch.misses.values())), None) if watch.upstreams else None
    return None


def _stack(error: BaseException) -> tuple[Site, ...]:
    return tuple(sites(reversed(list(traceback.walk_tb(error.__traceback__)))))


def _statements(stack: Sequence[Site]) -> Iterator[tuple[ast.stmt, Scope, Site]]:
    for site in stack:
        if statement := read(site.file).statement(site.line):
            yield statement, scope_of(site), site


def _conditions(stack: Sequence[Site], trail: Trail) -> Iterator[Miss]:
    for statement, scope, site in _statements(stack):
        yield from trail.guards(statement, scope, early_exits=True)
        parts = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr))
        for call in (each for part in parts for each in ast.walk(part) if isinstance(each, ast.Call)):
            name = getattr(call.func, "attr", getattr(call.func, "id", "")).lower()
            if name == "skip" and isinstance(choice := scope.source.parents[call], ast.IfExp):
                yield from trail.expression(choice.test, scope, truth=call is choice.body)
            if not holds(call, site.line) or name in ("parametrize", "param", "skip"):
                continue
            if name in ("skipif", "xfail", "skipunless"):
                conditions = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "condition")]
                for condition in conditions:
                    with contextlib.suppress(SyntaxError):  # pytest takes a condition as a string too
                        written = getattr(condition, "value", None)
                        meant = ast.parse(written, mode="eval").body if isinstance(written, str) else condition
                        yield from trail.expression(meant, scope, truth=name != "skipunless")
            elif site is not stack[0]:  # a helper that is handed the flag
                yield from trail.each(call.args, scope)


def _behind(error: BaseException, stack: Sequence[Site], misses: Sequence[Miss], *, is_skip: bool) -> Iterator[Miss]:
    trail = Trail(misses, into_calls=is_skip)
    if is_skip:
        yield from (miss for miss in misses if miss.stack[:1] == tuple(stack[:1]))  # as in importorskip
        yield from _conditions(stack, trail)
    for statement, scope, site in _statements(stack):
        if isinstance(error, NameError) or "'NoneType'" in describe(error):  # what a handler left in the name's place
            names = (each for each in ast.walk(statement) if isinstance(each, (ast.Name, ast.Attribute)))
            yield from trail.each(
                (
                    each
                    for each in names
                    if holds(each, site.line) and not scope.truth(each) and scope.value(each) is not False
                ),
                scope,
            )
        elif site is not stack[0]:
            return
        elif isinstance(statement, ast.Assert):
            yield from trail.expression(statement.test, scope, truth=False)
        elif isinstance(statement, ast.Raise) or not isinstance(error, Exception):  # as in sys.exit and pytest.fail
            yield from trail.guards(statement, scope, early_exits=True)
            if isinstance(error, SystemExit) and error.code:  # as in sys.exit(main())
                yield from (miss for miss in misses if site in miss.stack and _returns(catcher(miss)))
                called = (scope.value(each.func) for each in ast.walk(statement) if isinstance(each, ast.Call))
                yield from filter(None, map(of_early_return, called))


def _returns(node: ast.AST | None) -> bool:
    return any(isinstance(handler.body[-1], ast.Return) for handler in getattr(node, "handlers", ()))
