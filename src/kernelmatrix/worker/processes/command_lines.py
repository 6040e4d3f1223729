"""Build the command lines that start a process under a reaper. The host and the xdist controller both use them.

A reaper is a small parent process that records how its child exits, and kills what it leaves behind. See reaper.py.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...model.events import Role
from ...model.plan import Plan

# Test processes import the host's `worker` and `model` under this name, so that they hide no installed copy.
PACKAGE = "_kernelmatrix"
# How many probes must fail before a device counts as lost. A device that has just been reset may fail the first.
MAX_PROBE_ATTEMPTS = 2
_REAPER_SCRIPT = str(Path(__file__).with_name("reaper.py"))


def python_command(plan: Plan) -> list[str]:
    """Return the command that starts the platform's interpreter.

    It is unbuffered, so that a crash loses no output, and each line is logged with the test that printed it.
    """
    return [plan.python, "-u", "-X", "faulthandler"]


def module_command(plan: Plan, name: str, *args: str) -> list[str]:
    """Return the command that runs a module of the `worker` package."""
    return [*python_command(plan), "-m", f"{PACKAGE}.worker.{name}", *args]


def under_reaper(plan: Plan, role: Role, command: Sequence[str], lease: int = 0) -> list[str]:
    """Wrap a command in a reaper, as a process of the plan's batch. `lease` is an index into the plan's leases."""
    env: dict[str, str | None] = dict(plan.leases[lease].env)  # None removes a variable
    warm_socket = plan.warm
    if plan.platform.target.runs_on.kind == "tpu":
        if role == "controller":
            # Only one process can use a chip, and the controller imports the conftests too. Keep it on the CPU.
            env = {"JAX_PLATFORMS": "cpu"}
            warm_socket = ""
        else:
            # The processes that the controller starts must not inherit its setting.
            env["JAX_PLATFORMS"] = plan.jax_platforms

    spec = {
        "batch": plan.batch,
        "role": role,
        "lease": lease,
        "env": env,
        "warm": warm_socket,
        "plan": plan.path,
        "journal": plan.journal,
        "logs": f"{plan.results}/logs",
        "attached": plan.attached,
        "core_dumps": plan.core_dumps,
    }
    return _reaper_command(plan.python, spec, command)


def under_quiet_reaper(command: Sequence[str]) -> list[str]:
    """Wrap a command that belongs to no batch in a reaper, so that it ends with the host. Nothing is logged."""
    spec = {"env": {}, "batch": "", "role": "", "warm": "", "journal": "", "attached": "", "core_dumps": ""}
    return _reaper_command(sys.executable, spec, command)


def _reaper_command(interpreter: str, spec: Mapping[str, object], command: Sequence[str]) -> list[str]:
    spec_json = json.dumps({"parent": os.getpid(), **spec})
    # -S and -I make Python ignore site-packages and the PYTHON* variables. The reaper needs neither.
    return [interpreter, "-SI", _REAPER_SCRIPT, spec_json, *command]
