"""Find the failed lookup, if there is one, that caused an exception, a skip mark or an early return.

A failed lookup is an import of an upstream, or an access to one of its names, that did not succeed. To trace is to
follow the source code back to the failed lookup that was the cause.
"""

from __future__ import annotations

import ast
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...model.events import SKIP_STATUS
from ...model.finding_kinds import Kind
from ...model.findings import Finding
from ...model.plan import Plan
from ...model.results import Outcome
from ...model.text import clip
from ..device.health import describe_error, exception_chain
from ..emulate import device_only
from .call_sites import CallSite, Stack, current_stack, error_stack
from .early_returns import trace_early_return
from .failed_lookups import FailedLookup, lookup_watcher
from .skip_conditions import trace_skip
from .skip_tracer import SkipTracer, find_catcher
from .user_code import Scope, calls_in, read_source, spans_line

_MAX_ERROR_LENGTH = 2_000
# The class names of what `pytest.skip`, unittest's skips and `pytest.xfail` raise.
_SKIP_EXCEPTIONS = {"Skipped", "SkipTest", "XFailed"}
_DOTTED_NAME = re.compile(r"[\w.]+")
# A test that unittest's decorators have skipped has the failed lookup in this attribute.
_UNITTEST_ATTRIBUTE = "_kernelmatrix_miss"
_OUTCOME_PHRASES = {
    Outcome.FAILED: "failed",
    Outcome.SKIPPED: "was skipped",
    Outcome.PASSED: "returned early",
    Outcome.KNOWN_GAP: "was expected to fail",
}


def drift_findings(lookup: FailedLookup | None, test_id: str, outcome: Outcome, plan: Plan) -> list[Finding]:
    """Return a list with the drift finding for a test whose outcome was caused by a failed lookup.

    Return [] if the platform does not use that upstream, or if the lookup failed because the device is emulated.
    """
    if not lookup or outcome not in _OUTCOME_PHRASES or lookup.upstream not in plan.platform.upstreams:
        return []
    if missing_device_reason(lookup, plan):
        return []
    location = _location_in_project(lookup, plan)
    error = clip(lookup.error, _MAX_ERROR_LENGTH)
    message = f"{_OUTCOME_PHRASES[outcome]} because of the upstream {lookup.upstream}{location}: {error}"
    test_without_parameters = test_id.partition("[")[0]
    return [Finding.of(Kind.UPSTREAM_DRIFT, test_without_parameters, message)]


def _location_in_project(lookup: FailedLookup, plan: Plan) -> str:
    """Return " at path:line" for the innermost line of the project on the lookup's stack, or "" if there is none."""
    for site in lookup.stack:
        if "site-packages" in site.file:
            continue
        path = os.path.relpath(site.file, plan.root)
        if not path.startswith(".."):
            return f" at {path}:{site.line}"
    return ""


def missing_device_reason(lookup: FailedLookup, plan: Plan) -> str | None:
    """Return why the test is `unsupported` if the lookup failed because the device is emulated, or else None."""
    platform = plan.platform
    if not platform.target.emulated:
        return None
    if lookup.upstream in platform.upstreams:
        other_packages = set(platform.device_only) - {lookup.upstream}
        return device_only.unsupported_reason(ImportError(lookup.error), other_packages)
    not_installed = ModuleNotFoundError(f"No module named {lookup.upstream!r}")
    return device_only.unsupported_reason(not_installed, platform.device_only)


def lookup_behind_exception(error: BaseException) -> FailedLookup | None:
    """Return the failed lookup that has caused an error or a skip."""
    if not lookup_watcher.upstreams:
        return None
    is_skip = _is_skip(error)
    if is_skip and _is_importorskip_of_other_package(error):
        return None

    # If a handler raises another error by accident, that is the handler's fault. If it skips, it does so on purpose.
    for cause in exception_chain(error, implicit=is_skip):
        if upstream := lookup_watcher.upstream_of_error(cause):
            stack = error_stack(cause)
            return FailedLookup(upstream, describe_error(cause) + _recorded_suggestion(upstream, stack), stack)
    return _first(_trace_causes(error, is_skip=is_skip))


def lookup_behind_mark() -> FailedLookup | None:
    """Return the failed lookup that caused a skip mark, or None. Call this while the mark is being made or added."""
    stack = current_stack(keep_frames=True)
    # Leave out the code that is only importing the module with the mark.
    for depth, site in enumerate(stack):
        if site.function == "<module>":
            stack = stack[: depth + 1]
            break
    return _first(trace_skip(stack, SkipTracer(_recorded_lookups(), follow_calls=True)))


def lookup_behind_early_return(test: object) -> FailedLookup | None:
    """Return the failed lookup that made a test return early, and therefore pass."""
    if not hasattr(test, "__code__"):
        return None
    return _first(trace_early_return(test, _recorded_lookups()))


def watch_unittest(unittest: Any) -> None:
    """Patch unittest's skip decorators to store the failed lookup on the test, because they drop the condition."""
    original_skip = unittest.case.skip

    def skip(reason: Any) -> Any:
        lookup = lookup_behind_mark() if isinstance(reason, str) else None
        if not lookup:
            return original_skip(reason)

        def decorate(test: Any) -> Any:
            skipped_test = original_skip(reason)(test)
            setattr(skipped_test, _UNITTEST_ATTRIBUTE, lookup)
            return skipped_test

        return decorate

    unittest.skip = unittest.case.skip = skip


def lookup_behind_unittest_skip(*tests_or_classes: object) -> FailedLookup | None:
    """Return the failed lookup that made a unittest decorator skip one of these tests or classes, or None."""
    for decorated in tests_or_classes:
        lookup: FailedLookup | None = getattr(decorated, _UNITTEST_ATTRIBUTE, None)
        if lookup:
            return lookup
    return None


def _recorded_lookups() -> list[FailedLookup]:
    return list(lookup_watcher.failed_lookups.values())


def _first(trace: Iterator[FailedLookup]) -> FailedLookup | None:
    """Return the first lookup that a trace finds. Return None if it finds none, or exceeds the recursion limit."""
    if lookup_watcher.upstreams:
        with contextlib.suppress(RecursionError):
            return next(trace, None)
    return None


def _is_skip(error: BaseException) -> bool:
    if isinstance(error, SystemExit) and error.code == SKIP_STATUS:
        return True
    return any(base.__name__ in _SKIP_EXCEPTIONS for base in type(error).__mro__)


def _is_importorskip_of_other_package(skip: BaseException) -> bool:
    message = str(skip)
    if not message.startswith("could not import"):  # how the message of `pytest.importorskip` starts
        return False
    return not any(lookup_watcher.upstream_of_module(name) for name in _DOTTED_NAME.findall(message))


def _recorded_suggestion(upstream: str, stack: Stack) -> str:
    """Return the "did you mean" that was recorded for a failed lookup on the same line, or "" if there is none."""
    for lookup in lookup_watcher.failed_lookups.values():
        if lookup.stack[:1] == stack[:1] and lookup.upstream == upstream and "; did" in lookup.error:
            _, question, suggestion = lookup.error.rpartition("; did you mean")
            return question + suggestion
    return ""


def _trace_causes(error: BaseException, *, is_skip: bool) -> Iterator[FailedLookup]:
    """Trace an exception that is not itself a failed lookup, and the exceptions that led to it."""
    lookups = _recorded_lookups()
    handled = error.__context__
    if isinstance(handled, ImportError) and not lookup_watcher.upstream_of_error(handled):
        # This line has just failed to import a package that is not an upstream. If the same line failed for an
        # upstream earlier, that is not the cause.
        import_line = error_stack(handled)[:1]
        lookups = [lookup for lookup in lookups if lookup.stack[:1] != import_line]

    for cause in exception_chain(error, implicit=is_skip):
        yield from _trace_exception(cause, lookups, is_skip=is_skip and cause is error)


def _trace_exception(error: BaseException, lookups: Sequence[FailedLookup], *, is_skip: bool) -> Iterator[FailedLookup]:
    """Trace why one exception was raised."""
    stack = error_stack(error)
    tracer = SkipTracer(lookups, follow_calls=is_skip)
    if is_skip:
        # A lookup may have failed on the very line that skips, as in `importorskip`.
        yield from (lookup for lookup in lookups if lookup.stack[:1] == stack[:1])
        yield from trace_skip(stack, tracer)

    for site in stack:
        statement = read_source(site.file).statement_at(site.line)
        if statement is None:
            continue
        scope = site.scope()
        if isinstance(error, NameError) or "'NoneType'" in describe_error(error):
            # A handler may have left a name unbound, or set it to None.
            yield from tracer.trace_expressions(_possibly_missing_names(statement, site.line, scope), scope)
        elif site is not stack[0]:  # for any other error, only the innermost line counts
            return
        elif isinstance(statement, ast.Assert):
            yield from tracer.trace_expression(statement.test, scope, truth=False)
        elif isinstance(statement, ast.Raise) or not isinstance(error, Exception):  # as in sys.exit and pytest.fail
            yield from tracer.trace_guards(statement, scope, early_returns=True)
            if isinstance(error, SystemExit) and error.code:
                yield from _trace_exit_status(statement, site, scope, lookups)


def _possibly_missing_names(statement: ast.stmt, line: int, scope: Scope) -> Iterator[ast.AST]:
    """Yield the names and attributes on a line that may be None or unbound."""
    for node in ast.walk(statement):
        if not isinstance(node, (ast.Name, ast.Attribute)) or not spans_line(node, line):
            continue
        if not scope.truth(node) and scope.value(node) is not False:
            yield node


def _trace_exit_status(
    statement: ast.stmt, site: CallSite, scope: Scope, lookups: Sequence[FailedLookup]
) -> Iterator[FailedLookup]:
    """Trace why the function in a statement like `sys.exit(main())` has returned a status that is not zero."""
    for lookup in lookups:
        if site in lookup.stack and _has_handler_that_returns(find_catcher(lookup)):
            yield lookup
    for call in calls_in(statement):
        if early_return_lookup := lookup_behind_early_return(scope.value(call.func)):
            yield early_return_lookup


def _has_handler_that_returns(catcher: ast.AST | None) -> bool:
    return any(isinstance(handler.body[-1], ast.Return) for handler in getattr(catcher, "handlers", ()))
