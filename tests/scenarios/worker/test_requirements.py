"""`requires`, exclusions and the `target` fixture, in a run and under plain pytest."""

import sys

from harness import SUITE

ROCM = '[platforms.rocm]\ntarget = ["gfx950", "gfx942"]\n'
NEEDS = """
    requires = pytest.mark.requires
    @requires("mxfp8")
    def test_mxfp8(): pass
    @requires("fp8", "amd")
    def test_fp8_on_amd(target): note((target.name, target.device, target.fp8, "tf32" in target.features))
    @requires("gpu", "nvidia", "tpu")
    def test_others(): pass
    @requires("pallas")
    def test_pallas(): pass
    @requires("aiter")
    def test_aiter(): pass
    @requires("bf16", devices=2)
    def test_two(): pass
"""


def test_an_unmet_need_is_unsupported_with_its_reason(project, machine):
    machine.amd("gfx942")
    project.configure(platforms=ROCM)
    project.tests(NEEDS)
    run = project.run(platform="rocm")
    assert run.status == 0 and run.counts == {"passed": 1, "unsupported": 5}
    assert {name: run.test(name)["reason"] for name in run.outcomes if name != "test_fp8_on_amd"} == {
        "test_mxfp8": "needs mxfp8, which gfx942 lacks",
        "test_others": "needs nvidia or tpu, and this is gfx942",
        "test_pallas": "needs pallas, which gfx942 cannot run",
        "test_aiter": "needs aiter, and aiter is not installed",
        "test_two": "needs 2 devices, and this run has 1",
    }
    assert project.notes == ["('gfx942', 'cuda', 'float8_e4m3fnuz', True)"]


def test_gfx950_has_mxfp8_whatever_its_capability_number(project, machine):
    machine.amd("gfx950", "gfx950")
    project.configure(platforms=ROCM)
    project.tests(NEEDS)
    run = project.run(platform="rocm")
    assert run.outcomes["test_mxfp8"] == run.outcomes["test_two"] == "passed"
    assert project.notes == ["('gfx950', 'cuda', 'float8_e4m3fn', False)"]


def test_a_misspelt_marker_is_an_error_and_never_a_skip(project):
    project.tests("""
        @pytest.mark.requires("mxpf8")
        def test_name(): pass
        @pytest.mark.requires(device=2)
        def test_keyword(): pass
        @pytest.mark.known_gap("cpu")
        def test_no_reason(): assert False
    """)
    run = project.run()
    assert run.status == 1 and run.counts == {"failed": 3}
    assert "did you mean 'mxfp8'" in run.test("test_name")["reason"]
    assert "unexpected keyword argument 'device'" in run.test("test_keyword")["reason"]
    assert "'reason'" in run.test("test_no_reason")["reason"]


def test_a_suites_needs_and_exclusions_apply_before_any_import(project):
    project.configure(
        SUITE
        + """
        exclude = [
            { paths = ["tests/test_rocm", "tests/*_wave64.py"], platforms = "cpu", reason = "ROCm only" },
            { paths = "tests/test_it.py::test_slow*", reason = "takes an hour" },
            { paths = "tests/test_it.py", platforms = "nvidia", reason = "not here" },
        ]
        [suites.triton]
        paths = "triton_tests"
        requires = "triton"
        [suites.elsewhere]
        paths = "triton_tests"
        platforms = "rocm"
        """
        + ROCM
    )
    project.tests("def test_it(): pass\ndef test_slow_one(): note('ran')")
    for name in ("tests/test_rocm", "triton_tests"):
        project.tests("note('imported')", f"{name}/conftest.py")
        project.tests("note('imported')", f"{name}/test_a.py")
    project.tests("note('imported')", "tests/test_wave64.py")
    run = project.run()
    assert run.status == 0 and project.notes == []
    assert {test["id"]: test["reason"] for test in run.result["tests"] if test["outcome"] == "unsupported"} == {
        "tests/test_rocm/test_a.py": "excluded: ROCm only",
        "tests/test_wave64.py": "excluded: ROCm only",
        "tests/test_it.py::test_slow_one": "excluded: takes an hour",
        "triton_tests/test_a.py": "needs triton, and triton is not installed",
    }


def test_a_files_own_mark_excuses_its_import_only_when_the_need_is_unmet(project):
    project.tests("import triton\npytestmark = [pytest.mark.requires('triton')]", "tests/test_unmet.py")
    project.tests("import renamed\npytestmark = pytest.mark.requires('cpu')", "tests/test_met.py")
    run = project.run()
    assert run.outcomes == {"tests/test_unmet.py": "unsupported", "tests/test_met.py": "failed"}


def test_the_projects_own_fixtures_override_ours(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef target(): return 'theirs'")
    project.tests("def test_it(target): assert target == 'theirs'")
    assert project.run().outcomes == {"test_it": "passed"}


def test_a_target_of_the_users_own_is_detected_by_its_command_and_leased_by_its_mask(project):
    project.configure(
        platforms="""
        [targets.pvc]
        vendor = "intel"
        features = ["bf16", "xmx"]
        detect = ["printf", "Max 1550\\\\nMax 1550\\\\n"]
        mask = "ZE_AFFINITY_MASK"
        [platforms.xpu]
        target = "PVC"
        """
    )
    project.tests("""
        @pytest.mark.requires("xmx", "intel", devices=2)
        def test_it(target): note((target.device, os.environ["ZE_AFFINITY_MASK"]))
    """)
    assert project.run(platform="xpu").status == 0
    assert project.notes == ["('xpu', '0,1')"]


def test_plain_pytest_gets_the_markers_and_fixtures_of_the_detected_platform(project, machine):
    machine.amd("gfx942")
    project.configure(SUITE + ROCM)
    project.tests(NEEDS + "\n    @pytest.mark.known_gap('amd', reason='upstream')\n    def test_gap(): assert False")
    run = project.start([sys.executable, "-m", "pytest", "--strict-markers", "-n", "2"])
    assert run.status == 0 and "platform rocm (gfx942)" in run.output
    assert "1 passed, 5 skipped, 1 xfailed" in run.output


def test_plain_pytest_is_left_alone_in_a_project_without_our_table(project):
    project.write("pyproject.toml", "[project]\nname = 'other'\n")
    project.tests("""
        def test_it(request):
            assert "TRITON_INTERPRET" not in os.environ and "kernelmatrix.config" not in sys.modules
            with pytest.raises(pytest.FixtureLookupError):
                request.getfixturevalue("target")
    """)
    assert project.start([sys.executable, "-m", "pytest"]).status == 0
