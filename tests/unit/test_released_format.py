"""Files that an earlier release wrote open whole, and the names that it offered are still there."""

import json

import click
import pytest

from harness import FORMAT_1, holds
from kernelmatrix.audit.accepted import Baseline
from kernelmatrix.cli import main
from kernelmatrix.compare import history_store
from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.results import Outcome, count_outcomes
from kernelmatrix.results import store
from kernelmatrix.results.ci_plan import CiPlan
from kernelmatrix.shards.durations import Durations
from kernelmatrix.system import json_files

COMMANDS = json.loads((FORMAT_1 / "commands.json").read_text())


@pytest.mark.parametrize("folder", ["reference_run", "stored/results/cpu-1of2", "stored/results/cpu-2of2"])
def test_a_result_survives_being_read_and_written_again(tmp_path, folder):
    store.write(tmp_path, store.read(FORMAT_1 / folder))
    for name in ("result.json", "bench.json"):
        written, stored = (json.loads((place / name).read_text()) for place in (tmp_path, FORMAT_1 / folder))
        assert holds(written, stored)


@pytest.mark.parametrize(
    ("name", "file_type"),
    [("results/ci-plan.json", CiPlan), ("durations.json", Durations), ("audit-baseline.json", Baseline)],
)
def test_the_other_files_survive_that_too(name, file_type):
    path = FORMAT_1 / "stored" / name
    assert holds(json.loads(json_files.encode(json_files.read_json(path, file_type))), json.loads(path.read_text()))


def test_the_history_is_read_whole_and_is_not_added_twice(tmp_path):
    folder = FORMAT_1 / "reference_run"
    (run,), unreadable = history_store.read(folder / "history", tmp_path)
    (stored,) = folder.glob("history/*/*")
    path, _ = history_store.add(tmp_path, run)
    assert not unreadable and holds(json.loads(path.read_text()), json.loads(stored.read_text()))
    assert history_store.add(tmp_path, store.read(folder)) == (path, False) and path.name == stored.name


def test_a_killed_run_is_rebuilt_from_its_journal():
    result = store.read(FORMAT_1 / "killed_run")
    assert count_outcomes(result.tests) == {"passed": 6, "known_gap": 2, "skipped": 1, "unsupported": 3, "not_run": 1}
    assert [test.id for test in result.tests if test.outcome is Outcome.NOT_RUN] == [
        "tests/test_it.py::test_that_can_hang"
    ]
    assert (len(result.benchmarks), len(result.relaxations)) == (6, 2)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_keeps_its_options(name):
    command = main
    for word in name.split():
        command = command.commands[word]
    options = {flag: param for param in command.params if isinstance(param, click.Option) for flag in param.opts}
    for flag, released in COMMANDS[name].items():
        assert (options[flag].is_flag, options[flag].multiple) == (released["flag"], released["multiple"])
        assert set(released["choices"]) <= set(getattr(options[flag].type, "choices", ()))


def test_each_kind_of_finding_keeps_its_name():
    assert set((FORMAT_1 / "finding_kinds.txt").read_text().split()) <= {str(kind) for kind in Kind}
