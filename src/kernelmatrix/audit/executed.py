"""Which tests executed nowhere, or only in emulation, across any number of runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.ids import Selector, scope_of
from ..model.results import Outcome, Result, TestResult
from ..model.text import first_line, some

KINDS = (Kind.NEVER_RAN, Kind.ONLY_EMULATED)


def function_of(test_id: str) -> str:
    return test_id.partition("[")[0] if "::" in test_id else test_id


def findings(
    results: Sequence[Result],
    matters: Callable[[Result, str], bool],
    scripts: Collection[str] = (),
    collected: Iterable[str] = (),
) -> Iterator[Finding]:
    """`matters` says whether a test is still there, and has no reason in the configuration to be left out."""

    def executed(test: TestResult) -> bool:
        """A file that fails at import has run none of its tests."""
        return test.outcome.ran and ("::" in test.id or test.id in scripts or test.outcome is Outcome.PASSED)

    ran: dict[bool, set[str]] = {True: set(), False: set()}  # by whether in emulation
    for result in results:
        ran[result.evidence == "emulated"].update(test.id for test in result.tests if executed(test))
    natively, anywhere = Selector(ran[False]), ran[True] | ran[False]
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    emulators: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        for test in result.tests:
            if test.id in ran[False] or not matters(result, test.id):
                continue
            if test.id not in anywhere:
                reasons[test.id][f"{test.outcome.value}: {first_line(test.reason) or 'no reason was given'}"] = None
            elif executed(test):
                emulators[test.id][result.session] = None
    # A file that one platform skips at import is spoken for by the tests that another finds in it.
    inner = Selector(name for name in (*anywhere, *reasons) if "::" in name)
    for name, why in sorted(reasons.items()):
        if "::" in name or not (inner.holds_more_than(scope_of(name)) or natively.holds_more_than(scope_of(name))):
            yield Finding.of(Kind.NEVER_RAN, name, f"executed on no platform ({'; '.join(sorted(why)[:4])})")
    seen = Selector(function_of(scope_of(test.id)) for result in results for test in result.tests)
    for name in sorted(set(map(function_of, collected))) if results else ():
        if not seen.covers(name):
            yield Finding.of(Kind.NEVER_RAN, name, "is in none of the results: no job has run it")
    for name, sessions in sorted(emulators.items()):
        yield Finding.of(Kind.ONLY_EMULATED, name, f"has run only in emulation, on {some(sorted(sessions))}")
