"""Check the arguments of our markers, and turn them into needs, operators, gaps and tolerances.

A "need" is what a test asks for with `requires`. A "gap" is a failure that `known_gap` says to expect.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

from ...model.declared import GAP_OUTCOMES, Gap, Tolerance, dtype_name
from ...model.needs import DeviceRequest, Need
from ...model.ops import Op
from ...model.plan import PlatformPlan
from ...model.targets import spelling_key
from ...model.text import unknown_name

T = TypeVar("T")


class MarkerError(Exception):
    """A marker has wrong arguments. The test that it is on fails with this message."""


class MarkerParser:
    """Reads our markers from a test, the closest one first: the function's, then the class's, then the module's."""

    def __init__(self, platform: PlatformPlan) -> None:
        self._platform = platform

    def needs(self, item: pytest.Item) -> Iterator[Need]:
        return _parse_markers(item, "requires", self._parse_requires)

    def ops(self, item: pytest.Item) -> Iterator[Op]:
        return _parse_markers(item, "op", self._parse_op)

    def gaps(self, item: pytest.Item) -> Iterator[Gap]:
        return _parse_markers(item, "known_gap", self._parse_known_gap)

    def tolerances(self, item: pytest.Item) -> Iterator[Tolerance]:
        return _parse_markers(item, "tolerance", self._parse_tolerance)

    def needs_in_source(self, path: Path) -> Iterator[Need]:
        """Yield the `requires` markers of a file's `pytestmark`, without importing it. Arguments must be literals."""
        for call in _calls_in_pytestmark(path):
            if ast.unparse(call.func).endswith("mark.requires"):
                kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
                args = [ast.literal_eval(argument) for argument in call.args]
                yield self._parse_requires(*args, **kwargs)

    # The signatures of the methods below are those of the markers.

    def _parse_requires(self, *names: str, devices: int = 1, exclusive: bool = False) -> Need:
        if type(devices) is not int or devices < 1:
            raise TypeError(f"devices should be a whole number from 1, not {devices!r}")
        names = _resolve_names("requires", names, self._platform.vocabulary.needs)
        return Need(names, DeviceRequest(devices, bool(exclusive)))

    def _parse_op(self, name: str) -> Op:
        ops = {op.name: op for op in self._platform.ops}
        if name not in ops:
            raise MarkerError(f"@pytest.mark.op: {unknown_name('operator', str(name), ops)}")
        return ops[name]

    def _parse_known_gap(
        self,
        *places: str,
        reason: str,
        platforms: Iterable[str] = (),
        error: str | type[BaseException] = "",
        outcome: Iterable[str] = "failed",
        strict: bool = True,
    ) -> Gap:
        if isinstance(error, type):
            error = rf"^{error.__name__}\b"
        return Gap(
            tests=(),
            platforms=_resolve_names("known_gap", [places, platforms], self._platform.vocabulary.places),
            reason=_check_reason(reason),
            error=re.compile(error).pattern,
            outcomes=_resolve_names("known_gap", [outcome], GAP_OUTCOMES),
            strict=bool(strict),
        )

    def _parse_tolerance(
        self, *places: str, reason: str, platforms: Iterable[str] = (), dtypes: Iterable[object] = (), **bounds: float
    ) -> Tolerance:
        if not bounds or not all(isinstance(value, (int, float)) for value in bounds.values()):
            raise TypeError("give one or more bounds as numbers, such as atol=1e-2")
        return Tolerance(
            tests=(),
            platforms=_resolve_names("tolerance", [places, platforms], self._platform.vocabulary.places),
            reason=_check_reason(reason),
            dtypes=tuple(dtype_name(dtype) for dtype in _as_tuple(dtypes)),
            values=bounds,
        )


def _parse_markers(item: pytest.Item, name: str, parse: Callable[..., T]) -> Iterator[T]:
    """Call `parse` with the arguments of each marker of this name, and yield the results."""
    for mark in item.iter_markers(name):
        try:
            yield parse(*mark.args, **mark.kwargs)
        except (TypeError, re.error) as error:
            message = str(error).rpartition("() ")[2]  # without the name of our method
            raise MarkerError(f"@pytest.mark.{name}: {message}") from None


def _resolve_names(marker: str, arguments: Iterable[Any], known_names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names in `arguments`, spelled as in `known_names`. An argument is one name or a list of names."""
    spellings = _names_by_spelling_key(known_names)
    names = []
    for argument in arguments:
        for word in _as_tuple(argument):
            if word in known_names:
                names.append(word)
            elif name := spellings.get(spelling_key(str(word))):
                names.append(name)
            else:
                raise MarkerError(f"@pytest.mark.{marker}: {unknown_name('name', str(word), known_names)}")
    return tuple(names)


@functools.cache
def _names_by_spelling_key(names: tuple[str, ...]) -> dict[str, str]:
    return {spelling_key(name): name for name in names}


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, (list, tuple, set, frozenset)):
        return tuple(value)
    return (value,)


def _check_reason(reason: object) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise TypeError("reason should say why")
    return reason


def _calls_in_pytestmark(path: Path) -> Iterator[ast.Call]:
    """Yield each call in a file's top-level assignments to `pytestmark`."""
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "pytestmark":
            for node in ast.walk(statement.value):
                if isinstance(node, ast.Call):
                    yield node
