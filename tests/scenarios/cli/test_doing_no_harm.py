"""Commands leave the user's things alone, and bad input gets a message."""

import pytest
import yaml

from harness import CPU, SUITE

TIMED = r"""
    [suites.bench]
    scripts = "bench.sh"
    metrics = { pattern = '(?P<value>\S+) (?P<unit>ms)' }
"""


@pytest.fixture
def hook(project):
    """The variables that git gives a hook, in a repository with two commits."""
    project.configure(TIMED)
    for number in (1, 2):
        project.write("bench.sh", f"echo {number} ms")
        project.commit()
    folder = project.root / ".git"
    return {"GIT_DIR": str(folder), "GIT_INDEX_FILE": str(folder / "index"), "GIT_WORK_TREE": str(project.root)}


def test_comparing_from_a_hook_leaves_the_repository_alone(project, hook):
    before = project.git("status", "--short", "--branch")
    compared = project.command("compare", "--against", "HEAD~1", "--rounds", "2", "--json", **hook)
    (figure,) = compared.json["benchmarks"]
    assert (figure["old"], figure["new"]) == (1000, 2000)
    assert project.git("status", "--short", "--branch") == before


def test_install_steps_and_tests_do_not_get_a_hooks_repository(project, hook):
    project.configure(platforms=CPU + """install = [{ command = 'echo "step $GIT_DIR" >> "$SCRATCH/notes"' }]""")
    project.tests("def test_it(): note('test ' + os.environ.get('GIT_DIR', ''))")
    assert project.nox("-s", "cpu", **hook).status == 0
    assert project.notes == ["step ", "test "]


@pytest.mark.parametrize("suites", [SUITE, ""], ids=["beside tests", "alone"])
@pytest.mark.parametrize(
    ("args", "addopts"), [(["--collect-only", "-q"], ""), (["--fixtures-per-test"], ""), ([], "--co")]
)
def test_a_listing_names_scripts_and_runs_none(project, suites, args, addopts):
    project.configure(suites + '[suites.programs]\nscripts = "bench.py"')
    project.tests("def test_it(): note('test')")
    project.tests("note('script')", "bench.py")
    run = project.run("--", *args, PYTEST_ADDOPTS=addopts)
    assert run.status == 4 and "bench.py" in run.output and project.notes == []


def test_a_listing_that_only_pytest_knows_of_runs_no_script(project):
    project.configure(SUITE + '[suites.programs]\nscripts = "bench.py"')
    project.write("pytest.ini", "[pytest]\naddopts = --co")
    project.tests("def test_it(): note('test')")
    project.tests("note('script')", "bench.py")
    assert project.run("-n", "0").status == 4 and project.notes == []


@pytest.mark.parametrize("label", ["gpu-🚀", "yes", "1.10", "a: b # c", "line\u2028break", "*star"])
def test_a_runners_label_stays_text_in_the_gitlab_pipeline(project, label):
    project.configure(platforms=CPU + f"runner = ['{label}']")
    project.tests("")
    pipeline = project.command("matrix", "--format", "gitlab").stdout
    assert yaml.safe_load(pipeline)["test cpu"]["tags"] == [label]


LONG = "9" * 10_000


@pytest.mark.parametrize(
    ("settings", "pins", "said"),
    [
        ("", f"pytest=={LONG}", "a number of over 100 digits"),
        ("", f"pytest>=1.{LONG}", "a number of over 100 digits"),
        ("", "pytest ; " + "(" * 5000 + "os_name == 'posix'" + ")" * 5000, "is not a constraint"),
        (f"install = [{{ packages = 'six=={LONG}' }}]", "", "a number of over 100 digits"),
        (f"python = '>=3.{LONG}'", "", "a number of over 100 digits"),
        (f"python = 'python3.{LONG}'", "", "a number of over 100 digits"),
        ("a" + ".a" * 50_000 + " = 1", "", "over 50 parts"),
        ("[a" + ' . "b c"' * 50_000 + "]", "", "over 50 parts"),
        ("env = { a" + ".'a'" * 50_000 + " = 1 }", "", "over 50 parts"),
        ("".join(f"[t{n}{'.a' * 40}]\n" for n in range(20_000)), "", "over 500,000 dots"),
        (f"timeout = 0x{'f' * 10_000}", "", "a number of over 100 digits"),
    ],
    ids=["pin", "range", "marker", "step", "python", "command", "key", "table", "inline", "many keys", "hexadecimal"],
)
def test_input_past_a_limit_is_refused_with_a_message(project, settings, pins, said):
    project.configure(platforms=CPU + f"constraints = 'pins.txt'\n{settings}")
    project.write("pins.txt", pins)
    project.tests("def test_it(): pass")
    capped = ["sh", "-c", 'ulimit -v 1500000; exec "$@"', "sh", project.python, "-m", "kernelmatrix", "run", "cpu"]
    run = project.start(capped)
    assert run.status == 2 and said in run.output and "Traceback" not in run.output
