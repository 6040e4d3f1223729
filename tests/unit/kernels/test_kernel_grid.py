"""From the launches in results to the state of each kernel."""

import pytest

from kernelmatrix.kernels.kernel_finder import find_kernels, kernels_of_results
from kernelmatrix.kernels.kernel_findings import no_longer_launched
from kernelmatrix.kernels.kernel_grid import build_grid
from kernelmatrix.model.results import Outcome, Result, TestResult

SOURCE = """import triton
if AMD:
    @triton.jit
    def twin(): ...
else:
    @triton.jit
    def twin(): ...
@triton.jit
def helper(): ...
def disguised(): ...
"""
FIRST_TWIN, HELPER = "src/lib/k.py:3:twin", "src/lib/k.py:8:helper"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "src/lib").mkdir(parents=True)
    (tmp_path / "src/lib/k.py").write_text(SOURCE)
    return find_kernels(tmp_path)


def run(calls, *outcomes):
    tests = tuple(TestResult(f"t::{name}", "main", Outcome(name), kernels=tuple(calls)) for name in outcomes)
    return Result(session="gpu", platform="gpu", started="", tests=tests, kernel_calls=calls)


def states(source, result):
    return {row.line: row.sessions["gpu"] for row in build_grid(source, [result]).rows}


@pytest.mark.parametrize(
    ("outcomes", "state"),
    [
        ("passed compiled known_gap", "passed"),
        ("flaky", "passed"),
        ("passed failed", "failed"),
        ("passed timed_out", "failed"),
        ("known_gap compiled", "failed"),
        ("compiled skipped unsupported", "compiled"),
        ("", "compiled"),
    ],
)
def test_a_kernel_and_its_helper_take_the_state_of_their_tests(source, outcomes, state):
    assert states(source, run({FIRST_TWIN: (HELPER,)}, *outcomes.split())) == {4: state, 7: "not_launched", 9: state}


@pytest.mark.parametrize(
    ("kernel_id", "lines"),
    [
        ("site-packages/lib/k.py:6:twin", [7]),
        ("src/lib/k.py:40:helper", [9]),
        ("src/lib/k.py:10:disguised", [10]),
        ("src/lib/k.py:8:deleted", []),
        ("site-packages/other/k.py:8:helper", []),
        ("/elsewhere/src/lib/k.py:8:helper", []),
        ("not an id", []),
    ],
)
def test_a_launch_counts_only_for_the_function_that_it_means(source, kernel_id, lines):
    grid = states(source, run({kernel_id: ()}, "passed"))
    assert [line for line, state in grid.items() if state == "passed"] == lines


def test_a_deleted_kernel_is_not_missed_unless_there_is_no_source_to_show_that(source):
    old = run({HELPER: (), FIRST_TWIN: (), "src/lib/k.py:20:deleted": ()}, "passed")
    new = run({"src/lib/k.py:4:twin": ()}, "failed")

    def missed(project):
        return [finding.subject.rpartition("::")[2] for finding in no_longer_launched(project, old, new)]

    assert missed(source) == ["helper"]
    assert missed(kernels_of_results([old])) == ["helper", "deleted"]


def test_a_result_with_no_record_is_no_column(source):
    grid = build_grid(source, [Result(session="old", platform="old", started="")])
    assert grid.sessions == [] and grid.never_launched() == [] and len(grid.rows) == 3
