"""The options of `run` mean the same after nox's `--`."""

import sys

import pytest

from harness import CPU

GPU = '[platforms.gpu]\ntarget = "gfx950"\nemulate = "cpu"\n'


@pytest.fixture
def project(project):
    project.configure(platforms=CPU + GPU)
    project.tests("def test_norm(target): note(f'{target.name} {target.emulated}')\ndef test_other(): note('other')")
    project.write("noxfile.py", "import kernelmatrix.nox\nkernelmatrix.nox.register()")
    return project


def test_both_ways_give_the_same_result(project):
    options, pytest_args = ["--emulate", "--json", "--suite=main", "--shard", "1/1", "-n0"], ["-knorm"]
    direct = project.command("run", "gpu", *options, "--", *pytest_args)
    nox = project.start([sys.executable, "-m", "nox", "--no-venv", "-s", "gpu", "--", *pytest_args, *options], "")
    assert (direct.status, nox.status) == (0, 0) and project.notes == ["gfx950 True"] * 2
    for key in ("session", "shard", "filters", "pytest_options"):
        assert nox.json[key] == direct.json[key]
    assert nox.json["command"] == ["nox", "--no-venv", "-s", "gpu_emulated", "--"]


def test_emulate_builds_the_environment_of_the_emulated_session(project):
    project.configure(platforms=CPU + "install-project = false\nframeworks = []\n" + GPU)
    assert project.nox("-s", "gpu", "--", "--emulate", "-knorm", session="gpu_emulated").status == 0
    assert [path.parent.name for path in project.root.glob(".nox/*/pyvenv.cfg")] == ["gpu_emulated"]


def test_an_option_without_its_value_is_wrong_usage(project):
    run = project.nox("--no-venv", "-s", "cpu", "--", "--tier")
    assert "'--tier' requires an argument" in run.output and "(exit 2)" in run.output and not project.notes
