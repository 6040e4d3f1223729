"""Real environments, built by uv from tiny wheels. pytest and xdist come from the package index."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import REPOSITORY, eventually
from machines import torch_version
from packages import BUILD_SYSTEM, backend, wheel

PLATFORM = '[platforms.cpu]\ntarget = "cpu"\nworkers = 0\nconstraints = "pins.txt"\n'
REPORT = """
    import importlib.metadata
    def test_it():
        found = [each for each in importlib.metadata.distributions() if each.name.startswith("km-")]
        note(" ".join(sorted(f"{each.name}={each.version}" for each in found)))
"""


def torch_wheel(folder, version, arch="cpu"):
    module = "def arange(*_, **__): raise NotImplementedError\n"
    wheel(folder, "torch", version, {"torch/__init__.py": module, "torch/version.py": torch_version(arch)})


@pytest.fixture
def wheels(project):
    folder = project.scratch.parent / "wheels"  # pip splits its settings at spaces
    for version in ("1.0", "2.0"):
        wheel(folder, "km-alpha", version)
    wheel(folder, "km-beta", "1.0", requires=["km-alpha"])
    project.env["PIP_FIND_LINKS"] = str(folder)
    project.write("pins.txt", f"-c {REPOSITORY}/constraints/common.txt\nkm-alpha==1.0\n")
    project.tests(REPORT)
    return folder


def installs(run):
    return (run.folder / "logs/install.log").exists()


def test_unchanged_means_no_installer_and_changed_means_exactly_the_new_pins(project, wheels):
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-beta" }]')
    first = project.nox("-s", "cpu")
    assert first.status == 0 and installs(first) and first.result["pins"]["km-alpha"] == "==1.0"
    project.write("pins.txt", (project.root / "pins.txt").read_text() + "# only a comment\n")
    assert not installs(project.nox("-s", "cpu"))
    project.write("pins.txt", "km-alpha==2.0")
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-alpha" }]')
    assert project.nox("-s", "cpu").status == 0
    assert project.notes == ["km-alpha=1.0 km-beta=1.0"] * 2 + ["km-alpha=2.0"]


def test_noxs_reuse_options(project, wheels):
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-alpha" }]')
    assert project.nox("--install-only").status == 0
    assert project.notes == [] and not (project.root / "results").exists()
    assert not installs(project.nox("-s", "cpu", "-r"))
    assert installs(project.nox("-s", "cpu", "--reuse-venv=never"))
    project.write("pins.txt", "km-alpha==2.0")
    kept = project.nox("-s", "cpu", "-R")
    assert kept.result["exit_status"] == 3 and not installs(kept)
    assert "1.0 is installed, but pins.txt:1 pins ==2.0" in kept.output


def test_an_environment_that_someone_changed_is_rebuilt(project, wheels):
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-alpha" }]')
    project.nox("--install-only")
    shutil.rmtree(next(project.root.glob(".nox/cpu/lib/*/site-packages/km_alpha-*")))
    assert "its packages changed" in project.nox("-s", "cpu").output and project.notes == ["km-alpha=1.0"]


def test_a_build_that_was_cut_short_is_never_reused(project, wheels):
    waiting = 'echo step >> "$SCRATCH/notes"; test -e "$SCRATCH/go" || sleep 1000'
    project.configure(platforms=PLATFORM + f"install = [{{ packages = 'km-alpha' }}, {{ command = '{waiting}' }}]")
    run = project.launch_nox("-s", "cpu")
    eventually(lambda: project.notes)
    run.process.kill()
    run.wait()
    eventually(lambda: not project.processes())
    assert run.result["finished"] is False
    project.release()
    assert project.nox("-s", "cpu", "-R").status == 0
    assert project.notes == ["step", "step", "km-alpha=1.0"]


def test_steps_run_in_order_with_their_options_and_the_project_is_installed(project, wheels):
    project.write("extension/pyproject.toml", BUILD_SYSTEM)
    building = "import km_alpha; assert (os.environ['ARCHS'], os.environ['JOBS']) == ('gfx950', '2')"
    project.write("extension/backend.py", backend("km-extension", before=building))
    project.write("backend.py", backend("km-project"))
    steps = """
        env = { ARCHS = "gfx950" }
        install = [
            { packages = "km-beta", no-deps = true },
            { command = ["python", "-c", "import importlib.util as u; assert not u.find_spec('km_alpha')"] },
            { command = "pip install --no-index km-alpha" },
            { packages = "./extension", no-build-isolation = true, env = { JOBS = 2 } },
        ]
    """
    project.configure(platforms=PLATFORM + steps, rest=BUILD_SYSTEM)
    assert project.nox("-s", "cpu").status == 0
    assert project.notes == ["km-alpha=1.0 km-beta=1.0 km-extension=1.0 km-project=1.0"]


def test_a_change_to_native_sources_rebuilds_only_the_project(project, wheels):
    project.write("backend.py", backend("km-project", before="open(os.environ['SCRATCH'] + '/builds', 'a').write('x')"))
    project.write("csrc/kernel.cu", "// one")
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-beta" }]', rest=BUILD_SYSTEM)
    project.nox("--install-only")
    builds = (project.scratch / "builds").read_text()
    project.write("csrc/kernel.cu", "// two")
    again = project.nox("-s", "cpu")
    assert "native sources have changed" in again.output and "km-beta" not in again.output
    assert len((project.scratch / "builds").read_text()) > len(builds)


def test_a_failed_install_exits_3_with_the_installers_reason(project, wheels):
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-alpha==2.0" }]')
    run = project.nox("-s", "cpu")
    assert run.result["exit_status"] == 3 and "km-alpha==1.0" in run.finding("install_failed")["message"]


def test_the_vendors_index_is_asked_only_when_the_users_sources_lack_the_build(project, wheels, index):
    folder, url, asked = index
    torch_wheel(wheels, "0.0.7", "sm_90")
    torch_wheel(folder / "whl/cpu/torch", "0.0.7+cpu")
    project.write("pins.txt", "torch==0.0.7")
    project.configure(
        platforms=PLATFORM + f'frameworks = []\ninstall = [{{ packages = "torch", index = "{url}/whl/cpu" }}]'
    )
    assert project.nox("-s", "cpu").result["versions"]["torch"] == "0.0.7+cpu" and asked
    asked.clear()
    torch_wheel(wheels, "0.0.7+cpu")
    assert project.nox("-s", "cpu", "-N").result["versions"]["torch"] == "0.0.7+cpu" and not asked


def test_an_unpinned_torch_comes_from_the_vendor_even_if_the_users_sources_have_a_newer_one(project, wheels, index):
    folder, url, _ = index
    torch_wheel(wheels, "0.0.8", "sm_90")
    torch_wheel(folder / "whl/cpu/torch", "0.0.7+cpu")
    step = f'{{ packages = "torch<0.1", index = "{url}/whl/cpu" }}'
    project.configure(platforms=PLATFORM + f"frameworks = []\ninstall = [{step}]")
    assert project.nox("-s", "cpu").result["versions"]["torch"] == "0.0.7+cpu"


def test_an_index_in_pips_configuration_file_is_used(project, wheels, index):
    folder, url, _ = index
    wheel(folder / "km-gamma", "km-gamma", "3.0")
    config = project.write("pip.conf", f"[install]\nextra-index-url =\n    {url}\n")
    project.configure(platforms=PLATFORM + 'install = [{ packages = "km-gamma" }]')
    assert project.nox("-s", "cpu", PIP_CONFIG_FILE=str(config)).status == 0
    assert project.notes == ["km-gamma=3.0"]


def test_a_git_upstream_is_installed_and_verified_by_commit(project, wheels):
    upstream = wheels.parent / "upstream"
    project.write(upstream / "pyproject.toml", BUILD_SYSTEM)
    project.write(upstream / "backend.py", backend("km-upstream"))
    first, second = project.commit(upstream), project.commit(upstream)
    config = PLATFORM + '%s\n[upstreams.km_upstream]\ndistribution = "km-upstream"'
    project.write("pins.txt", f"km-upstream @ git+{upstream.as_uri()}@{first}")
    project.configure(platforms=config % "")
    assert "is not installed, but it is an upstream" in project.run().finding("pin_mismatch")["message"]
    project.configure(platforms=config % 'install = [{ packages = "km-upstream" }]')
    assert first in project.nox("-s", "cpu").result["versions"]["km-upstream"]
    project.write("pins.txt", f"km-upstream @ git+{upstream.as_uri()}@{second}")
    assert project.nox("-s", "cpu", "-R").kinds == ["pin_mismatch"]


@pytest.fixture
def container(project, machine, wheels):
    """A ROCm image's own virtual environment, first on PATH, and a package that wants another torch."""
    machine.amd("gfx950")
    venv = project.scratch / "container"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    machine.site = next(venv.glob("lib/*/site-packages"))
    machine.torch("gfx950")
    machine.package("triton-rocm", "3.6.0+rocm7")
    del machine.env["PYTHONPATH"]
    machine.env["PATH"] = f"{venv / 'bin'}:{machine.env['PATH']}"
    torch_wheel(wheels, "0.0.9", "sm_90")
    wheel(wheels, "km-needy", "1.0", requires=["torch<1", "triton"])
    project.write("pins.txt", "torch==2.13.0\ntriton==3.6.0")
    return '[platforms.cpu]\ntarget = "gfx950"\nconstraints = "pins.txt"\ninherit = ["torch", "triton"]\n'


def test_a_layer_keeps_the_containers_torch_and_triton(project, machine, container):
    project.configure(platforms=container + 'install = [{ packages = "km-needy" }]')
    project.tests("import torch, km_needy\ndef test_it(): note(torch.__file__)")
    before = sorted(os.listdir(machine.site))
    run = project.nox("-s", "cpu")
    assert run.status == 0 and project.notes == [str(machine.site / "torch/__init__.py")]
    assert "triton" not in run.result["versions"] and sorted(os.listdir(machine.site)) == before


def test_a_step_that_covers_the_containers_torch_is_caught(project, container):
    project.write("pins.txt", "")
    project.configure(platforms=container + 'install = [{ command = "pip install --no-index torch==0.0.9" }]')
    run = project.nox("-s", "cpu")
    assert run.result["exit_status"] == 3 and project.notes == []
    assert "is a CUDA build, but cpu needs a ROCm build" in run.output and "should be inherited" in run.output


@pytest.mark.parametrize(
    ("setting", "said"), [('python = ">=4"', "found no Python >=4"), ('inherit = "km-absent"', "without km-absent")]
)
def test_no_fitting_python_exits_3(project, wheels, setting, said):
    project.configure(platforms=PLATFORM + setting)
    run = project.nox("-s", "cpu")
    assert run.result["exit_status"] == 3 and said in run.finding("no_python")["message"]


def test_run_verifies_the_current_interpreter_and_unpinned_records_the_mismatch(project, machine, wheels):
    machine.package("km-alpha", "2.0")
    project.configure(platforms=PLATFORM)
    project.write("pins.txt", "KM_Alpha == 1.0\nnot-installed==5")
    strict = project.run()
    assert strict.status == 3 and strict.kinds == ["pin_mismatch"] and project.notes == []
    loose = project.run("--unpinned")
    assert loose.status == 0 and loose.finding("pin_mismatch")["severity"] == "warning"
    assert "NOT AS PINNED" in project.summary().output


def test_two_tritons_are_refused(project, machine):
    machine.package("triton", "3.6.0")
    machine.package("pytorch-triton-rocm", "3.5.0")
    project.tests("def test_it(): pass")
    run = project.run()
    assert run.status == 3 and "triton 3.6.0 and pytorch-triton-rocm 3.5.0" in run.finding("wrong_build")["message"]


def test_the_oldest_pytest_and_xdist_work_and_older_ones_are_refused(project, machine, wheels):
    """The other scenarios run on the newest. This is on the oldest Python too, where there is one."""
    project.write("pins.txt", "pytest==8.0.0\npytest-xdist==3.5.0")
    project.configure(platforms=PLATFORM.replace("workers = 0", 'workers = 2\npython = ["3.10", ">=3.10"]'))
    project.tests("pass", "tests/conftest.py")
    project.tests("import renamed", "tests/test_import.py")
    project.tests("""
        @pytest.fixture(scope="module")
        def wide(): os.environ["WIDE"] = "1"
        def test_sees_only_the_worker_side(wide):
            import kernelmatrix.model, kernelmatrix.worker
            for name in ("kernelmatrix.config", "nox", "click"):
                with pytest.raises(ImportError): __import__(name)
        def test_crashes(): os.abort()
        def test_fails(): raise ValueError("\\ud800")
        def test_poison(): raise RuntimeError("CUDA error: an illegal memory access was encountered")
        def test_bench(bench): bench(list)
        @pytest.mark.requires("mxfp8")
        def test_fp8(): pass
    """)
    run = project.nox("-s", "cpu")
    assert run.counts == {"passed": 2, "crashed": 1, "failed": 3, "unsupported": 1} and run.kinds == []
    machine.package("pytest", "7.4.4")
    project.write("pins.txt", "")
    assert "needs pytest>=8" in project.run("--unpinned").finding("broken_environment")["message"]


def test_a_lock_left_by_a_killed_build_is_cleared(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(2))
        def test_build(i):
            lock = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "py311/op/lock")
            lock.parent.mkdir(parents=True, exist_ok=True)
            while lock.exists(): time.sleep(0.01)
            with lock.open("x"):
                i or os.abort()
    """)
    for _ in range(2):
        assert project.run("-n", "1").outcomes == {"test_build[0]": "crashed", "test_build[1]": "passed"}


def test_a_flat_project_is_importable_though_setuptools_takes_results_for_a_package(project, wheels):
    project.configure(platforms=PLATFORM, rest='[project]\nname = "flat"\nversion = "1"\ndependencies = ["km-alpha"]')
    project.write("flat/__init__.py", "")
    project.tests("def test_it(): subprocess.run([sys.executable, '-c', 'import flat, km_alpha'], cwd='/', check=True)")
    assert project.nox("-s", "cpu").outcomes == {"test_it": "passed"}


def test_a_layer_stays_within_what_the_inherited_packages_need(project, machine, wheels, container):
    metadata = next(machine.site.glob("torch-*/METADATA"))
    metadata.write_text(metadata.read_text() + "Requires-Dist: km-alpha<2\nRequires-Dist: km-beta<1; extra == 'x'\n")
    project.configure(platforms=container + 'install = [{ packages = "km-beta" }]')
    assert project.nox("-s", "cpu").status == 0 and project.notes == ["km-alpha=1.0 km-beta=1.0"]


def test_the_pins_in_a_steps_requirements_file_are_verified(project, machine, wheels):
    machine.package("km-alpha", "1.0")
    project.write("more.txt", "./a-folder\nkm-absent\nkm-alpha>1")
    project.configure(platforms=PLATFORM + 'install = [{ packages = "-r more.txt" }]')
    project.write("pins.txt", "")
    run = project.run()
    assert run.status == 3 and "more.txt:2 asks for it" in run.output and "more.txt:3 pins >1" in run.output


def test_a_pinned_package_that_a_suites_path_hides_is_a_mismatch(project, machine, wheels):
    machine.package("km-alpha", "1.0")
    project.write("checkout/km_alpha/__init__.py", "")
    project.write("pins.txt", "km-alpha==1.0")
    project.configure(f'[suites.a]\npaths = "tests"\nenv.PYTHONPATH = "checkout:{machine.site}"', PLATFORM)
    run = project.run()
    assert run.status == 3 and "`import km_alpha` finds" in run.finding("pin_mismatch")["message"]
