"""Sort the tests that emulation could not judge by their cause, and say what the user can do about each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..model.results import Outcome, TestResult
from ..model.text import first_line

_ON_THE_DEVICE = "only the device can run these"


class Cause(NamedTuple):
    """Why some tests have no verdict, and what to do."""

    title: str
    advice: str


# By words that worker/emulate puts in a test's reason. The first that matches counts.
_CAUSES = {
    r"over its emulation budget": Cause("too much work", "raise the suite's `emulation-budget`, or add smaller cases"),
    r"the test's timeout drew near": Cause("too slow for the timeout", "raise the suite's `timeout`"),
    r"too much to emulate|not enough memory to run": Cause(
        "too much memory", "raise the suite's `emulation-memory`, or add smaller cases"
    ),
    r"did not launch its kernel again": Cause(
        "a launch that tests share", "launch in the test, not in a wider fixture"
    ),
    r"cannot run Gluon": Cause("Gluon kernels", f"they compile, and {_ON_THE_DEVICE}"),
    r"the native engine (cannot run|fails on)": Cause("an operation that the engine lacks", "try `--interpret`"),
    r"Triton's interpreter (cannot run|fails on)": Cause(
        "an operation that the interpreter lacks", "the native engine knows more; it needs a C compiler"
    ),
    r"Pallas's interpreter": Cause("an operation that Pallas's interpreter lacks", "a newer JAX may have it"),
    r"torch cannot run \S+ on the CPU": Cause("an operator that torch has only for GPUs", _ON_THE_DEVICE),
    r"^needs .*, which emulation lacks": Cause(
        "a package, program or library of the device",
        "if it works with no device, add it to the `install` of the platform that `emulate` names",
    ),
    r"which emulation (cannot give|never does)|emulation has one|waits for a write|runs Pallas on a GPU": Cause(
        "something that only a device has", _ON_THE_DEVICE
    ),
}


def cause_of(test: TestResult) -> Cause | None:
    """Return the limit of emulation that a test has reached. A test that the target itself cannot run has none."""
    if test.outcome in (Outcome.COMPILED, Outcome.UNSUPPORTED):
        for pattern, cause in _CAUSES.items():
            if re.search(pattern, first_line(test.reason)):
                return cause
    return None


def group_by_cause(tests: Iterable[TestResult]) -> list[tuple[Cause, list[TestResult]]]:
    """Return each cause with its tests, largest first."""
    groups = defaultdict(list)
    for test in tests:
        if cause := cause_of(test):
            groups[cause].append(test)
    return sorted(groups.items(), key=lambda group: -len(group[1]))
