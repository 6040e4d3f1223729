"""The verdict on a benchmark between runs, and the steps in its history."""

import random
from dataclasses import replace

import pytest

import gate
from kernelmatrix.compare import changepoints, noise
from kernelmatrix.compare.compare_runs import compare
from kernelmatrix.config.matrix import CompareSettings
from kernelmatrix.model.results import Outcome, Source, TestResult

STRICT = CompareSettings(fail_on=("timing", "spills"))


def runs(*values, first=0, **fields):
    """A run for each value, which is one sample or a list of them."""
    figures = (gate.figure("op", each if isinstance(each, list) else [each]) for each in values)
    return [gate.as_run(first + n, [replace(figure, **fields)]) for n, figure in enumerate(figures)]


def judged(old, new, history=(), **fields):
    comparison = compare(runs(*old, **fields), runs(*new, **fields), STRICT, history)
    return comparison.changes[0].verdict, *(each.severity for each in comparison.findings)


@pytest.mark.parametrize(
    ("chance", "degrees", "t"), [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.01, 9, 3.25), (0.001, 30, 3.646)]
)
def test_students_t_against_the_tables(chance, degrees, t):
    assert noise.critical_t(chance, degrees) == pytest.approx(t, abs=1e-3)


STEADY = (100, 101, 99, 100.5, 99.5)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (STEADY, [1.1 * each for each in STEADY], ("regressed", "error")),
        (STEADY, [0.9 * each for each in STEADY], ("improved",)),
        (STEADY, [1.03 * each for each in STEADY], ("same",)),  # certain, and too small to matter
        ((100, 130, 75, 90, 120), (120, 150, 90, 100, 140), ("inconclusive",)),  # large, and not certain
        ((100, 130, 75, 90, 120), (130, 100, 90, 75, 120), ("inconclusive",)),  # too noisy to be called the same
        ([100], [100], ("same",)),
        ([100], [108], ("inconclusive",)),
        ([100], [200], ("regressed", "warning")),  # one run a side can never fail
        ([[100, 100.1, 99.9]], [[106, 106.1, 105.9]], ("inconclusive",)),  # samples of one run say little of the next
        ([[50, 100, 200]] * 1, [[65, 130, 260]] * 1, ("inconclusive",)),
    ],
)
def test_a_change_needs_both_size_and_evidence(old, new, verdict):
    assert judged(old, new) == verdict


def test_each_metric_has_its_direction():
    assert judged([5.6], [1.7], metric="bandwidth", better="higher")[0] == "regressed"
    assert judged([1.7], [5.6], metric="bandwidth", better="higher")[0] == "improved"


def test_history_says_how_noisy_a_single_run_is():
    rng = random.Random(0)
    quiet, loud = (runs(*(100 * rng.lognormvariate(0, size) for _ in range(20))) for size in (0.005, 0.25))
    assert judged([100], [108], quiet) == ("regressed", "error")
    assert judged([100], [150], loud) == ("inconclusive",)


def test_a_copy_of_a_run_is_not_another_round():
    (change,) = compare(runs(100) * 5, runs(200) * 5, STRICT).changes
    assert change.runs == (1, 1) and not change.repeatable


@pytest.mark.parametrize("difference", [{"device": "another"}, {"method": "device events"}])
def test_different_devices_and_methods_are_refused(difference):
    comparison = compare(runs(*STEADY), runs(300, 301, **difference), STRICT)
    assert comparison.changes[0].verdict == "inconclusive"
    assert [str(each.kind) for each in comparison.findings] == ["incomparable"]


def test_resource_figures_compare_exactly():
    assert judged([0], [1], method="compiler", metric="spills") == ("regressed", "error")
    assert judged([128], [129], method="compiler", metric="registers") == ("regressed", "warning")
    assert judged([1], [0], method="compiler", metric="spills") == ("improved",)
    assert judged([0], [0], method="compiler", metric="spills") == ("same",)


@pytest.mark.parametrize(("before", "after", "kinds"), [(0, 40, ["regression"]), (40, 40, []), (0, 0, [])])
def test_a_kernel_that_starts_to_spill_under_new_settings_has_regressed(before, after, kinds):
    old, new = (runs(n, method="compiler", metric="spills", params={"BLOCK": i}) for i, n in enumerate((before, after)))
    assert [
        str(each.kind) for each in compare(old, new, CompareSettings()).findings if each.severity == "error"
    ] == kinds


def test_new_and_missing():
    old, new = (gate.as_run(0, [gate.figure("kept", [1]), gate.figure(op, [1])]) for op in ("gone", "added"))
    comparison = compare([old], [new], STRICT)
    assert [each.verdict for each in comparison.changes] == ["new", "missing", "same"]
    assert [str(each.kind) for each in comparison.findings] == ["missing_benchmark"]
    crashed = replace(old, tests=(TestResult("added.py", "bench", Outcome.CRASHED),))
    assert "incomparable" in [str(each.kind) for each in compare([crashed], [new], STRICT).findings]


def test_the_baseline_is_the_last_source_given_and_not_the_last_to_have_run():
    ancestor, parent = replace(runs(200, first=9)[0], source=Source("a")), replace(runs(100)[0], source=Source("b"))
    assert compare([ancestor, parent], runs(200), STRICT).changes[0].verdict == "regressed"


@pytest.mark.parametrize("machine", ["2% noise", "2%, and 25% in one of twenty"])
def test_a_short_simulation_is_quiet_and_still_sees_ten_percent(machine):
    alarms, seen = gate.score(gate.simulated(machine, 15), {"ours": gate.ours})["ours"]
    assert alarms == 0 and seen >= 0.95


def stepped_at(levels, seed=0):
    rng = random.Random(seed)
    history = runs(*(level * rng.lognormvariate(0, 0.02) for level in levels))
    found = changepoints.find_steps([replace(run, source=Source(str(n))) for n, run in enumerate(history)], 0.05)
    return [(int(step.first_after.source.commit), step.worse, step.confirmed) for step in found]


@pytest.mark.parametrize("seed", range(10))
def test_steps_are_found_at_their_commits_and_noise_is_not(seed):
    assert stepped_at([100] * 200, seed) == []
    assert stepped_at([100] * 12 + [115] * 12, seed) == [(12, True, True)]
    assert stepped_at([100] * 90 + [130] * 3 + [100] * 90, seed) == [(90, True, True), (93, False, True)]
    assert stepped_at([100] * 10 + [300] + [100] * 10, seed) == []
    assert stepped_at([100] * 10 + [300], seed) == [(10, True, False)]


def history_of(**lines):
    rounds = enumerate(zip(*lines.values(), strict=True))
    history = [gate.as_run(n, map(gate.figure, lines, ([each] for each in values))) for n, values in rounds]
    return changepoints.find_steps([replace(run, source=Source(str(n))) for n, run in enumerate(history)], 0.05)


def test_where_the_runs_do_not_point_to_one_commit_none_is_blamed():
    (step,) = history_of(a=[100] * 10 + [130, 100] + [130] * 10)
    assert (step.first_after.source.commit, step.latest.source.commit) == ("10", "12")
    assert all(step.gradual for step in history_of(a=[100 * 1.02**n for n in range(30)]))


def test_a_sibling_is_judged_by_its_own_change():
    def line(after):
        return [100] * 20 + [after] * 20

    step, *_ = history_of(a=line(106), less=line(104), flat=line(100.5), down=line(96))
    assert (step.moved.labels, step.flat.labels, step.opposite.labels) == (("less",), ("flat",), ("down",))
    found = history_of(**{f"op{n}": [100, 101, 99, 120, 121, 119] for n in range(200)})
    assert len(found) == 200 and {(step.moved.number, step.flat.number) for step in found} == {(199, 0)}
