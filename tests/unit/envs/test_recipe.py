import sys
from dataclasses import replace

import pytest

from harness import CPU, REPOSITORY
from kernelmatrix.config import load
from kernelmatrix.envs import interpreter, local_paths, pin_files, recipe, resolver
from kernelmatrix.envs.fingerprints import recipe_fingerprint
from kernelmatrix.envs.inventory import Inventory
from kernelmatrix.system.toml_files import read_toml
from machines import write

BASE = Inventory("/python", "3.12.1", "/prefix", (), (), {}, "")
PYTORCH = "https://download.pytorch.org/whl/"


def prepare(matrix, base=BASE):
    return recipe.prepare(matrix, next(iter(matrix.platforms.values())), base)


@pytest.mark.parametrize(
    ("system", "target", "pin", "index", "asked"),
    [
        ("linux", "cpu", "==2.13.0", "", ("torch==2.13.0+cpu", PYTORCH + "cpu")),
        ("linux", "v5e", "==2.13.0+cpu", "", ("torch==2.13.0+cpu", PYTORCH + "cpu")),
        (
            "linux",
            "gfx950",
            "==2.10.0",
            "https://m.invalid/rocm7.1",
            ("torch==2.10.0+rocm7.1", "https://m.invalid/rocm7.1"),
        ),
        ("linux", "sm_90", "==2.13.0", "", ("", "")),
        ("linux", "cpu", "===2.13.0", "", ("", "")),
        ("darwin", "cpu", "==2.13.0", "", ("", "")),
    ],
)
def test_the_build_of_torch_that_is_asked_for(resolve, monkeypatch, system, target, pin, index, asked):
    matrix = resolve(
        f"[platforms.p]\ntarget = '{target}'\ninstall = [{{ packages = 'torch{pin}', index = '{index}' }}]"
    )
    monkeypatch.setattr(sys, "platform", system)
    wanted = prepare(matrix)
    assert (wanted.torch, wanted.vendor_index) == asked


@pytest.mark.parametrize(
    ("toml", "file", "packages"),
    [
        ("", "", None),
        ("[build-system]\nrequires = []", "", ("-e .",)),
        ("", "setup.py", ("-e .",)),
        ("[project]\nname = 'My-Lib'", "my_lib/__init__.py", ("-e .",)),
        ("[project]\nname = 'only-tests'\ndependencies = ['numpy']", "", ("-r pyproject.toml",)),
        ("install = [{ packages = '-e .[dev]' }]", "setup.py", None),
        ("install-project = false", "setup.py", None),
    ],
)
def test_how_the_project_is_installed(resolve, tmp_path, toml, file, packages):
    write(tmp_path / (file or "unrelated"), "")
    step = prepare(resolve(CPU + toml)).project
    assert (step and step.packages) == packages


@pytest.mark.parametrize(
    ("changed", "rebuilds"),
    [
        ("included.txt", True),
        ("more.txt", True),
        ("vendored/module.py", True),
        ("install.sh", True),
        ("setup.py", True),
        ("csrc/kernel.cu", True),
        ("standing.txt", True),
        ("tests/kernels/test_a.py", False),
        ("vendored/build/output.py", False),
    ],
)
def test_the_fingerprint_follows_every_input_and_nothing_else(resolve, tmp_path, monkeypatch, changed, rebuilds):
    monkeypatch.setenv("UV_CONSTRAINT", str(write(tmp_path / "standing.txt", "a")))
    write(tmp_path / "pins.txt", "-c included.txt")
    for name in ("included.txt", "more.txt", "vendored/module.py", "install.sh", "setup.py"):
        write(tmp_path / name, "a")
    steps = "[{ packages = ['-r more.txt', './vendored'] }, { command = 'sh install.sh' }]"
    wanted = prepare(resolve(CPU + f"constraints = 'pins.txt'\ninstall = {steps}"))
    before = recipe_fingerprint(wanted)
    write(tmp_path / changed, "b")
    assert (recipe_fingerprint(wanted) != before) == rebuilds
    assert recipe_fingerprint(replace(wanted, base=replace(BASE, version="3.12.2"))) != recipe_fingerprint(wanted)


@pytest.mark.parametrize(
    ("python", "locked"), [("python3.12", "3.12"), ("/opt/bin/python3.13t", "3.13"), ("3.14t", "3.14")]
)
def test_a_python_command_is_locked_as_its_version(resolve, python, locked):
    assert resolver.python_versions(resolve(CPU + f"python = '{python}'").platforms["cpu"]) == [locked]


@pytest.mark.parametrize(
    ("package", "entries"),
    [
        ("dist/lib-*[test]", ["./dist/lib-1.0-cp312-cp312-linux_x86_64.whl[test]"]),
        ("./dist/*.whl", ["./dist/lib-1.0-cp312-cp312-linux_x86_64.whl", "./dist/tools-2.0-py3-none-any.whl"]),
        ("lib==1.*", ["lib==1.*"]),
        ("https://example.invalid/lib.whl?a=b", ["https://example.invalid/lib.whl?a=b"]),
    ],
)
def test_a_glob_gives_the_file_of_each_distribution_that_fits_this_python(tmp_path, package, entries):
    wheels = [f"lib-1.0-cp{n}-cp{n}-linux_x86_64.whl" for n in (311, 312)]
    for name in (*wheels, "lib-1.0.tar.gz", "tools-2.0-py3-none-any.whl"):
        write(tmp_path / "dist" / name, "")
    assert local_paths.expand_glob(package, tmp_path, "3.12.1", "cpu") == entries


@pytest.mark.parametrize(("is_free_threaded", "abi"), [(False, "cp314"), (True, "cp314t")])
def test_a_glob_tells_a_free_threaded_wheel_from_the_usual_one(tmp_path, is_free_threaded, abi):
    for tag in ("cp314", "cp314t"):
        write(tmp_path / f"lib-1.0-cp314-{tag}-linux_x86_64.whl", "")
    entries = local_paths.expand_glob("./*.whl", tmp_path, "3.14.0", "cpu", is_free_threaded=is_free_threaded)
    assert entries == [f"./lib-1.0-cp314-{abi}-linux_x86_64.whl"]


@pytest.mark.parametrize(
    ("version", "is_free_threaded", "fits"), [("3.14.1", True, True), ("3.14.1", False, False), ("3.13.5", True, False)]
)
def test_a_free_threaded_version_takes_only_that_build(version, is_free_threaded, fits):
    assert interpreter.fits("3.14t", replace(BASE, version=version, is_free_threaded=is_free_threaded)) == fits


def test_this_repositorys_pins_are_exact():
    for platform in load(REPOSITORY).platforms.values():
        pinned = pin_files.parse(pin_files.read_lines(platform.constraints))
        assert all(pin.exact_version or len(pin.requirement.url.rpartition("@")[2]) == 40 for pin in pinned)
        assert {pin.name for pin in pinned} >= {
            *platform.inherit,
            *(pin.name for pin in pin_files.install_requirements(platform)),
        }


def test_this_repositorys_noxfile_asks_for_what_the_package_needs():
    import nox.project

    needed = [each for each in read_toml(REPOSITORY / "pyproject.toml")["project"]["dependencies"] if ";" not in each]
    assert nox.project.load_toml(REPOSITORY / "noxfile.py")["dependencies"] == needed
