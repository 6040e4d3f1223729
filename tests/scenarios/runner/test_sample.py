import re
from collections import Counter

from harness import SUITE

CASES = """
    note("imported")
    @pytest.mark.parametrize("case", range({count}))
    def test_case(case): pass
"""


def write_files(project, *counts):
    for number, count in enumerate(counts):
        project.tests(CASES.format(count=count), f"tests/test_{number}.py")


def ids(run):
    return sorted(test["id"] for test in run.result["tests"])


def test_a_sample_is_spread_over_the_files_and_its_printed_seed_draws_it_again(project):
    write_files(project, 500, 1, 1, 40)
    first = project.run("--sample", "10")
    assert first.status == 0 and first.counts == {"passed": 10}
    by_file = Counter(test_id.partition("::")[0] for test_id in ids(first))
    assert by_file == {"tests/test_0.py": 4, "tests/test_1.py": 1, "tests/test_2.py": 1, "tests/test_3.py": 4}

    seed = int(re.search(r"drawing tests with --sample 10 --seed (\d+)", first.output)[1])
    assert first.result["filters"] == [f"--sample 10 --seed {seed}"]
    drawn = ids(first)
    assert ids(project.run("--sample=10", f"--seed={seed}", "-n0")) == drawn
    assert ids(project.run("--sample=10", f"--seed={seed + 1}", "-n0")) != drawn


def test_only_the_files_that_the_sample_needs_are_imported(project):
    write_files(project, *[3] * 30)
    run = project.run("--sample=2", "-n0")
    assert run.status == 0 and run.counts == {"passed": 2}
    assert project.notes == ["imported"] * 4  # once to draw, and once to run


def test_a_sample_is_drawn_from_what_pytests_arguments_select(project):
    write_files(project, *[3] * 8)
    project.tests("def test_rare(): pass", "tests/test_rare.py")
    assert project.run("--sample=5", "-n0", "--", "-k", "rare").outcomes == {"test_rare": "passed"}

    named = project.run("--sample=1", "-n0", "--", "tests/test_1.py", "tests/test_2.py")
    assert named.status == 0 and named.kinds == []
    assert [test_id.partition("::")[0] for test_id in ids(named)] in (["tests/test_1.py"], ["tests/test_2.py"])

    for seed in ("--seed=1", "--seed=2"):
        misspelt = project.run("--sample=1", seed, "-n0", "--", "tests/test_1.py", "tests/test_2.py::test_misspelt")
        assert misspelt.status == 4 and misspelt.kinds == ["nothing_selected"]


def test_every_suite_has_its_turn_and_a_file_that_cannot_be_imported_is_shown(project):
    project.configure(SUITE + 'isolate = "file"\n[suites.scripts]\nscripts = ["scripts/*.py"]\n')
    write_files(project, 20)
    project.write("tests/test_broken.py", "import no_such_module")
    project.write("scripts/a.py", "")
    run = project.run("--sample=4", "--seed=1")
    assert run.status == 1 and run.counts == {"passed": 4, "failed": 1}
    assert run.outcomes["tests/test_broken.py"] == "failed" and run.outcomes["scripts/a.py"] == "passed"


def test_a_seed_with_no_sample_is_refused_but_under_nox_it_is_pytests(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--seed')")
    project.tests("def test_it(request): note(request.config.getoption('--seed'))")
    refused = project.run("--seed=3")
    assert refused.status == 2 and "--seed: needs --sample" in refused.output
    assert project.nox("-s", "cpu", "--no-venv", "--", "--seed=3", "-n0").status == 0
    assert project.notes == ["3"]
