"""The markers that tests can use. They work the same in a run and under plain pytest."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import re
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ...model.declared import GAP_OUTCOMES, Gap, Tolerance, dtype_name
from ...model.needs import DeviceRequest, Need
from ...model.ops import Op
from ...model.plan import PlatformPlan
from ...model.results import Outcome
from ...model.targets import spelling_key
from ...model.text import unknown
from ..device.health import describe
from ..emulate.emulation_state import NEVER_TIMED

INSTEAD_OF_SKIPPED = pytest.StashKey[Outcome]()  # pytest has no word for `unsupported` or `compiled`
MARKERS = pytest.StashKey["Markers"]()

_HELP = (
    "requires(*names, devices=1, exclusive=False): unsupported without these features, backends or hardware.",
    "known_gap(*platforms, reason, error='', outcome='failed', strict=True): expected to fail there.",
    "tolerance(*platforms, reason, dtypes=(), **bounds): other bounds for the `tolerance` fixture there.",
    "op(name): a case for each of the operator's implementations, as the parameter `impl`.",
)
_TIMING_FIXTURES = {"bench", "benchmark"}
_NO_LIMIT = 365 * 24 * 3600  # what pytest-timeout means by 0


class BadMarker(Exception):
    pass


@dataclass(frozen=True)
class Marks:
    """What one test declares, as it bears on this platform."""

    need: Need = Need()
    unmet: str | None = None
    gaps: tuple[Gap, ...] = ()
    tolerances: tuple[Tolerance, ...] = ()  # the one that wins comes last
    timed: bool = False
    error: str = ""


_MARKS = pytest.StashKey[Marks]()


@functools.cache
def _installed(module: str) -> bool:
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # in sys.modules, with no spec
        return True
    return spec is not None and spec.origin is not None


def _listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (list, tuple, set, frozenset)) else (value,)


def _checked(marker: str, words: Iterable[Any], known: tuple[str, ...]) -> tuple[str, ...]:
    spellings = _spellings(known)
    names = []
    for word in (word for each in words for word in _listed(each)):
        name = word if word in known else spellings.get(spelling_key(str(word)))
        if name is None:
            raise BadMarker(f"@pytest.mark.{marker}: {unknown('name', str(word), known)}")
        names.append(name)
    return tuple(names)


@functools.cache
def _spellings(known: tuple[str, ...]) -> dict[str, str]:
    return {spelling_key(name): name for name in known}


class Markers:
    def __init__(self, platform: PlatformPlan) -> None:
        self.platform = platform

    def of(self, item: pytest.Item) -> Marks:
        if _MARKS not in item.stash:
            try:
                item.stash[_MARKS] = self._read(item)
            except BadMarker as error:
                item.stash[_MARKS] = Marks(error=str(error))
        return item.stash[_MARKS]

    def unmet_by_file(self, path: Path) -> str | None:
        """What a file that cannot be imported lacks, going by a literal `pytestmark` in its source."""
        try:
            need = self._join(self._requires(*args, **kwargs) for args, kwargs in _literal_requires(path))
        except (BadMarker, OSError, SyntaxError, TypeError, ValueError):
            return None
        return self._unmet(need)

    def _read(self, item: pytest.Item) -> Marks:
        platform = self.platform
        needs = list(self._each(item, "requires", self._requires))
        timing = _TIMING_FIXTURES.intersection(getattr(item, "fixturenames", ()))
        if timing and not platform.target.emulated:
            needs.append(Need(seat=DeviceRequest(serial=True)))
        untimed = NEVER_TIMED if "benchmark" in timing and platform.target.emulated else None
        impl = getattr(getattr(item, "callspec", None), "params", {}).get("impl")
        for op in self._each(item, "op", self._op):
            if impl not in op.impls:
                raise BadMarker("@pytest.mark.op: the test should take `impl`, and leave its values to the marker")
            untimed = untimed or op.why_not(impl, [platform.target])
            if timing and platform.target.emulated and op.impls[impl] not in platform.target.interpreted:
                untimed = untimed or NEVER_TIMED  # and it has no kernel to compile
            needs += [] if untimed else [Need((op.impls[impl],))]
        gaps = self._each(item, "known_gap", self._known_gap)
        tolerances = reversed(list(self._each(item, "tolerance", self._tolerance)))
        return Marks(
            need=self._join(needs),
            unmet=next(filter(None, map(self._unmet, needs)), untimed),
            timed=bool(timing),
            gaps=(
                *(gap for gap in gaps if gap.holds_on(platform.name, platform.target)),
                *platform.gaps_for(item.nodeid),
            ),
            tolerances=(
                *(each for each in platform.tolerances if each.covers(item.nodeid)),
                *(each for each in tolerances if each.holds_on(platform.name, platform.target)),
            ),
        )

    def _each(self, item: pytest.Item, name: str, read: Callable[..., Any]) -> Generator[Any]:
        for mark in item.iter_markers(name):
            try:
                yield read(*mark.args, **mark.kwargs)
            except (TypeError, re.error) as error:
                complaint = str(error).rpartition("() ")[2]  # without the name of our own method
                raise BadMarker(f"@pytest.mark.{name}: {complaint}") from None

    def _unmet(self, need: Need) -> str | None:
        return need.unmet(self.platform.target, self.platform.devices, self.platform.vocabulary, _installed)

    @staticmethod
    def _join(needs: Iterable[Need]) -> Need:
        names: tuple[str, ...] = ()
        seat = DeviceRequest()
        for need in needs:
            names, seat = names + need.names, seat.joined(need.seat)
        return Need(names, seat)

    def _requires(self, *names: str, devices: int = 1, exclusive: bool = False) -> Need:
        if type(devices) is not int or devices < 1:
            raise TypeError(f"devices should be a whole number from 1, not {devices!r}")
        return Need(
            _checked("requires", names, self.platform.vocabulary.needs), DeviceRequest(devices, bool(exclusive))
        )

    def _op(self, name: str) -> Op:
        ops = {op.name: op for op in self.platform.ops}
        if name not in ops:
            raise BadMarker(f"@pytest.mark.op: {unknown('operator', str(name), ops)}")
        return ops[name]

    def _known_gap(
        self,
        *places: str,
        reason: str,
        platforms: Iterable[str] = (),
        error: str | type[BaseException] = "",
        outcome: Iterable[str] = "failed",
        strict: bool = True,
    ) -> Gap:
        pattern = rf"^{error.__name__}\b" if isinstance(error, type) else error
        return Gap(
            tests=(),
            platforms=_checked("known_gap", (places, platforms), self.platform.vocabulary.places),
            reason=_reason(reason),
            error=re.compile(pattern).pattern,
            outcomes=_checked("known_gap", [outcome], GAP_OUTCOMES),
            strict=bool(strict),
        )

    def _tolerance(
        self, *places: str, reason: str, platforms: Iterable[str] = (), dtypes: Iterable[object] = (), **bounds: float
    ) -> Tolerance:
        if not bounds or not all(isinstance(value, (int, float)) for value in bounds.values()):
            raise TypeError("give one or more bounds as numbers, such as atol=1e-2")
        return Tolerance(
            tests=(),
            platforms=_checked("tolerance", (places, platforms), self.platform.vocabulary.places),
            reason=_reason(reason),
            dtypes=tuple(map(dtype_name, _listed(dtypes))),
            values=bounds,
        )

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[MARKERS] = self
        for line in _HELP:
            config.addinivalue_line("markers", line)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Every platform has every case, so that one which is left out is seen as `unsupported`."""
        with contextlib.suppress(BadMarker):  # the test then fails with it
            op = next(self._each(metafunc.definition, "op", self._op), None)
            if op and "impl" in metafunc.fixturenames:
                metafunc.parametrize("impl", sorted(op.impls, key=lambda name: (name != op.baseline, name)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        marks = self.of(item)
        if marks.error:
            pytest.fail(marks.error, pytrace=False)
        if marks.unmet:
            mark_unsupported(item, marks.unmet)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Excuse a failure here, so that pytest and its plugins do not count it either."""
        report = yield
        if report.failed and call.excinfo:
            for gap in self.of(item).gaps:
                if gap.explains(Outcome.FAILED, describe(call.excinfo.value)):
                    report.outcome, report.wasxfail = "skipped", gap.reason
                    break
        return report


def mark_unsupported(item: pytest.Item, reason: str) -> None:
    item.stash[INSTEAD_OF_SKIPPED] = Outcome.UNSUPPORTED
    pytest.skip(reason)


def own_timeout(item: pytest.Item) -> float:
    """A test that pytest-timeout allows longer is not cut short by the suite's deadline."""
    mark = item.get_closest_marker("timeout")
    seconds = mark and (mark.args[0] if mark.args else mark.kwargs.get("timeout"))
    return float(seconds or _NO_LIMIT) if isinstance(seconds, (int, float)) else 0.0


def _reason(reason: object) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise TypeError("reason should say why")
    return reason


def _literal_requires(path: Path) -> Generator[tuple[list[Any], dict[str, Any]]]:
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "pytestmark":
            for call in ast.walk(statement.value):
                if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("mark.requires"):
                    keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
                    yield [ast.literal_eval(each) for each in call.args], keywords
