import itertools

import pytest

from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.findings import Finding
from kernelmatrix.model.results import Outcome, Result, TestResult
from kernelmatrix.results import changes


def run(outcomes, findings=()):
    tests = tuple(TestResult(name, "main", Outcome(outcome)) for name, outcome in outcomes.items() if outcome)
    return Result(session="cpu", platform="cpu", started="", tests=tests, findings=findings)


def between(old, new):
    return {each.id: each.kind for each in changes.between(run(old), run(new))}


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("passed", "passed", None),
        ("passed", "flaky", "newly_flaky"),
        ("passed", "crashed", "newly_failing"),
        ("skipped", "failed", "newly_failing"),
        (None, "failed", "newly_failing"),
        ("failed", "timed_out", "still_failing"),
        ("passed", "skipped", "newly_skipped"),
        ("passed", "unsupported", "newly_skipped"),
        ("failed", "skipped", "newly_skipped"),
        ("skipped", "unsupported", "changed"),
        ("passed", None, "vanished"),
        ("skipped", None, "changed"),
        ("passed", "known_gap", "less_checked"),
        ("passed", "compiled", "less_checked"),
        ("known_gap", "known_gap", None),
        ("known_gap", "passed", "stale_gap"),
        ("failed", "passed", "fixed"),
        ("skipped", "passed", "newly_running"),
        ("passed", "not_run", "changed"),
    ],
)
def test_each_pair_of_outcomes(old, new, kind):
    assert between({"a.py::t": old}, {"a.py::t": new}).get("a.py::t") == kind


def test_every_change_of_outcome_is_listed():
    for old, new in itertools.permutations([None, *Outcome], 2):
        assert between({"a.py::t": old}, {"a.py::t": new}).keys() == {"a.py::t"}, (old, new)


def test_a_file_or_a_conftest_stands_for_its_tests():
    tests = {"t/a.py::x": "passed", "t/a.py::y": "failed"}
    assert between(tests, {"t/a.py": "skipped"}) == dict.fromkeys(tests, "newly_skipped")
    assert between(tests, {"t/conftest.py": "failed"}) == {"t/a.py::x": "newly_failing", "t/a.py::y": "still_failing"}
    assert between({"t/a.py": "failed"}, tests) == {"t/a.py::x": "fixed", "t/a.py::y": "still_failing"}


def test_only_a_new_error_is_an_error():
    old, new, remark = (
        Finding(Kind.EXIT_CRASH, each, name, "") for each, name in (("error", "a"), ("error", "b"), ("note", "c"))
    )
    found = changes.findings_between(run({}, (old, remark)), run({}, (old, new, remark)))
    assert [(each.subject, each.severity) for each in found] == [("cpu: a", "warning"), ("cpu: b", "error")]
