"""The nox front door. In a noxfile:

    import kernelmatrix.nox

    kernelmatrix.nox.register()

The machinery is imported inside the sessions, so that `nox -l` stays quick.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nox
import nox.registry

from .config import Matrix, Platform, load
from .config.platforms import read_python
from .config.table import Table
from .hardware import detect
from .model.finding_kinds import Kind
from .model.findings import KernelmatrixError
from .model.results import now
from .model.status import Status

if TYPE_CHECKING:
    from .envs.venv import Venv
    from .runner.request import Request

__all__ = ["register"]

# Under `nox -j` each session has a nox of its own, which is not told what else was selected.
_INVOCATION = "KERNELMATRIX_NOX_INVOCATION"


def register() -> None:
    """Add a session for each platform in `[tool.kernelmatrix]` and each emulation of one, and one for each check."""
    words = re.split(r"[\s=,]", " ".join([*sys.argv, os.environ.get("NOXSESSION", "")]))
    try:
        matrix = load(Path.cwd(), for_audit="audit" in words)
    except KernelmatrixError as refusal:
        print(f"error[{refusal.finding.kind}] {refusal.finding.subject}: {refusal.finding.message}", file=sys.stderr)
        raise SystemExit(refusal.finding.status) from None
    if "--parallel-worker" not in sys.argv:
        os.environ[_INVOCATION] = json.dumps({"args": sys.argv[1:], "started": now()})
    for platform in matrix.platforms.values():
        _add_platform(matrix, platform)
    _add_summary(matrix)
    _add_command(matrix, "audit", "Find the tests that no suite reaches, or that have run nowhere.")
    _add_command(matrix, "pins", "Check that the pins are exact and agree. With `-- --update`, lock them.")
    _add_command(matrix, "bump", "Find what a change of pins breaks, as in `-- triton=3.9.0`.")


def _add_platform(matrix: Matrix, platform: Platform) -> None:
    def run_platform(session: nox.Session) -> None:
        from .output.command_output import Output
        from .runner import run_session

        output = Output()
        with _as_nox_result(session), output.exiting():
            if matrix.dangling:
                load(matrix.root)  # which refuses what the audit goes on with
            request = _request(session, platform)
            if _options(session).install_only:
                findings = run_session.install(matrix, request, output)
                status = Status.worst(finding.status for finding in findings)
            else:
                result = run_session.run(matrix, request, output)
                status, findings = result.exit_status, result.findings
            if any(finding.kind is Kind.INTERRUPTED for finding in findings):
                raise _Interrupted
            raise SystemExit(status)

    targets = " or ".join(target.name for target in platform.targets)
    emulating = f"Compile for {targets}, and run the suites on the CPU."
    run_platform.__doc__ = emulating if platform.emulates else f"Run the suites on {targets}."
    # nox would build its environment before the hardware check, and knows nothing of fingerprints.
    nox.session(
        name=platform.name,
        python=False,
        venv_backend="none",
        tags=platform.tags,
        default=detect.can_run(platform),
        allow_parallel=True,
    )(run_platform)


def _add_summary(matrix: Matrix) -> None:
    # It must not `require` the platforms: nox would drop it when one fails. Under -j, a session that
    # allows no company starts only when those before it are done.
    @nox.session(python=False, venv_backend="none", allow_parallel=False)
    def summary(session: nox.Session) -> None:
        """Merge the results, judge them, and write the reports."""
        from .cli.report_commands import summary as command
        from .summary.expectations import Expectation

        if _options(session).install_only:
            return
        invoked = _platforms_selected(matrix, session)
        expectation = Expectation(invoked, since=json.loads(os.environ[_INVOCATION])["started"]) if invoked else None
        passed_over = (platform for name, platform in matrix.platforms.items() if name not in invoked)
        for fault in dict.fromkeys(filter(None, map(detect.fault, passed_over if invoked else ()))):
            session.warn(fault)
        with _as_nox_result(session):
            command.main([] if invoked else session.posargs, prog_name="nox -s summary --", obj=expectation)


def _add_command(matrix: Matrix, name: str, description: str) -> None:
    def run_command(session: nox.Session) -> None:
        from .cli import main

        if not _options(session).install_only:
            args = [] if _platforms_selected(matrix, session) else session.posargs
            venv = _venv(session)
            envs = (_users_python(), venv and replace(venv, path=venv.path.parent))
            with _as_nox_result(session):
                main.commands[name].main(args, prog_name=f"nox -s {name} --", obj=envs)

    run_command.__doc__ = description
    if name not in nox.registry.get():  # the user's own stays; `kernelmatrix` has the command too
        nox.session(name=name, python=False, venv_backend="none", default=False, allow_parallel=False)(run_command)


class _Interrupted(Exception):
    pass


@contextlib.contextmanager
def _as_nox_result(session: nox.Session) -> Iterator[None]:
    """An exit status ends this session. Only an interruption ends nox."""
    try:
        yield
    except SystemExit as ending:
        if ending.code:
            status = Status(int(ending.code))
            session.error(f"{status.label} (exit {status.value})")
    except _Interrupted:
        raise SystemExit(Status.INCOMPLETE) from None


def _request(session: nox.Session, platform: Platform) -> Request:
    """Our own options are picked out of the arguments, up to a second `--`. The rest are pytest's."""
    from .runner.request import Request, take_option
    from .runner.run_session import names
    from .shards import shard_option

    args, suites = take_option(session.posargs, "--suite")
    args, variants = take_option(args, "--variant")
    args, tiers = take_option(args, "--tier")
    args, shards = take_option(args, "--shard")
    split = args.index("--") if "--" in args else len(args)
    unpinned = "--unpinned" in args[:split]
    args = [*(arg for arg in args[:split] if arg != "--unpinned"), *args[split + 1 :]]
    forced = list(_options(session).force_pythons or ())
    if len(forced) > 1:  # they would share one folder of results
        raise KernelmatrixError(Kind.BAD_USAGE, "--force-python", "takes one version here; make a platform for each")
    if forced:
        python = read_python(Table("nox", {"python": forced}, "python"), Path.cwd())
        platform = replace(platform, python=python)
    venv = _venv(session)
    program = os.environ.get("KERNELMATRIX_NOX", "nox")
    options = [*["--no-venv"] * (not venv), *(f"--force-python={each}" for each in forced)]
    return Request(
        platform=platform,
        command=(program, *options, "-s", platform.name, "--", *["--unpinned"] * unpinned),
        venv=venv,
        python=_users_python(),
        suites=names(suites),
        variants=names(variants),
        tier=tiers[-1] if tiers else "",
        unpinned=unpinned,
        shard=shard_option.parse(shards[-1], os.environ) if shards else None,
        follow_parent=session.parallel,  # SIGTERM to `nox -j` does not reach its children
    ).with_pytest_args(args)


def _users_python() -> str:
    """For --no-venv. With inline script metadata, nox has moved itself to an environment of its own."""
    if Path(sys.prefix).name != "_nox_script_mode":
        return sys.executable
    outside = [folder for folder in os.get_exec_path() if Path(folder).parent.name != "_nox_script_mode"]
    return shutil.which("python3", path=os.pathsep.join(outside)) or sys.executable


def _venv(session: nox.Session) -> Venv | None:
    from .envs.venv import Venv

    options = _options(session)
    if options.force_venv_backend == "none":
        return None
    path = Path(os.path.abspath(session.env_dir))
    # nox's default is "no", for want of fingerprints. It holds only if the user said it.
    said_no = options.reuse_venv == "no" and options.provenance("reuse_venv").name != "DEFAULT"
    if options.reuse_venv == "never" or said_no:
        return Venv(path, "never")
    return Venv(path, "as_it_is" if options.no_install else "if_unchanged")


def _platforms_selected(matrix: Matrix, session: nox.Session) -> tuple[str, ...]:
    """If there are any, the arguments are theirs."""
    selected = _selected(session, json.loads(os.environ[_INVOCATION])["args"])
    return tuple(name for name in selected if name in matrix.platforms)


def _selected(session: nox.Session, args: list[str]) -> list[str]:
    """The names of the sessions that this invocation of nox runs."""
    if not session.parallel:
        manifest = session._runner.manifest
        return [runner.name for runner, _ in manifest.list_all_sessions() if runner in manifest]
    command = [sys.executable, "-m", "nox", "--list", "--json", *args]
    listing = subprocess.check_output(command, cwd=session.invoked_from, text=True)
    return [entry["name"] for entry in json.loads(listing.strip().rpartition("\n")[2])]


def _options(session: nox.Session) -> Any:
    # `_runner` is private, here and above: nox has no public way to ask. Tried with nox 2026.10.
    return session._runner.global_config
