"""Throw-away projects, and measuring a command in one."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
NOX = [sys.executable, "-m", "nox"]
KERNELMATRIX = [sys.executable, "-m", "kernelmatrix"]
FRAMEWORKS = ["torch", "triton", "jax"]
_PINS = REPOSITORY / "constraints/cpu.txt"
_MATRIX = """
[tool.kernelmatrix.platforms.cpu]
target = "cpu"
constraints = "pins.txt"
install = {install}

[tool.kernelmatrix.suites.main]
paths = ["tests"]
"""
_BY_HAND = f"""
import nox

@nox.session(venv_backend="virtualenv", reuse_venv=True)
def by_hand(session):
    session.install("-c", "pins.txt", *{FRAMEWORKS}, "pytest", "pytest-xdist")
    session.run("pytest", "tests", "--junitxml=junit.xml", *session.posargs)
"""


class Workshop:
    def __init__(self, folder):
        self._folder = folder

    def project(self, name, files, *, packages=(), suite=""):
        """With two noxfiles: ours, and by_hand.py."""
        root = self._folder / name
        files = {
            "pyproject.toml": _MATRIX.format(install=f"[{{ packages = {list(packages)} }}]" if packages else [])
            + suite,
            "pytest.ini": "",  # or pytest would take this repository's settings
            "pins.txt": f"-c {_PINS}\n",
            "noxfile.py": "import kernelmatrix.nox\n\nkernelmatrix.nox.register()\n",
            "by_hand.py": _BY_HAND,
            **files,
        }
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        return root


def run(command, root, *, status=0, watch=0.0, log=None, **env):
    """Its seconds; and with `watch`, the most that all its processes held at once, when looked at that often."""
    environ = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", **env}
    environ.pop("PYTHONDONTWRITEBYTECODE", None)
    started, most = time.monotonic(), 0
    with (log or root / "output.log").open("w") as output:
        process = subprocess.Popen(command, cwd=root, env=environ, stdout=output, stderr=output)
        while watch and process.poll() is None:
            most = max(most, _pss(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(watch)
        if process.wait() != status:
            sys.exit(f"{command} exited {process.returncode}; see {output.name}")
    return {"s": time.monotonic() - started} | ({"MB": most * 1024 / 1e6} if watch else {})


def _pss(top):
    """In KiB, with each shared page counted once."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family, total = [top], 0
    for pid in family:  # which grows
        family += [child for child, parent in parents.items() if parent == pid]
        with contextlib.suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0])
    return total
