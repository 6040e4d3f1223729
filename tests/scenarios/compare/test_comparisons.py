"""`compare`, `summary --baseline` and `export`, over scripts whose figures are their own."""

import shutil

import pytest

SUITE = r"""
    [suites.bench]
    scripts = "bench.py"
    metrics = { pattern = '(?P<op>\w+): (?P<value>\S+) (?P<unit>\S+)' }
"""


@pytest.fixture
def measure(project):
    def measure(text, folder):
        project.write("bench.py", f"print({text!r})")
        assert project.run().status == 0
        shutil.copytree(project.root / "results/cpu", project.scratch / folder)

    project.configure(SUITE)
    return measure


def verdicts(document):
    return {each["op"]: each["verdict"] for each in document["benchmarks"]}


def test_a_regression_warns_and_fails_only_when_asked_and_repeated(project, measure):
    old, new = str(project.scratch / "old"), str(project.scratch / "new")
    measure("norm: 5600 GB/s, mm: 2 ms, scan: 9 us, gone: 1 s", "old/1")
    measure("norm: 1700 GB/s, mm: 1000 us, scan: 9 us, added: 1 s", "new/1")
    once = project.command("compare", old, new, "--json", "--fail")
    wanted = {"norm": "regressed", "mm": "improved", "scan": "same", "gone": "missing", "added": "new"}
    assert once.status == 0 and verdicts(once.json) == wanted
    assert "warning[regression] cpu: norm: bandwidth went from 5.6 TB/s to 1.7 TB/s (-70%)" in once.output

    measure("norm: 5610 GB/s, mm: 2 ms, scan: 9 us, gone: 1 s", "old/2")
    measure("norm: 1705 GB/s, mm: 1000 us, scan: 9 us, added: 1 s", "new/2")
    assert project.command("compare", old, new).status == 0
    assert project.command("compare", old, new, "--fail").status == 1

    summary = project.summary("--baseline", old)
    assert summary.status == 0 and verdicts(summary.result["comparison"])["norm"] == "regressed"
    project.configure(SUITE, rest="[tool.kernelmatrix.compare]\nfail-on = 'timing'")
    summary = project.summary(new, "--baseline", old)
    assert summary.status == 1 and summary.junit.find(".//error").get("type") == "regression"
    project.configure(SUITE, rest="[tool.kernelmatrix.compare]\nthreshold = '1%'")
    assert project.summary("--baseline", "nowhere").status == 4


def test_nothing_to_compare_is_never_a_pass(project, measure):
    measure("a: 1 ms", "old")
    measure("b: 1 ms", "new")
    assert project.command("compare", str(project.scratch / "old"), str(project.scratch / "new")).status == 4
    project.configure(SUITE, rest="[tool.kernelmatrix.compare]\nfail-on = 'timing'")
    assert project.summary("--baseline", str(project.scratch / "old")).status == 4
    assert project.command("compare", "results", "nowhere").status == 4
    assert project.command("compare", "results").status == 2
    assert project.command("compare", "--against", "main").status == 2


def test_the_export_has_one_direction_in_each_file(project, measure):
    measure("norm: 5600 GB/s, mm: 2 ms", "old")
    (smaller,), (bigger,) = (project.command("export", "--better", way).json for way in ("lower", "higher"))
    assert (smaller["name"], smaller["unit"], smaller["value"]) == ("cpu: mm time", "us", 2000)
    assert (bigger["name"], bigger["value"]) == ("cpu: norm bandwidth", 5.6)
    assert set(smaller) == {"name", "unit", "value", "extra"}


def test_against_a_revision_interleaves_and_each_side_imports_its_own_code(project):
    project.configure(SUITE + "[suites.tests]\npaths = 'tests'\nworkers = 0")
    project.tests("import kernels\nnote(kernels.TIME)\nprint(f'op: {kernels.TIME} ms')", "bench.py")
    project.write(".gitignore", "_version.py")
    project.write("python/_version.py", "")
    project.write("python/__init__.py", "from . import _version\nTIME = 10")
    project.commit()
    project.write("python/__init__.py", "from . import _version\nTIME = 12")
    project.tests("def test_not_a_benchmark(): note('ran')\ndef test_added(bench): bench(list, max_seconds=0.01)")
    # As setuptools installs an editable package whose folder has another name.
    finder = f"""
        import importlib.util, sys
        class Finder:
            def find_spec(name, *_):
                if name == "kernels":
                    return importlib.util.spec_from_file_location(name, {str(project.root / "python/__init__.py")!r})
        sys.meta_path.append(Finder)
    """
    installed = {"PYTHONPATH": str(project.write("../site/sitecustomize.py", finder).parent.resolve())}
    run = project.command("compare", "--against", "HEAD", "--rounds", "3", "--fail", "--json", **installed)
    assert project.notes == ["10", "12", "12", "10", "10", "12"]
    assert run.status == 1 and verdicts(run.json) == {"op": "regressed", "added": "new"}
    assert project.git("worktree", "list").count("\n") == 0 and project.summary().result["sessions"] == []
