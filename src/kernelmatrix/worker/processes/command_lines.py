"""The command lines that start a process under a keeper. The host and the xdist controller use them."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...model.events import Role
from ...model.plan import Plan

# The host's own `worker` and `model` are exposed under this name, so they hide no installed copy.
PACKAGE = "_kernelmatrix"
PROBES = 2  # before a device counts as lost: one that has just been reset may miss the first
_KEEPER = str(Path(__file__).with_name("reaper.py"))


def python(plan: Plan) -> list[str]:
    # Unbuffered, so that a crash loses no output, and each line lands beside the test that printed it.
    return [plan.python, "-u", "-X", "faulthandler"]


def module(plan: Plan, name: str, *args: str) -> list[str]:
    return [*python(plan), "-m", f"{PACKAGE}.worker.{name}", *args]


def kept(plan: Plan, role: Role, command: Sequence[str], lease: int = 0) -> list[str]:
    env: dict[str, str | None] = dict(plan.leases[lease].env)  # None takes a variable away
    warm = plan.warm
    if plan.platform.target.runs_on.kind == "tpu":
        if role == "controller":  # it imports the conftests too, and a chip takes one process
            env, warm = {"JAX_PLATFORMS": "cpu"}, ""
        else:  # what the controller starts would inherit that
            env["JAX_PLATFORMS"] = plan.jax_platforms
    return _keeper(
        plan.python,
        command,
        batch=plan.batch,
        role=role,
        lease=lease,
        env=env,
        warm=warm,
        plan=plan.path,
        journal=plan.journal,
        logs=f"{plan.results}/logs",
        attached=plan.attached,
        core_dumps=plan.core_dumps,
    )


def kept_quietly(command: Sequence[str]) -> list[str]:
    """For a command that is no part of a batch, but must not outlive the host either."""
    nothing: Mapping[str, object] = dict.fromkeys(("batch", "role", "warm", "journal", "attached", "core_dumps"), "")
    return _keeper(sys.executable, command, env={}, **nothing)


def _keeper(interpreter: str, command: Sequence[str], **spec: object) -> list[str]:
    return [interpreter, "-SI", _KEEPER, json.dumps({"parent": os.getpid(), **spec}), *command]
