"""The environment variables, caches and imports that a run's processes start with."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .. import model, worker
from ..hardware import masks
from ..model import tpus
from ..model.plan import Plan
from ..worker.processes.command_lines import PACKAGE

SCRIPT_RUNNER = "run_script.py"
# A run that a test starts is no part of that test's own pytest session.
_OUTER_SESSION = ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_TESTRUNUID", "PYTEST_CURRENT_TEST", "KERNELMATRIX_PROCESS")
_SCRIPT_RUNNER_SOURCE = f"""\
#!/usr/bin/env python3
from {PACKAGE}.worker.scripts.script_runner import main

if __name__ == "__main__":
    main()
"""
_NO_DEVICE = {"JAX_PLATFORMS": "cpu", masks.CUDA: "", masks.HIP: ""}
_JAX_PLATFORMS = {"nvidia": "cuda,cpu", "amd": "rocm,cpu", "google": "tpu,cpu"}


def expose_worker(cache: Path) -> None:
    """Make a folder for PYTHONPATH that holds our `worker` and `model`, and nothing else of the host's."""
    site = cache / "site"
    # With no __init__.py, the second gives way to a full copy of kernelmatrix, if there is one.
    for package in (PACKAGE, "kernelmatrix"):
        (site / package).mkdir(parents=True, exist_ok=True)
        for part in (model, worker):
            source = Path(str(part.__file__)).parent
            link = site / package / source.name
            link.unlink(missing_ok=True)
            link.symlink_to(source)
    # A file, because that is what launchers such as torchrun and mpirun take.
    runner = site / SCRIPT_RUNNER
    runner.write_text(_SCRIPT_RUNNER_SOURCE)
    runner.chmod(0o755)


@dataclass(frozen=True)
class Environ:
    inherited: Mapping[str, str]
    plan: Plan

    def with_variables(self, configured: Mapping[str, str]) -> dict[str, str]:
        """From weakest to strongest: our defaults, the user's shell, the target's needs, the configuration."""
        target = self.plan.platform.target
        environ = self._defaults()
        environ |= {name: value for name, value in self.inherited.items() if not name.startswith(_OUTER_SESSION)}
        if target.kind == "cpu":
            environ |= _NO_DEVICE
        if "triton" in target.interpreted:
            environ["TRITON_INTERPRET"] = "1"
        environ |= configured
        if target.emulated:  # the configuration speaks of the real device, so here it gives way
            environ |= {**_NO_DEVICE, "TRITON_CACHE_DIR": f"{self.plan.cache}/triton", **tpus.without_a_chip(target)}
            environ.pop("TRITON_INTERPRET", None)  # with it, nothing could be compiled
        if masks.ROCR in self.inherited:  # the leases count inside it
            environ[masks.ROCR] = self.inherited[masks.ROCR]
        if not environ.get("PYTHONHASHSEED", "").isdigit():
            environ["PYTHONHASHSEED"] = "0"  # or workers would disagree on the order of a set of parameters
        paths = [environ.get("PYTHONPATH"), f"{self.plan.cache}/site"]
        return {**environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def _defaults(self) -> dict[str, str]:
        cache, logs = self.plan.cache, f"{self.plan.results}/logs"
        defaults = {
            "TRITON_CACHE_DIR": f"{cache}/triton",
            "TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor",
            "TORCH_EXTENSIONS_DIR": f"{cache}/torch_extensions",
            "TORCH_COMPILE_DEBUG_DIR": logs,
            "ROCPROF_OUTPUT_PATH": f"{logs}/rocprof",
            "ROCPROF_TMPDIR": f"{logs}/rocprof",
            "TPU_LOG_DIR": f"{logs}/tpu",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or each worker reserves three quarters of the GPU
        }
        vendor = self.plan.platform.target.vendor
        if "jax" in self.plan.frameworks and vendor in _JAX_PLATFORMS:
            defaults["JAX_PLATFORMS"] = _JAX_PLATFORMS[vendor]  # a backend that is named fails loudly
        return defaults


def clear_stale_locks(cache: Path) -> None:
    """torch waits for ever on the lock of an extension whose builder was killed.

    A live builder keeps its lock open, and only this run builds in this cache.
    """
    locks = {path.resolve() for path in cache.glob("torch_extensions/**/lock")}
    for descriptor in Path("/proc").glob("[0-9]*/fd") if locks else ():
        with contextlib.suppress(OSError):
            for entry in descriptor.iterdir():
                with contextlib.suppress(OSError):
                    locks.discard(entry.readlink())
    for lock in locks:
        lock.unlink(missing_ok=True)
