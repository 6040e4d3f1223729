"""An emulated session among the others: its name, its environment, and what it may stand for."""

import pytest

from harness import CPU, REPOSITORY, SUITE
from machines import torch_version
from packages import wheel

GPU = '[platforms.gpu]\ntarget = ["gfx950", "gfx942"]\nemulate = "cpu"\n'


@pytest.fixture
def project(project):
    project.configure(platforms=CPU + GPU)
    project.tests("def test_it(target): note(f'{target.name} {target.emulated}')")
    return project


def test_it_is_labelled_everywhere_and_never_stands_for_the_device(project):
    run = project.emulate()
    assert run.status == 0 and project.notes == ["gfx950 True"] and "emulated on a CPU" in run.output
    assert [run.result[key] for key in ("session", "platform", "evidence")] == ["gpu_emulated", "gpu", "emulated"]
    assert run.junit.find(".//testcase").get("classname").startswith("gpu_emulated.")
    assert run.junit.find(".//property[@name='evidence']").get("value") == "emulated"

    summary = project.summary("--expect", "gpu")
    assert summary.status == 4 and "only emulated" in summary.finding("missing_result")["message"]
    summary = project.summary("--expect", "gpu_emulated")
    assert summary.status == 0 and summary.result["no_result"] == ["cpu", "gpu"]
    assert "1 passed in emulation, on gpu_emulated" in summary.output


def test_bare_nox_runs_it_and_only_its_own_tag_selects_it(project):
    assert project.nox("--no-venv").status == 0
    assert project.notes == ["cpu False", "gfx950 True"]
    project.forget_notes()
    assert project.nox("--no-venv", "-t", "emulated").status == 0 and project.notes == ["gfx950 True"]

    native = project.nox("--no-venv", "-t", "gpu", session="gpu")
    assert native.result["exit_status"] == 3 and project.notes == ["gfx950 True"]
    assert "`nox -s gpu_emulated`" in native.finding("no_device")["message"]
    assert "`kernelmatrix run gpu --emulate`" in project.run(platform="gpu").finding("no_device")["message"]


def test_it_leaves_a_real_device_alone(project, machine):
    machine.amd("gfx950", "gfx950")
    project.tests(
        """
        def test_it(): note(repr(os.environ["HIP_VISIBLE_DEVICES"]))
        @pytest.mark.requires(devices=2)
        def test_two(): pass
        """
    )
    run = project.emulate(HIP_VISIBLE_DEVICES="1")
    assert run.outcomes == {"test_it": "passed", "test_two": "unsupported"} and project.notes == ["''"]


def test_a_platforms_declarations_reach_it_and_it_can_have_its_own(project):
    suites = f"""
        {SUITE}platforms = "gpu"
        exclude = [{{ paths = "tests/test_it.py::test_race", platforms = "emulated", reason = "needs real waves" }}]
        [suites.other]
        paths = "tests"
        platforms = "cpu"
    """
    project.configure(suites, CPU + GPU + 'env = { GPU_ARCHS = "gfx950" }')
    project.tests(
        """
        def test_variables(): assert os.environ["GPU_ARCHS"] == "gfx950"
        def test_race(): pass
        @pytest.mark.known_gap("gpu", reason="on the device, and here")
        def test_gap(): assert False
        @pytest.mark.known_gap("gpu_emulated", reason="only here")
        def test_mended(): pass
        """
    )
    run = project.emulate()
    assert run.outcomes == {
        "test_variables": "passed",
        "test_race": "unsupported",
        "test_gap": "known_gap",
        "test_mended": "passed",
    }
    assert run.finding("stale_gap")["subject"].endswith("test_mended")


@pytest.mark.parametrize(("platform", "said"), [("cpu", "nothing to emulate"), ("plain", "set `emulate` in")])
def test_asking_for_one_that_is_not_configured(project, platform, said):
    project.configure(platforms=CPU + '[platforms.plain]\ntarget = "sm_90"')
    run = project.emulate(platform=platform)
    assert run.status == 2 and said in run.output


def test_it_has_the_devices_own_triton_where_that_can_be_had(project):
    wheels = project.scratch.parent / "wheels"
    for version in ("90.1", "90.2"):
        wheel(wheels, "triton", version)
    wheel(wheels, "torch", "1.90+cpu", {"torch/__init__.py": "", "torch/version.py": torch_version("cpu")})
    project.write("cpu.txt", f"-c {REPOSITORY}/constraints/common.txt\ntorch==1.90\ntriton==90.2\n")
    cpu = CPU + 'constraints = "cpu.txt"\ninstall = { packages = "torch" }\n'
    project.configure(platforms=cpu + GPU + 'constraints = "gpu.txt"\ninherit = ["torch", "triton"]')

    def install(pins):
        project.write("gpu.txt", pins)
        run = project.nox("-s", "gpu_emulated", "--install-only", PIP_FIND_LINKS=str(wheels))
        (found,) = project.root.glob(".nox/gpu_emulated/lib/*/site-packages/triton-*.dist-info")
        assert run.status == 0
        return found.stem, run.output

    triton, said = install("torch==1.89+rocm7.2\ntriton-rocm==90.1+rocm7.2.gitabc\n")
    assert triton == "triton-90.1" and "warning" not in said
    assert "note[substitution] torch: 1.90+cpu stands in for the 1.89 that gpu.txt:1 pins" in said
    triton, said = install("triton-rocm==90.3\n")
    assert triton == "triton-90.2" and "warning[substitution] triton: 90.2 stands in for the 90.3" in said
