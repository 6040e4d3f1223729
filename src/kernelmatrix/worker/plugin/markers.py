"""Apply our markers to the tests on one platform. They work the same in a run and under plain pytest.

A "need" is what a test asks for with `requires`. A "gap" is a failure that is declared as expected, by `known_gap` or
in the configuration.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ...model.declared import Gap, Tolerance
from ...model.needs import DeviceRequest, Need
from ...model.ops import Op
from ...model.plan import PlatformPlan
from ...model.results import Outcome
from ..device.health import describe_error
from ..emulate.emulation_state import NEVER_TIMED
from .marker_parser import MarkerError, MarkerParser

# The real outcome of a test that pytest sees as skipped. pytest has no word for `unsupported` or `compiled`.
SKIP_OUTCOME = pytest.StashKey[Outcome]()
MARKERS = pytest.StashKey["Markers"]()
_MARKS = pytest.StashKey["Marks"]()

_MARKER_HELP = (
    "requires(*names, devices=1, exclusive=False): unsupported without these features, backends or hardware.",
    "known_gap(*platforms, reason, error='', outcome='failed', strict=True): expected to fail there.",
    "tolerance(*platforms, reason, dtypes=(), **bounds): other bounds for the `tolerance` fixture there.",
    "op(name): a case for each of the operator's implementations, as the parameter `impl`.",
)
_TIMING_FIXTURES = {"bench", "benchmark"}
_ONE_YEAR = 365 * 24 * 3600


@dataclass(frozen=True)
class Marks:
    """What one test's markers, and the configuration, mean for it on this platform."""

    need: Need = Need()
    why_unsupported: str | None = None
    gaps: tuple[Gap, ...] = ()
    tolerances: tuple[Tolerance, ...] = ()  # the one that wins comes last
    is_benchmark: bool = False
    error: str = ""  # what is wrong with a marker


class Markers:
    """The pytest plugin for the markers `requires`, `known_gap`, `tolerance` and `op`."""

    def __init__(self, platform: PlatformPlan) -> None:
        self.platform = platform
        self._parser = MarkerParser(platform)

    def marks_for(self, item: pytest.Item) -> Marks:
        """Return a test's marks. Its markers are read only once."""
        if _MARKS not in item.stash:
            try:
                item.stash[_MARKS] = self._read_marks(item)
            except MarkerError as error:
                item.stash[_MARKS] = Marks(error=str(error))
        return item.stash[_MARKS]

    def unmet_need_of_file(self, path: Path) -> str | None:
        """Return why this platform does not meet the `requires` markers in a file's `pytestmark`.

        This reads the source, so it works for a file that cannot be imported. Return None if the platform meets
        them, or if they cannot be read.
        """
        try:
            need = _join_needs(self._parser.needs_in_source(path))
        except (MarkerError, OSError, SyntaxError, TypeError, ValueError):
            return None
        return self._first_unmet([need])

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[MARKERS] = self
        for line in _MARKER_HELP:
            config.addinivalue_line("markers", line)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Give a test with the `op` marker a case for each implementation, the baseline first.

        Every platform gets every case, so that a case which cannot run there is shown as `unsupported`.
        """
        with contextlib.suppress(MarkerError):  # the test's setup reports this error later
            op = next(self._parser.ops(metafunc.definition), None)
            if op and "impl" in metafunc.fixturenames:
                baseline_first = sorted(op.impls, key=lambda name: (name != op.baseline, name))
                metafunc.parametrize("impl", baseline_first)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        marks = self.marks_for(item)
        if marks.error:
            pytest.fail(marks.error, pytrace=False)
        if marks.why_unsupported:
            skip_as_unsupported(item, marks.why_unsupported)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Turn a failure that a known gap explains into an xfail, so that pytest and its plugins do not count it."""
        report = yield
        if report.failed and call.excinfo:
            for gap in self.marks_for(item).gaps:
                if gap.explains(Outcome.FAILED, describe_error(call.excinfo.value)):
                    report.outcome = "skipped"
                    report.wasxfail = gap.reason
                    break
        return report

    def _read_marks(self, item: pytest.Item) -> Marks:
        needs = list(self._parser.needs(item))
        timing_fixtures = _TIMING_FIXTURES.intersection(getattr(item, "fixturenames", ()))
        is_benchmark = bool(timing_fixtures)
        why_not_timed = None
        if is_benchmark and not self.platform.target.emulated:
            needs.append(Need(device_request=DeviceRequest(serial=True)))
        elif "benchmark" in timing_fixtures:  # pytest-benchmark's fixture. Our `bench` still runs, to compile.
            why_not_timed = NEVER_TIMED

        callspec = getattr(item, "callspec", None)
        impl: Any = getattr(callspec, "params", {}).get("impl")
        for op in self._parser.ops(item):
            if impl not in op.impls:
                raise MarkerError("@pytest.mark.op: the test should take `impl`, and leave its values to the marker")
            why_not_timed = why_not_timed or self._why_impl_is_not_timed(op, impl, is_benchmark)
            if not why_not_timed:
                needs.append(Need(names=(op.impls[impl],)))

        tolerances = self._tolerances_for(item)
        return Marks(
            need=_join_needs(needs),
            why_unsupported=self._first_unmet(needs) or why_not_timed,
            gaps=self._gaps_for(item),
            tolerances=tolerances,
            is_benchmark=is_benchmark,
        )

    def _why_impl_is_not_timed(self, op: Op, impl: str, is_benchmark: bool) -> str | None:
        target = self.platform.target
        if reason := op.why_not_timed(impl, [target]):
            return reason
        if is_benchmark and target.emulated and op.impls[impl] not in target.interpreted:
            return NEVER_TIMED  # emulation times nothing, and this implementation has no kernel to compile
        return None

    def _gaps_for(self, item: pytest.Item) -> tuple[Gap, ...]:
        """Return the gaps that apply here: those of the markers, and then those of the configuration."""
        platform = self.platform
        marked = [gap for gap in self._parser.gaps(item) if gap.applies_to(platform.name, platform.target)]
        return tuple(marked + platform.gaps_for(item.nodeid))

    def _tolerances_for(self, item: pytest.Item) -> tuple[Tolerance, ...]:
        """Return the tolerances that apply here: those of the configuration, and then the markers, closest last."""
        platform = self.platform
        tolerances = [tolerance for tolerance in platform.tolerances if tolerance.covers(item.nodeid)]
        for tolerance in reversed(list(self._parser.tolerances(item))):
            if tolerance.applies_to(platform.name, platform.target):
                tolerances.append(tolerance)
        return tuple(tolerances)

    def _first_unmet(self, needs: Iterable[Need]) -> str | None:
        """Return why this platform does not meet one of these needs, or None if it meets them all."""
        platform = self.platform
        for need in needs:
            if reason := need.why_unmet(platform.target, platform.devices, platform.vocabulary, _is_installed):
                return reason
        return None


def skip_as_unsupported(item: pytest.Item, reason: str) -> None:
    """End the test with the outcome `unsupported`."""
    item.stash[SKIP_OUTCOME] = Outcome.UNSUPPORTED
    pytest.skip(reason)


def marked_timeout(item: pytest.Item) -> float:
    """Return the seconds in a test's pytest-timeout marker, or 0 if it has none.

    A test that the marker allows more time must not be cut short by the suite's deadline.
    """
    mark = item.get_closest_marker("timeout")
    if mark is None:
        return 0.0
    seconds = mark.args[0] if mark.args else mark.kwargs.get("timeout")
    if not isinstance(seconds, (int, float)):
        return 0.0
    return float(seconds or _ONE_YEAR)  # for pytest-timeout, 0 means no limit


def _join_needs(needs: Iterable[Need]) -> Need:
    names: tuple[str, ...] = ()
    device_request = DeviceRequest()
    for need in needs:
        names += need.names
        device_request = device_request.combined_with(need.device_request)
    return Need(names, device_request)


@functools.cache
def _is_installed(module: str) -> bool:
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # it is in sys.modules, with no spec
        return True
    return spec is not None and spec.origin is not None
