"""Variants, tiers, retries, known gaps and tolerances."""

import pytest

from harness import SUITE


def test_each_variant_has_its_own_variables_arguments_and_identity(project):
    project.configure(
        SUITE
        + """
        env = { BACKEND = "none", SHARED = "yes" }
        variants.flash = { env = { BACKEND = "flash" } }
        variants.paged = { env = { BACKEND = "paged" }, args = ["-k", "attention"] }
        """
    )
    project.tests("""
        def test_attention(): assert os.environ["SHARED"] and os.environ["BACKEND"] == "flash"
        def test_other(): pass
    """)
    run = project.run()
    assert [(test["variant"], test["id"][18:], test["outcome"]) for test in run.result["tests"]] == [
        ("flash", "test_attention", "passed"),
        ("flash", "test_other", "passed"),
        ("paged", "test_attention", "failed"),
    ]
    assert run.result["filters"] == [] and "--suite main --variant paged --" in run.output
    summary = project.summary()
    assert "main[paged]" in summary.output
    assert len({(case.get("classname"), case.get("name")) for case in summary.junit.iter("testcase")}) == 3
    assert project.run("--variant", "flash").result["filters"] == ["--variant flash"]


def test_a_tier_selects_suites_and_meets_only_its_own_expectation(project):
    project.configure(SUITE + 'tiers = ["smoke", "nightly"]\n[suites.slow]\npaths = "slow"\ntiers = "nightly"')
    project.tests("def test_quick(): pass")
    project.tests("def test_slow(): assert False", "slow/test_slow.py")
    assert project.run("--tier", "smoke").outcomes == {"test_quick": "passed"}
    assert project.summary("--expect", "cpu").status == 4
    assert project.summary("--expect", "cpu", "--tier", "smoke").status == 0
    typo = project.run("--tier", "smok")
    assert typo.status == 2 and "did you mean 'smoke'" in typo.output


def test_a_suite_can_forbid_skips(project):
    project.configure(SUITE + "forbid-skips = true")
    project.tests("""
        def test_it(): pass
        def test_skips(): pytest.importorskip("renamed")
        @pytest.mark.requires("mxfp8")
        def test_declares(): pass
    """)
    run = project.run()
    assert run.status == 1 and run.outcomes["test_skips"] == "skipped"
    assert run.finding("forbidden_skip")["subject"] == "tests/test_it.py::test_skips"


FLAKY = """
    def tries(name):
        note(name)
        return pathlib.Path(os.environ["SCRATCH"], "notes").read_text().split().count(name)
    def test_steady(): tries("steady")
    def test_second_time(): assert tries("second") == 2
    def test_crashes_twice(): tries("crashes") == 3 or os.abort()
"""


def test_a_pass_on_retry_is_flaky_and_keeps_the_failure(project):
    project.configure(SUITE + "retries = 2")
    project.tests(FLAKY)
    run = project.run()
    assert run.status == 0 and len(project.notes) == 6
    assert run.outcomes == {"test_steady": "passed", "test_second_time": "flaky", "test_crashes_twice": "flaky"}
    assert run.test("test_crashes_twice")["reason"].startswith("passed on attempt 3, after: killed by SIGABRT")
    assert len(run.junit.findall(".//flakyFailure")) == 2


def test_retries_run_out_and_flakes_can_be_forbidden(project):
    project.configure(SUITE + "retries = 1\nforbid-flaky = true")
    project.tests(FLAKY + "    def test_then_skips(): assert tries('skips') == 2; pytest.skip()")
    run = project.run()
    assert run.status == 1 and run.kinds == ["forbidden_flake"]
    assert (run.outcomes["test_crashes_twice"], run.outcomes["test_then_skips"]) == ("crashed", "failed")


def test_a_known_gap_runs_and_excuses_only_what_it_declares(project):
    project.configure(SUITE + "timeout = 3")
    project.tests("""
        gap = pytest.mark.known_gap
        @gap("cpu", reason="no fp8 in the interpreter", error=NotImplementedError)
        def test_as_declared(): note("ran"); raise NotImplementedError("fp8")
        @gap("cpu", reason="upstream", error="not supported")
        def test_another_error(): raise TypeError("a new bug")
        @gap("gfx942", "nvidia", reason="elsewhere")
        def test_another_platform(): assert False
        @gap(reason="driver bug", outcome="crashed", error="SIGSEGV")
        def test_declared_crash(): ctypes.string_at(0)
        @gap(platforms=["cpu"], reason="deadlock", outcome="timed_out")
        def test_declared_hang(): hang()
        @gap("cpu", reason="only fails")
        def test_undeclared_crash(): os.abort()
    """)
    run = project.run()
    assert run.kinds == [] and project.notes == ["ran"]
    assert run.outcomes == {
        "test_as_declared": "known_gap",
        "test_another_error": "failed",
        "test_another_platform": "failed",
        "test_declared_crash": "known_gap",
        "test_declared_hang": "known_gap",
        "test_undeclared_crash": "crashed",
    }
    assert "NotImplementedError" in run.test("test_as_declared")["detail"]
    summary = project.summary()
    for report in (run.output, summary.output, str(summary.result), (summary.folder / "junit.xml").read_text()):
        assert "no fp8 in the interpreter" in report and "driver bug" in report


def test_gaps_in_the_configuration_cover_tests_files_and_scripts_and_stay_green(project):
    project.configure(
        SUITE
        + """
        [suites.ops]
        scripts = "op.py"
        [[gaps]]
        tests = ["tests/test_it.py::test_it[bf16-*]", "tests/test_import.py", "op.py"]
        platforms = "CPU"
        outcome = ["failed", "crashed"]
        reason = "vendored"
        """
    )
    project.tests("""
        @pytest.mark.parametrize("size", [1, 2])
        @pytest.mark.parametrize("dtype", ["bf16", "fp32"])
        def test_it(dtype, size): assert dtype == "fp32" or (size == 1 and os.abort())
    """)
    project.tests("import renamed", "tests/test_import.py")
    project.write("op.py", "assert False")
    run = project.run()
    assert run.status == 0 and run.counts == {"known_gap": 4, "passed": 2} and run.kinds == []


@pytest.mark.parametrize(
    ("marker", "status"),
    [("known_gap(reason='mended')", 1), ("known_gap(reason='mended', strict=False)", 0), ("xfail(reason='mended')", 0)],
)
def test_a_gap_that_passes_is_stale(project, marker, status):
    project.tests(f"@pytest.mark.{marker}\ndef test_it(): pass")
    run = project.run("-n", "0")
    assert run.status == status and run.outcomes == {"test_it": "passed"}
    assert "mended" in run.finding("stale_gap")["message"]


def test_tolerances_differ_by_platform_and_dtype_and_the_summary_says_why(project):
    project.configure(
        SUITE
        + """
        [[tolerances]]
        platforms = "cpu"
        dtypes = "bf16"
        values = { atol = 0.05 }
        reason = "sums in another order"
        [[tolerances]]
        platforms = "amd"
        values = { atol = 9, peak_mib = 9 }
        reason = "not this platform"
        """
    )
    project.tests("""
        def test_by_dtype(tolerance):
            assert tolerance("torch.bfloat16", atol=0.01, rtol=0.02) == {"atol": 0.05, "rtol": 0.02}
            assert tolerance("float32", atol=0.01) == {"atol": 0.01}
        @pytest.mark.tolerance("cpu", peak_mib=768, reason="the allocator rounds up")
        def test_a_bound(tolerance): assert tolerance(peak_mib=512) == {"peak_mib": 768}
    """)
    assert project.run().status == 0
    output = project.summary().output
    assert "cpu: atol=0.05 for bfloat16: sums in another order" in output
    assert "cpu: peak_mib=768: the allocator rounds up" in output and "not this platform" not in output


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize("body", ["import renamed", "def test_logs(): print('failed!')"])
def test_a_gap_that_pytest_counts_as_a_failure_is_still_green(project, workers, body):
    project.configure(SUITE + "fail-patterns = 'failed!'\n[[gaps]]\ntests = 'tests/test_gap.py'\nreason = 'upstream'")
    project.tests("def test_it(): pass")
    project.tests(body, "tests/test_gap.py")
    run = project.run("-n", workers)
    assert run.status == 0 and run.counts == {"passed": 1, "known_gap": 1}


def test_x_waits_for_the_retries(project):
    project.configure(SUITE + "retries = 2")
    project.tests(FLAKY)
    run = project.run("--", "-x")
    assert run.status == 0 and run.counts == {"passed": 1, "flaky": 2}
