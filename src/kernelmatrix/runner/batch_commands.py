"""The command line of a batch."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence

from ..model.plan import Plan
from ..worker.processes import command_lines
from .environ import SCRIPT_RUNNER


def pytest(plan: Plan, args: Sequence[str]) -> list[str]:
    """Our options come last, so they win: `-n auto` in `addopts` does not put 56 workers on one TPU."""
    # The plugin chooses what to collect. These only lead pytest to its configuration and conftests.
    anchors = {path if os.path.isdir(f"{plan.root}/{path}") else posixpath.dirname(path): path for path in plan.paths}
    workers = len(plan.leases)
    end = args.index("--") if "--" in args else len(args)
    return [
        *command_lines.python(plan),
        *("-m", "pytest"),
        *(f"./{path}" for path in anchors.values()),
        *args[:end],
        *("-p", "no:kernelmatrix", "-p", f"{command_lines.PACKAGE}.worker.plugin.entry_point", "-p", "xdist"),
        *([f"-n{workers}", f"--maxprocesses={workers}"] if plan.xdist else ["-n0", "--dist=no"]),
        *["--collect-only", "-qq"] * plan.collect_only,
        "--rootdir=.",
        "--continue-on-collection-errors",
        # pytest's own capture dies with a process that crashes. Output goes to the log instead.
        *([] if plan.attached else ["--capture=no"]),
        *args[end:],
    ]


def script(plan: Plan, launcher: Sequence[str], args: Sequence[str]) -> list[str]:
    path = plan.paths[0]
    if path.endswith(".py"):
        return [*(launcher or command_lines.python(plan)), f"{plan.cache}/site/{SCRIPT_RUNNER}", *args]
    shell = path.endswith(".sh") and not os.access(f"{plan.root}/{path}", os.X_OK)
    return [*launcher, *["bash"] * shell, f"./{path}", *args]
