"""What a matrix misses."""

import json
import sys

import pytest

from harness import CPU

GPU = '[platforms.gpu]\ntarget = "sm_90"\nworkers = 0\nframeworks = []\n'
TEST = "def test_it(): pass"


def audit(project, *args):
    return project.command("audit", "--json", *args)


def merged_from_upstream(project):
    """Incident E: 40 files that came in with merges, three of them under names that CI does run."""
    lost = [f"tests/merged/test_op_{number}.py" for number in range(37)]
    for name in ("gemm", "norm", "attention"):
        project.write(f"tests/listed/test_{name}.py", TEST)
        lost.append(f"tests/jax/test_{name}.py")
    for path in lost:
        project.write(path, TEST)
    project.write("tests/jax/test_utils.py", "def make_inputs(): ...")
    project.write(".venv/lib/site-packages/numpy/test_core.py", TEST)
    return sorted(lost)


def test_incident_e_is_named_exactly(project):
    lost = merged_from_upstream(project)
    project.configure('[suites.main]\npaths = ["tests/listed", "tests/listed/test_nrom.py"]')
    run = audit(project)
    assert run.status == 1 and sorted(run.found("unreached")) == lost
    assert sorted(run.found("basename_collision")) == ["test_attention.py", "test_gemm.py", "test_norm.py"]
    assert "tests/jax/test_gemm.py never runs" in run.found("basename_collision")["test_gemm.py"]
    ((path, message),) = run.found("dangling").items()
    assert path == "tests/listed/test_nrom.py" and "did you mean 'tests/listed/test_norm.py'?" in message
    under_nox = project.nox("--no-venv", "-s", "cpu", "audit")
    assert all(path in under_nox.output for path in lost) and "wrong usage (exit 2)" in under_nox.output


def test_incident_e_from_an_existing_cis_junit_with_no_configuration(project):
    lost = merged_from_upstream(project)
    (project.root / "pyproject.toml").unlink()
    project.write("tests/listed/test_gemm.py", "import pytest\npytest.importorskip('flash_attn')")
    project.write(
        "tests/listed/test_norm.py",
        """
        import os, pytest
        class TestA:
            def test_x(self): os.environ.get("GPU") or pytest.skip("no GPU")
            def test_y(self): pytest.skip("needs 8")
        """,
    )
    for name, env in (("cpu", {}), ("gpu", {"GPU": "1"})):
        command = [sys.executable, "-m", "pytest", "tests/listed", f"--junitxml={name}.xml", "--rootdir=."]
        assert project.start(command, **env).status == 0
    run = audit(project, "--junit", "cpu.xml", "gpu.xml")
    assert run.status == 1 and sorted(run.found("unreached")) == lost and not (project.root / "results").exists()
    never = run.found("never_ran")
    assert sorted(never) == ["tests/listed/test_gemm.py", "tests/listed/test_norm.py::TestA::test_y"]
    assert "flash_attn" in never["tests/listed/test_gemm.py"]


def test_junit_that_gives_only_a_shared_basename_credits_neither_file(project):
    for folder in ("a", "b"):
        project.write(f"{folder}/test_x.py", TEST)
    project.write("j.xml", '<testsuite><testcase classname="test_x" name="test_it"/></testsuite>')
    project.write("k.xml", '<testsuite><testcase classname="a.test_x" name="test_it"/></testsuite>')
    run = audit(project, "--junit", "j.xml", "k.xml")
    assert run.status == 4 and "whether b/test_x.py ran is unknown" in run.found("unchecked")["test_x"]


def test_incident_b_gpu_tests_on_a_ci_that_has_only_cpus(project, machine):
    project.configure(platforms=CPU + GPU + 'emulate = "cpu"')
    project.tests(
        """
        def test_host(): pass
        @pytest.mark.parametrize("n", range(18))
        def test_kernel(n, target):
            if target.kind == "cpu": pytest.skip("needs a GPU")
        """
    )
    gpu_tests = sorted(f"tests/test_it.py::test_kernel[{n}]" for n in range(18))
    project.commit()
    assert "no results" in project.command("audit").output and project.run().status == 0
    run = audit(project)
    assert run.status == 0 and sorted(run.found("never_ran")) == gpu_tests and audit(project, "--fail").status == 1
    assert "warning[never_ran] (18): executed on no platform (skipped: needs a GPU)" in run.output
    project.emulate()
    run = audit(project)
    assert sorted(run.found("only_emulated")) == gpu_tests and not run.found("never_ran")

    machine.nvidia("9.0")
    assert project.run(platform="gpu").status == 0
    (project.root / "results/gpu").rename(project.scratch / "nightly")
    project.commit()
    assert audit(project, "results", str(project.scratch / "nightly")).json["findings"] == []


def test_each_way_of_losing_a_file_inside_a_suite(project):
    suites = """
        [suites.main]
        paths = ["tests"]
        args = ["--ignore=tests/test_args.py", "-m", "not slow"]
        exclude = [{ paths = "tests/test_excluded.py", reason = "needs a licence" }]
        [suites.tpu]
        paths = ["tpu"]
        requires = ["tpu"]
        [suites.scripts]
        scripts = "bench/test_*.py"
        [tool.kernelmatrix.audit]
        exclude = [{ paths = "vendored", reason = "not ours" }]
    """
    project.configure(suites, CPU + GPU + 'env = { ON_GPU = "1" }')
    for name in ("args", "conftest", "excluded", "gpu_only"):
        project.write(f"tests/test_{name}.py", TEST)
    ignoring = "import os\ncollect_ignore = ['test_conftest.py'] + ['test_gpu_only.py'] * ('ON_GPU' not in os.environ)"
    project.write("tests/conftest.py", ignoring)
    project.tests("@pytest.mark.slow\ndef test_slow(): pass", "tests/test_slow.py")
    project.tests("@pytest.mark.slow\ndef test_slow(): pass\ndef test_quick(): note('ran')", "tests/test_some.py")
    project.write("tests/test_program.py", "if __name__ == '__main__': pass")
    project.write("tests/test_needs_rocm.py", "import aiter")
    project.write("tests/test_aborts.py", "import os; os.abort()")
    for path in ("tpu/test_pallas.py", "bench/test_script.py", "vendored/test_theirs.py"):
        project.write(path, TEST)
    run = audit(project)
    causes = {
        "tests/test_args.py": "kept from it",
        "tests/test_conftest.py": "kept from it",
        "tests/test_slow.py": "all its tests are deselected",
        "tests/test_program.py": "finds no test",
        "tpu/test_pallas.py": "no platform can run",
    }
    found = run.found("unreached")
    assert found.keys() == causes.keys() and all(causes[path] in found[path] for path in causes)
    assert list(run.found("never_ran")) == ["tests/test_some.py::test_slow"] and project.notes == []
    assert sorted(run.found("not_collected")) == ["tests/test_aborts.py", "tests/test_needs_rocm.py"]


def test_declarations_that_point_at_nothing(project):
    declared = """
        [suites.main]
        paths = ["tests"]
        exclude = [{ paths = ["tests/test_old.py", "tests/test_it.py::test_b"], reason = "r" }]
        [[gaps]]
        tests = ["tests/test_it.py::test_a[1]", "tests/test_it.py::test_a[9]",
                 "tests/*.py::test_*", "tests/test_rocm.py::test_x"]
        reason = "r"
    """
    project.configure(declared)
    project.tests("@pytest.mark.parametrize('n', [1])\ndef test_a(n): pass\ndef test_b(): pass")
    project.write("tests/test_rocm.py", "import aiter")
    run = audit(project)
    assert run.status == 1 and sorted(run.found("dangling")) == ["tests/test_it.py::test_a[9]", "tests/test_old.py"]


def test_a_folder_that_no_job_ran_and_a_test_that_is_long_gone(project):
    project.configure('[suites.main]\npaths = ["tests"]\n[suites.nightly]\npaths = ["slow"]')
    project.write("slow/test_slow.py", TEST)
    project.tests("def test_it(): pass\ndef test_gone(): pytest.skip('no')")
    project.commit()
    project.run("--suite", "main")
    project.tests(TEST)
    assert list(audit(project).found("never_ran")) == ["slow/test_slow.py::test_it"]


def test_a_suite_that_cannot_be_collected_is_no_pass(project):
    project.configure('[suites.main]\npaths = ["tests"]\nargs = "--no-such-option"')
    project.tests(TEST)
    run = audit(project)
    assert run.status == 4 and "--no-such-option" in run.found("unchecked")["cpu"] and not run.found("unreached")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_baseline_accepts_old_debts_wherever_their_lines_move(project, encoding):
    project.configure(rest='[tool.kernelmatrix.audit]\nfail-on = ["skip_without_reason"]')
    project.write("tests/test_it.py", "import pytest\ndef test_a(): pytest.skip()")
    project.write("old/test_old.py", TEST)
    assert audit(project).status == 1 and audit(project, "--accept").status == 0
    baseline = project.root / "audit-baseline.json"
    baseline.write_text(baseline.read_text(), encoding)
    project.write("tests/test_it.py", "import pytest\n\n\ndef test_a(): pytest.skip()")
    assert audit(project).json["findings"] == []
    project.write("tests/test_it.py", "import pytest\ndef test_a(): pytest.skip()\ndef test_b(): pytest.skip()")
    (project.root / "old/test_old.py").rename(project.root / "old/test_new.py")
    run = audit(project)
    assert run.status == 1 and [each["subject"] for each in run.json["findings"]] == [
        "tests/test_it.py:3",
        "old/test_new.py",
        "audit-baseline.json",
    ]
    baseline.write_text("<<<<<<< HEAD")
    assert audit(project).status == 2


@pytest.mark.parametrize("platforms", [CPU, GPU], ids=["cpu", "only_a_gpu"])
def test_the_nox_session_makes_its_own_environment_and_leaves_results_alone(project, platforms):
    project.configure(platforms=platforms)
    project.tests(TEST)
    assert project.nox("-s", "audit").status == 0
    assert [each.name for each in (project.root / "results").iterdir()] == ["audit"]
    assert json.loads((project.root / "results/audit/audit.json").read_text())["test_files"] == 1


def test_a_folder_that_should_hold_results_and_has_none_is_no_pass(project):
    project.tests(TEST)
    assert audit(project, str(project.write("download/.keep", "").parent)).status == 4


def test_junit_from_a_subproject_goes_to_the_file_that_has_the_test(project):
    project.write("tests/test_a.py", TEST)
    project.write("pkg/tests/test_a.py", "def test_other(): pass")
    project.write("j.xml", '<testsuite><testcase classname="tests.test_a" name="test_other"/></testsuite>')
    assert list(audit(project, "--junit", "j.xml").found("unreached")) == ["tests/test_a.py"]


def test_an_upstream_that_only_the_device_has_does_not_stop_the_collection(project):
    platforms = CPU + GPU + 'constraints = "pins.txt"\n[upstreams.aiter]'
    project.configure('[suites.main]\npaths = ["tests"]\nplatforms = "gpu"', platforms)
    project.write("pins.txt", "aiter==1.0")
    project.tests("pytest.importorskip('aiter')")
    assert audit(project).json["findings"] == []
