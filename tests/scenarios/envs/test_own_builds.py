"""What is tested is this commit's build: never its last release, and never yesterday's wheel."""

import shutil
import sys

import pytest

from harness import REPOSITORY
from packages import BUILD_SYSTEM, Upstream, backend, wheel

PLATFORM = '[platforms.cpu]\ntarget = "cpu"\nworkers = 0\nconstraints = "pins.txt"\n'
COMMON = f"-c {REPOSITORY}/constraints/common.txt\n"


def build(project, says, version="1.1.dev5"):
    """This commit's wheel, in place of the last one."""
    shutil.rmtree(project.root / "dist", ignore_errors=True)
    wheel(project.root / "dist", "km-lib", version, {"km_lib/__init__.py": f"SAYS = {says!r}"})
    shutil.copytree(project.root / "dist", project.root.with_name("wheelhouse"), dirs_exist_ok=True)


@pytest.fixture
def library(project):
    """A project whose last release is on an index, with packages that bring it in or overwrite it."""
    index = project.scratch.parent / "wheels"
    wheel(index, "km-lib", "1.0", {"km_lib/__init__.py": "SAYS = 'release'"})
    wheel(index, "km-up", "1.0", requires=["km-lib==1.0"])
    wheel(index, "km-nightly", "1.0", {"km_lib/__init__.py": "SAYS = 'nightly'"})
    project.env["PIP_FIND_LINKS"] = str(index)
    project.write("pins.txt", COMMON)
    project.tests("import km_lib\ndef test_it(): note(km_lib.SAYS)")
    build(project, "first")
    return project


def install(project, *steps, more="install-project = false"):
    project.configure(platforms=f"{PLATFORM}{more}\ninstall = [{', '.join(f'{{ {step} }}' for step in steps)}]")
    return project.nox("-s", "cpu")


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ("packages = './dist/*.whl'", "packages = 'km-up'", "install[1] (km-up) replaced it with 1.0 from an index"),
        ("packages = './dist/*.whl'", "command = 'uv pip uninstall km-lib'", "km-lib) removed it"),
        ("packages = './dist/*.whl'", "packages = 'km-nightly'", "which overwrote km_lib/__init__.py"),
        ("command = 'uv pip install -f dist km-lib==1.1.dev5'", "packages = 'km-up'", "(km-up) replaced it"),
    ],
    ids=["replaced", "removed", "overwritten", "found in a folder"],
)
def test_a_later_step_may_not_undo_an_earlier_ones_build(library, first, second, said):
    run = install(library, first, second)
    assert run.result["exit_status"] == 3 and said in run.finding("wrong_build")["message"] and library.notes == []


def test_a_build_that_is_put_back_stands_and_the_result_says_where_it_was_imported_from(library):
    run = install(library, "packages = './dist/*.whl'", "packages = 'km-up'", "packages = 'dist/km_lib-*.whl'")
    (path,) = run.result["imported"]["km_lib"]
    assert library.notes == ["first"] and path.startswith(".nox/cpu/") and path.endswith("site-packages/km_lib")


def test_a_glob_must_match_one_version(library):
    wheel(library.root / "dist", "km-lib", "1.1.dev4")
    run = install(library, "packages = './dist/*.whl'")
    assert "several versions of km-lib (1.1.dev4, 1.1.dev5)" in run.finding("install_failed")["message"]
    assert "./built/*.whl matches nothing" in install(library, "packages = './built/*.whl'").output


@pytest.mark.parametrize(
    "step",
    [
        "packages = './dist/*.whl'",
        "packages = '-r wheels.txt'",
        "packages = 'km-lib==1.1.dev5', env = { UV_FIND_LINKS = 'dist' }",
        "packages = 'km-lib==1.1.dev5', env = { UV_FIND_LINKS = '../wheelhouse' }",
        "command = 'sh install.sh', inputs = []",
        "command = 'uv pip install --find-links=dist km-lib==1.1.dev5', inputs = []",
    ],
)
def test_a_wheel_with_the_same_name_and_other_bytes_is_installed_anew(library, step):
    library.write("wheels.txt", "./dist/km_lib-1.1.dev5-py3-none-any.whl")
    library.write("install.sh", "uv pip install dist/*.whl")
    install(library, step)
    again = install(library, step)
    assert "nothing has changed" in again.output and again.kinds == []
    build(library, "second")
    install(library, step)
    assert library.notes == ["first", "first", "second"]


@pytest.mark.parametrize("entry", ["./lib", "-r local.txt"])
def test_a_changed_folder_is_built_anew(library, entry):
    library.write("local.txt", "./lib")
    library.write("lib/pyproject.toml", BUILD_SYSTEM)
    library.write("lib/backend.py", backend("km-lib", "{'km_lib/__init__.py': open('code.txt').read()}"))
    for says in ("first", "second"):
        library.write("lib/code.txt", f"SAYS = {says!r}")
        install(library, f"packages = '{entry}'")
    assert library.notes == ["first", "second"]


SETUP = """
    import os, pathlib, setuptools
    pathlib.Path("src/km_lib/_build.py").write_text(f"MODE = {os.environ.get('KM_MODE', 'plain')!r}")
    setuptools.setup(name="km-lib", version="1.1", package_dir={"": "src"}, packages=["km_lib"])
"""


@pytest.fixture
def built_by_setuptools(library):
    library.write("setup.py", SETUP)
    library.write("src/km_lib/__init__.py", "from ._build import MODE as SAYS\nfrom . import ops")
    library.write("src/km_lib/ops.py", "")
    return library


def test_setuptools_builds_afresh_and_for_the_variables_that_it_reads(built_by_setuptools):
    project = built_by_setuptools
    install(project, "packages = '.'")
    project.nox("-s", "cpu", KM_MODE="fast")
    assert project.notes == ["plain", "fast"]
    (project.root / "src/km_lib/ops.py").unlink()
    assert "ImportError" in project.nox("-s", "cpu", KM_MODE="fast").test("tests/test_it.py")["reason"]


def test_a_source_archive_is_built_afresh_for_another_target(built_by_setuptools):
    project = built_by_setuptools
    project.write("setup.py", SETUP.replace("KM_MODE", "GPU_ARCHS"))
    assert project.start([project.python, "-m", "uv", "build", "--sdist", "--out-dir=built"]).status == 0
    for target in ("gfx942", "gfx950"):
        project.env["GPU_ARCHS"] = target
        install(project, "packages = './built/*.tar.gz'")
    assert project.notes == ["gfx942", "gfx950"]


def test_the_project_is_not_installed_again_over_a_commands_build(built_by_setuptools):
    step = "command = 'uv pip install .', inputs = 'src', env = { KM_MODE = 'fast' }"
    assert install(built_by_setuptools, step, more="").status == 0 and built_by_setuptools.notes == ["fast"]


def test_a_checkout_that_hides_the_installed_wheel_is_named(library):
    library.write("km_lib/__init__.py", "SAYS = 'checkout'")
    assert install(library, "packages = './dist/*.whl'").kinds == ["hidden_build"] and library.notes == ["checkout"]


def test_a_command_is_run_again_when_its_inputs_change_and_is_doubted_without_any(library):
    library.write("make.sh", 'cp code/lib.txt "$VIRTUAL_ENV"/lib/*/site-packages/ && cd "$VIRTUAL_ENV"/lib/*/site-*')
    library.write("make.sh", (library.root / "make.sh").read_text() + " && mv lib.txt km_lib.py")
    library.write("code/lib.txt", "SAYS = 'first'")
    assert install(library, "command = 'sh make.sh'").kinds == []
    assert install(library, "command = 'sh make.sh'").kinds == ["unchecked_reuse"]
    assert "cod matches nothing" in install(library, "command = 'sh make.sh', inputs = 'cod'").output
    install(library, "command = 'sh make.sh', inputs = 'code'")
    library.write("code/lib.txt", "SAYS = 'second'")
    assert "its recipe changed" in library.nox("-R", "-s", "cpu").finding("unchecked_reuse")["message"]
    assert library.nox("-s", "cpu").kinds == [] and library.notes == [*["first"] * 4, "second"]


def test_an_installed_copy_that_is_not_the_checkouts_code_is_refused(project, machine):
    project.write("src/km_lib/__init__.py", "__version__ = 'dev'\nSAYS = 'new'")
    project.tests("import km_lib\ndef test_it(): pass")
    copy = project.scratch / "site-packages/km_lib/__init__.py"
    copy.parent.mkdir(parents=True)
    project.env["PYTHONPATH"] = str(copy.parent.parent)
    copy.write_text("__version__ = '1.1'\nSAYS = 'new'")
    run = project.run()
    assert run.status == 0 and run.result["imported"] == {"km_lib": [str(copy.parent)]}
    copy.write_text("__version__ = '1.0'\nSAYS = 'old'")
    run = project.run()
    assert run.status == 3 and "differs in src/km_lib/__init__.py" in run.finding("wrong_build")["message"]
    project.configure(platforms=PLATFORM)
    project.write("pins.txt", "km-lib>=1")
    project.write("src/types.py", "")
    assert project.run().finding("wrong_build")["subject"] == "km_lib" and project.run("--unpinned").status == 0
    (project.root / "src/types.py").unlink()
    assert project.run(PYTHONPATH="src").result["imported"] == {"km_lib": ["src/km_lib"]}


def test_an_upstream_is_built_again_for_the_variables_that_its_build_reads(project):
    up = Upstream(project)
    (up.root / "setup.py").write_text("from switches import read")
    (up.root / "switches.py").write_text("import os; os.environ.get('WITH_FANCY_OPS'); os.environ.get('MAX_JOBS')")
    project.write("pins.txt", COMMON + up.pin(up.release("v1")))
    project.tests("def test_it(): pass")
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-up" }]\n[upstreams.up]\ndistribution = "km-up"')
    builds = []
    for shell in ({}, {"MAX_JOBS": "4", "EDITOR": "ed"}, {"WITH_FANCY_OPS": "1"}, {"ENABLE_CK": "0"}, {}):
        assert project.nox("-s", "cpu", **shell).status == 0
        builds.append(len(up.builds))
    assert builds == [1, 1, 2, 3, 3]


@pytest.mark.parametrize("isolated", [True, False])
def test_an_upstream_is_built_again_for_another_version_of_a_build_requirement(library, isolated):
    up = Upstream(library)
    described = up.root / "pyproject.toml"
    described.write_text(described.read_text().replace("requires = []", "requires = ['km-binder']"))
    noting = "__import__('km_binder').VERSION"
    (up.root / "backend.py").write_text((up.root / "backend.py").read_text().replace("'built'", noting))
    commit = up.release("v1")
    steps = f"[{{ packages = ['km-binder', 'km-lib'] }}, {{ packages = 'km-up', no-build-isolation = {not isolated} }}]"
    upstream = '[upstreams.up]\ndistribution = "km-up"'
    library.configure(platforms=f"{PLATFORM}install = {steps.lower()}\n{upstream}")
    for version in ("1.0", "2.0"):
        wheel(library.scratch.parent / "wheels", "km-binder", version)
    for version in ("1.0", "2.0", "1.0"):
        library.write("pins.txt", f"{COMMON}{up.pin(commit)}\nkm-binder=={version}")
        assert library.nox("-s", "cpu").status == 0
    assert up.builds == ["1.0", "2.0"]


def test_a_python_that_is_given_as_a_command_is_that_version(project, machine):
    minor = sys.version_info.minor
    project.tests("def test_it(): pass")
    (machine.root / "bin/snake").write_text(f"#!/bin/sh\necho 3.{minor + 1}")
    (machine.root / "bin/snake").chmod(0o755)
    for python, status in {f"python3.{minor}": 0, f"python3.{minor + 1}": 3, "snake": 3, sys.executable: 0}.items():
        project.configure(platforms=f'[platforms.cpu]\ntarget = "cpu"\nworkers = 0\npython = "{python}"')
        assert project.run().status == status, python
