"""For `run --record`: give each test the inputs of its wider fixtures, which may have been set up for another test."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator

import pytest

from ...model import inputs
from .. import private
from ..tracing.input_log import input_log


class FixtureInputs:
    """The pytest plugin that keeps what each wider fixture has used."""

    def __init__(self) -> None:
        self._inputs_by_fixture: dict[str, set[str]] = defaultdict(set)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if not private.is_direct_parameter(fixturedef):
            input_log.add_shared(inputs.FIXTURE + fixturedef.argname)
        if fixturedef.scope == "function":
            return (yield)
        with input_log.also_adding_to(self._inputs_by_fixture[fixturedef.argname]):
            unrelated = set(request.fixturenames)
            if "getfixturevalue" in getattr(getattr(fixturedef.func, "__code__", None), "co_names", ()):
                unrelated.clear()
            try:
                return (yield)
            finally:  # it may have asked for more with `getfixturevalue`
                self._add_fixtures(set(request.fixturenames) - unrelated)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function):
            self._add_fixtures(private.used_fixtures(item))
        else:
            input_log.add(f"{inputs.UNTRACED}is not a Python function")

    def _add_fixtures(self, names: set[str]) -> None:
        for name in names.intersection(self._inputs_by_fixture):
            input_log.add_all(self._inputs_by_fixture[name])
