"""Whatever lies in a folder of artifacts, the summary accounts for it and hides no failure."""

import json
import random
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

from kernelmatrix.cli import main
from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.findings import Finding
from kernelmatrix.model.results import Outcome, Result, Shard, Source, TestResult, status_of
from kernelmatrix.results import store
from kernelmatrix.results.ci_plan import CiPlan, Job
from kernelmatrix.system import json_files
from machines import write

NOW, OLD = Source("a" * 40), Source("b" * 40)
PASSING_JUNIT = '<testsuite><testcase name="a"/></testsuite>'
OTHER_FILES = [
    ("gtest.xml", PASSING_JUNIT),
    ("cpu.xml", PASSING_JUNIT),
    ("cpu.XML", '<testsuite><testcase name="b"/></testsuite>'),
    ("coverage.xml", "<coverage/>"),
    ("result.json", '{"context": {}, "benchmarks": []}'),
    ("ci-plan.json", '[{"stage": "build"}]'),
    ("logs/junit.xml", '<testsuites name="kernelmatrix"></testsuites>'),
]


def result(minute, outcome="passed", *, suite="", shard=None, **more):
    """A run with one test for each shard of each of its suites."""
    numbers = [shard.index] if shard else [1, 2]
    suites = [suite] if suite else ["a", "b"]
    tests = tuple(TestResult(f"t.py::test_{n}", name, Outcome(outcome)) for name in suites for n in numbers)
    fields = {"session": "rocm", "target": "gfx942", "python": "3.12.1", "source": NOW, "finished": True}
    fields |= {"tests": tests, "filters": (f"--suite {suite}",) if suite else (), **more}
    status = status_of(fields["tests"], fields.get("findings", ()))
    started = f"2026-01-01T10:{minute:02}:00.000+00:00"
    return Result(platform=fields["session"], started=started, shard=shard, exit_status=status, **fields)


def plan(source, *sessions, made="2026-01-01T09:00"):
    places = {"shard": "", "runner": (), "container": "", "container_options": "", "args": ""}
    jobs = tuple(Job(name=name, session=name, **places) for name in sessions)
    return CiPlan(made=made, source=source, tier="", jobs=jobs)


class Artifacts:
    """A folder with a folder for each job, in a place that has no checkout."""

    def add(self, *things):
        for thing in things:
            folder = self.root / f"job-{len(self.paths)}"
            folder.mkdir(parents=True)
            if isinstance(thing, Result):
                path = folder / "result.json"
                store.write(folder, thing)
            elif isinstance(thing, CiPlan):
                path = folder / "ci-plan.json"
                json_files.write_json(path, thing)
            else:
                path = write(folder / thing[0], thing[1])
            self.paths.append(str(path.relative_to(self.root.parent)))

    def summary(self, *args):
        done = CliRunner().invoke(main, ["summary", "artifacts", *args], catch_exceptions=False)
        document = json.loads((self.root.parent / "results/summary/summary.json").read_text())
        assert done.exit_code == document["exit_status"]
        return document


@pytest.fixture
def artifacts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    artifacts = Artifacts()
    artifacts.root, artifacts.paths = tmp_path / "artifacts", []
    return artifacts


def random_work(rng):
    return {
        "session": rng.choice(["rocm", "rocm", "cpu"]),
        "target": rng.choice(["gfx942", "gfx942", "gfx950"]),
        "suite": rng.choice(["", "", "a", "b"]),
        "python": rng.choice(["3.12.1", "3.12.1", "3.12.1", "3.13.0"]),
        "tier": rng.choice(["", "", "", "nightly"]),
    }


@pytest.mark.parametrize("seed", range(60))
def test_every_file_is_accounted_for_and_only_the_same_work_replaces_a_failure(artifacts, seed):
    rng, failing_minute = random.Random(seed), 30
    failing_work, replaced = random_work(rng), False
    things = [result(59, session="last"), *rng.sample(OTHER_FILES, 3)]
    for minute in rng.sample(range(1, 59, 2), rng.randrange(8)):
        work = failing_work if rng.random() < 0.2 else random_work(rng)
        source = rng.choice([NOW, NOW, NOW, OLD, Source()])
        shards = rng.choice([[None], [None], [Shard(1, 2), Shard(2, 2)]])
        things += [result(minute, source=source, shard=shard, **work) for shard in shards] * rng.choice([1, 1, 2])
        replaced |= work == failing_work and source == NOW and minute > failing_minute
    things.append(result(failing_minute, "failed", **failing_work))
    rng.shuffle(things)
    artifacts.add(*things)

    summary = artifacts.summary()
    counted = [path for session in summary["sessions"] for path in session["paths"]]
    listed = [path for entry in summary["not_counted"] if entry["why"] for path in entry["path"].split(", ")]
    assert sorted(counted + listed) == sorted(artifacts.paths)
    assert summary["exit_status"] == (0 if replaced else 1)
    assert [entry["verdict"] for entry in summary["not_counted"]].count("failed") == replaced


@pytest.mark.parametrize(
    ("later", "names"),
    [
        ({"target": "gfx950"}, ["rocm (gfx942)", "rocm (gfx950)"]),
        ({"python": "3.13.0"}, ["rocm (Python 3.12)", "rocm (Python 3.13)"]),
        ({"versions": {"torch": "2.11"}}, ["rocm (run 1)", "rocm (torch 2.11)"]),
        ({"suite": "b"}, ["rocm (run 1)", "rocm (--suite b)"]),
        ({"pytest_options": ("--dtype", "fp32")}, ["rocm (run 1)", "rocm (--dtype fp32)"]),
        ({"outcome": "skipped"}, ["rocm (run 1)", "rocm (run 2)"]),
        ({"outcome": "known_gap"}, ["rocm (run 1)", "rocm (run 2)"]),
        ({"outcome": "compiled"}, ["rocm (run 1)", "rocm (run 2)"]),
        ({"shard": Shard(1, 2)}, ["rocm (run 1)", "rocm (run 2)"]),
    ],
)
def test_other_work_stands_beside_a_failure(artifacts, later, names):
    artifacts.add(result(1, "failed"), result(2, **later))
    summary = artifacts.summary("--expect", "rocm")
    assert summary["exit_status"] == 1 and summary["causes"][0]["sessions"] == names[:1]
    assert [(each["session"], each["name"]) for each in summary["sessions"]] == [("rocm", name) for name in names]


NO_DEVICE = {"tests": (), "target": "", "python": "", "findings": (Finding(Kind.NO_DEVICE, "error", "rocm", "none"),)}


@pytest.mark.parametrize(
    ("earlier", "later", "verdict"),
    [
        ({"outcome": "failed"}, {"pytest_options": ("-xv", "--junitxml", "2.xml"), "python": "3.12.2"}, "failed"),
        (NO_DEVICE, {"filters": ("-m fast",)}, "wrong environment"),
        ({"shard": Shard(1, 2)}, {}, "passed"),
    ],
)
def test_a_new_attempt_replaces_an_old_one_which_stays_listed(artifacts, earlier, later, verdict):
    artifacts.add(result(1, **earlier), result(2, **later))
    summary = artifacts.summary()
    (listed,) = summary["not_counted"]
    assert summary["exit_status"] == 0 and (listed["path"], listed["verdict"]) == (artifacts.paths[0], verdict)
    for report in ("summary.md", "index.html"):
        assert artifacts.paths[0] in (artifacts.root.parent / "results/summary" / report).read_text()


def test_a_skip_does_not_take_back_a_failure_that_is_no_tests(artifacts):
    leak = (Finding(Kind.TEARDOWN_FAILED, "error", "t.py::pool", "leaked"),)
    skipping = result(2)
    skipping = replace(skipping, tests=(replace(skipping.tests[0], outcome=Outcome.SKIPPED), *skipping.tests[1:]))
    artifacts.add(result(1, findings=leak), skipping)
    assert artifacts.summary()["exit_status"] == 1
    artifacts.add(result(3))
    assert artifacts.summary()["exit_status"] == 0


@pytest.mark.parametrize("shard", [None, Shard(1, 2)])
def test_an_incomplete_job_is_not_replaced_by_one_with_other_options(artifacts, shard):
    artifacts.add(result(1, "passed" if shard else "not_run", shard=shard, pytest_options=("--dtype=fp8",)))
    artifacts.add(*(result(2, shard=Shard(n, 2), pytest_options=("--dtype=fp32",)) for n in (1, 2)))
    assert artifacts.summary()["exit_status"] == 4


def test_each_target_needs_all_its_shards(artifacts):
    artifacts.add(*(result(n, shard=Shard(n, 2), target="gfx950") for n in (1, 2)), result(3, shard=Shard(1, 2)))
    assert artifacts.summary()["exit_status"] == 4
    artifacts.add(result(4, shard=Shard(2, 2)))
    summary = artifacts.summary()
    assert summary["exit_status"] == 0 and summary["counts"] == {"passed": 8}


def test_running_a_shard_again_mends_mixed_versions(artifacts):
    artifacts.add(*(result(n, shard=Shard(n, 2), versions={"torch": f"2.{n}"}) for n in (1, 2)))
    assert artifacts.summary()["exit_status"] == 4
    artifacts.add(result(3, shard=Shard(1, 2), versions={"torch": "2.2"}))
    assert artifacts.summary()["exit_status"] == 0


def test_a_failure_counts_even_behind_a_graver_status(artifacts):
    misuse = (Finding(Kind.BAD_USAGE, "error", "b", "no such option"),)
    artifacts.add(result(1, "failed", findings=misuse), result(2, session="cpu"))
    assert artifacts.summary("--expect", "cpu")["exit_status"] == 2


@pytest.mark.parametrize("source", [Source(), replace(NOW, changes="1234")])
def test_a_failure_that_may_be_of_this_source_is_not_ruled_out(artifacts, source):
    artifacts.add(result(2), result(1, "failed", session="cpu", source=source))
    assert artifacts.summary()["exit_status"] == 4


@pytest.mark.parametrize("source", [NOW, replace(NOW, changes="1234"), Source()])
def test_a_plan_that_may_be_of_this_commit_is_used(artifacts, source):
    artifacts.add(plan(source, "cuda"), plan(NOW, "rocm", made="2026-01-01T09:30"), result(1))
    assert [(each["kind"], each["subject"]) for each in artifacts.summary()["findings"]] == [("missing_result", "cuda")]


def test_a_plan_that_is_not_used_is_named(artifacts):
    artifacts.add(plan(OLD, "cuda"), result(1))
    summary = artifacts.summary()
    assert summary["exit_status"] == 0 and summary["findings"][0]["kind"] == "unused_plan"
    assert artifacts.summary("--expect", "rocm")["not_counted"][0]["path"] == artifacts.paths[0]


def test_old_results_do_not_meet_a_newer_commits_plan(artifacts):
    artifacts.add(result(1, source=OLD), plan(NOW, "rocm", made="2026-01-02"))
    assert artifacts.summary()["exit_status"] == 4


@pytest.mark.parametrize("name", ["cuda.xml", "CUDA.xml", "deep/cuda.xml", "../cuda.xml"])
@pytest.mark.parametrize("planned", [False, True])
def test_another_tools_junit_never_stands_for_a_session_of_ours(artifacts, name, planned):
    if planned:
        artifacts.add(plan(NOW, "cuda"), (name, PASSING_JUNIT))
    else:
        artifacts.add(result(1, matrix_sessions=("rocm", "cuda")), (name, PASSING_JUNIT))
    summary = artifacts.summary(*([] if planned else ["--expect", "rocm,cuda"]))
    assert summary["exit_status"] == 4 and summary["no_result"] == ["cuda"]


def test_equal_junit_from_two_platforms_meets_both_expectations(artifacts):
    artifacts.add(("g.xml", PASSING_JUNIT), ("g.xml", PASSING_JUNIT))
    summary = artifacts.summary("--expect", "job-0/g,job-1/g")
    assert summary["exit_status"] == 0 and summary["counts"] == {"passed": 2}


def test_our_junit_without_its_result_does_not_lose_a_failure(artifacts):
    artifacts.add(result(1, "failed"), result(2))
    shutil.copy(artifacts.root / "job-0/junit.xml", artifacts.root / "copy.xml")
    assert artifacts.summary()["exit_status"] == 0
    (artifacts.root / "job-0/result.json").write_text('{"tool": "another"}\n{"tool": "another"}')
    assert {each["subject"].rpartition(".")[2] for each in artifacts.summary()["findings"]} == {"xml"}


def test_the_page_grows_with_the_number_of_outcomes(artifacts):
    sizes = []
    for files in (range(10), range(10, 100)):
        for file in files:
            cases = "".join(f'<testcase classname="C{file}" name="t{n}"/>' for n in range(100))
            artifacts.add(("t.xml", f"<testsuite>{cases}</testsuite>"))
        artifacts.summary()
        sizes.append((artifacts.root.parent / "results/summary/index.html").stat().st_size)
    assert sizes[1] < 10 * sizes[0]


def test_joined_shards_name_every_place_that_a_module_was_imported_from(artifacts):
    artifacts.add(result(1, shard=Shard(1, 2), imported={"lib": ("/a/lib",), "other": ("src/other",)}))
    artifacts.add(result(2, shard=Shard(2, 2), imported={"lib": ("/b/lib",), "other": ("src/other",)}))
    (session,) = artifacts.summary()["sessions"]
    assert session["imported"] == {"lib": ["/a/lib", "/b/lib"], "other": ["src/other"]}
