"""Build the command line of a batch."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence

from ..model.plan import Plan
from ..worker.processes import command_lines
from .environ import SCRIPT_RUNNER


def pytest_command(plan: Plan, args: Sequence[str]) -> list[str]:
    """Return the command that runs pytest with the user's arguments.

    Our options come after the user's, so they win: `-n auto` in `addopts` does not put 56 workers on one TPU.
    """
    end_of_options = args.index("--") if "--" in args else len(args)
    command = [*command_lines.python_command(plan), "-m", "pytest"]
    command += _one_path_per_folder(plan)
    command += args[:end_of_options]
    command += _forced_options(plan)
    command += args[end_of_options:]
    return command


def _one_path_per_folder(plan: Plan) -> list[str]:
    """Return one of the plan's paths for each folder: (a/x.py, a/y.py, b) gives [./a/y.py, ./b].

    pytest needs them only to find its configuration and conftests. Our plugin chooses what to collect.
    """
    by_folder = {}
    for path in plan.paths:
        if os.path.isdir(f"{plan.root}/{path}"):
            by_folder[path] = path
        else:
            by_folder[posixpath.dirname(path)] = path
    return [f"./{path}" for path in by_folder.values()]


def _forced_options(plan: Plan) -> list[str]:
    # "no:kernelmatrix" turns off the plugin for plain pytest, which an installed kernelmatrix registers.
    options = ["-p", "no:kernelmatrix", "-p", f"{command_lines.PACKAGE}.worker.plugin.entry_point", "-p", "xdist"]
    if plan.xdist:
        workers = len(plan.leases)
        options += [f"-n{workers}", f"--maxprocesses={workers}"]
    else:
        options += ["-n0", "--dist=no"]
    if plan.collect_only:
        options += ["--collect-only", "-qq"]
    options += ["--rootdir=.", "--continue-on-collection-errors"]
    if not plan.attached:
        # What pytest captures is lost when the process crashes, so the output goes to the log instead.
        options.append("--capture=no")
    return options


def script_command(plan: Plan, launcher: Sequence[str], args: Sequence[str]) -> list[str]:
    """Return the command that runs the plan's script. A Python script runs inside our script runner."""
    path = plan.paths[0]
    if path.endswith(".py"):
        interpreter = launcher or command_lines.python_command(plan)
        return [*interpreter, f"{plan.cache}/site/{SCRIPT_RUNNER}", *args]
    if path.endswith(".sh") and not os.access(f"{plan.root}/{path}", os.X_OK):
        return [*launcher, "bash", f"./{path}", *args]
    return [*launcher, f"./{path}", *args]
