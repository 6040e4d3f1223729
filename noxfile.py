# /// script
# requires-python = ">=3.11"
# dependencies = ["click>=8.1", "filelock>=3.16", "jinja2>=3.1", "msgspec>=0.19", "nox>=2026.10.20",
#                 "packaging>=24", "platformdirs>=4", "pyyaml>=6", "rich>=13.8", "tomlkit>=0.13", "uv>=0.11"]
# ///
"""kernelmatrix's own matrix, and its checks."""

import sys
from pathlib import Path

import nox

# Other projects name kernelmatrix in the block above. This one must run the copy in its own checkout.
sys.path.insert(0, str(Path(__file__).parent / "src"))

import kernelmatrix.nox

kernelmatrix.nox.register()


def install_tools(session: nox.Session) -> None:
    tools = nox.project.dependency_groups(nox.project.load_toml(), "tests")
    session.install("--constraint=constraints/tests.txt", "--editable=.", *tools)


def run_linters(session: nox.Session) -> None:
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache", "--no-logo")


def run_pytest(session: nox.Session, *args: str) -> None:
    # Plain pytest, so that a bug in the runner cannot pass itself.
    session.run("pytest", "-p", "no:kernelmatrix", "--numprocesses=auto", "--maxprocesses=8", *args)


@nox.session(default=False, reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Run ruff, mypy and import-linter."""
    install_tools(session)
    run_linters(session)


@nox.session(default=False, reuse_venv=True)
def unit(session: nox.Session) -> None:
    """Run the quick tests. Arguments go to pytest, and a path among them takes the place of tests/unit."""
    install_tools(session)
    run_pytest(session, "--override-ini=testpaths=tests/unit", *session.posargs)


@nox.session(default=False, reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run the linters and all of kernelmatrix's own tests. Arguments go to pytest."""
    install_tools(session)
    run_linters(session)
    run_pytest(session, *session.posargs)


@nox.session(default=False, reuse_venv=True)
def docs(session: nox.Session) -> None:
    """Write the JSON Schemas and the table of findings in docs/ from the code."""
    session.install("--constraint=constraints/tests.txt", "--editable=.")
    session.run("python", "ci/generate_docs.py")


@nox.session(default=False, reuse_venv=True)
@nox.parametrize("version", ["3.6.0", "3.9.0"], ids=["3.6", "3.9"])
def triton(session: nox.Session, version: str) -> None:
    """Run the Triton tests on the oldest and the newest Triton that is supported, in both engines."""
    folder = session.env_dir.resolve() / "triton"
    if not (folder / f"triton-{version}.dist-info").exists():
        session.install("--no-deps", "--upgrade", f"--target={folder}", f"triton=={version}")
    session.run_install(sys.executable, "-m", "nox", "-s", "cpu", "--install-only", external=True)

    def run_tests(platform: str, names: str, **variables: str) -> None:
        env = {"PYTHONPATH": str(folder), "TRITON_CACHE_DIR": str(folder.with_name("cache")), **variables}
        files = [f"tests/kernels/test_{name}.py" for name in names.split()]
        # One type of each reference kernel is enough here: the matrix has the rest.
        selection = "not torch_and_triton or fp8 or bfloat16 and not eager"
        command = [".nox/cpu/bin/python", "-m", "pytest", "-q", "-n2", *files, "-k", selection, *session.posargs]
        session.run(
            *command, env={**env, "KERNELMATRIX_PLATFORM": platform, "PYTHONDONTWRITEBYTECODE": None}, external=True
        )

    run_tests("cpu", "native_on_cpu")
    run_tests("cpu", "triton_semantics torch_and_triton", CC="none")  # with no C compiler, the interpreter runs
    run_tests("cuda_emulated", "triton_semantics triton_operations gpu_semantics torch_and_triton")
    run_tests("rocm_gfx950_emulated", "torch_and_triton")  # the matrix runs all the files on an AMD target


@nox.session(default=False, reuse_venv=True, python="3.12")
def newest_jax(session: nox.Session) -> None:
    """Run the Pallas tests on an emulated TPU with the newest JAX that is supported. A scenario uses it too."""
    session.install("--constraint=constraints/tests.txt", "--editable=.", "jax==0.11.1", "pytest", "pytest-xdist")
    env = {"KERNELMATRIX_PLATFORM": "tpu_emulated"}
    session.run("pytest", "-q", "tests/kernels/test_jax_and_pallas.py", *session.posargs, env=env)


@nox.session(default=False, reuse_venv=True)
def speed(session: nox.Session) -> None:
    """Measure kernelmatrix against what it replaces. Arguments choose the rows."""
    session.install("--constraint=constraints/tests.txt", "--editable=.", "junitparser")
    session.run("python", "ci/speed", f"--folder={session.env_dir}/projects", *session.posargs)
