"""One session from start to finish: hardware, environment, suites, result.

The later steps import their own machinery, so that a missing device is refused within a second.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..config import Matrix
from ..hardware import detect
from ..hardware.detect import Hardware
from ..model.events import Opened
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import FORMAT, Result, now, status_of
from ..model.targets import BACKEND_MODULES, emulated_name
from ..model.text import printable
from ..output.progress import Progress
from ..results import store
from ..results.result_builder import SuiteState
from ..system import checkout, git, programs
from ..system.interrupts import Interrupted, Interrupts, Stopped
from .request import Request
from .supervisor import Supervisor

if TYPE_CHECKING:
    from ..envs.inventory import Inventory


def run(matrix: Matrix, request: Request, progress: Progress) -> Result:
    """Whatever goes wrong once the folder is claimed, the result says so."""
    return _Session(matrix, request, progress).run()


def install(matrix: Matrix, request: Request, progress: Progress) -> list[Finding]:
    """Build and verify the environment. It needs no device, and leaves the results alone."""
    return _Session(matrix, request, progress).install()


def collect(matrix: Matrix, request: Request, progress: Progress) -> tuple[Result, list[SuiteState]]:
    """For a request that only collects. Its tests are `not_run`."""
    collecting = _Session(matrix, request, progress)
    return collecting.run(), list(collecting.ledger.pages.values())


class _Session:
    def __init__(self, matrix: Matrix, request: Request, progress: Progress) -> None:
        self._matrix = matrix
        self._request = request
        self._platform = request.platform
        self._progress = progress
        self._folder = matrix.results / request.job
        self._interrupts = Interrupts(debugging=request.debugging, follow_parent=request.follow_parent)
        at_a_prompt = request.debugging or (request.attached and sys.stdin.isatty())
        self._supervisor = Supervisor(self._folder, self._interrupts, progress.outcome, deadlines=not at_a_prompt)
        self.ledger = self._supervisor.ledger
        self._result = Result(
            session=request.platform.name,
            platform=request.platform.native.name,
            evidence="emulated" if request.platform.emulates else "native",
            started=now(),
            source=checkout.source(matrix.root),
            command=tuple(map(printable, request.command)),
            pytest_options=tuple(map(printable, request.all_pytest_args)),  # until pytest has sorted the paths out
            shard=request.shard,
            tier=request.tier,
            matrix_sessions=tuple(matrix.platforms),
            filters=tuple(request.filters(matrix)),
        )

    def run(self) -> Result:
        started = time.monotonic()
        troubles: list[Finding] = []
        with self._interrupts.caught(), contextlib.ExitStack() as locks:
            with self._noting(troubles):
                locks.enter_context(self._locked(self._folder / ".lock"))
                self._save_unfinished(store.begin)
            if troubles:  # the folder is not ours, so there is nowhere to write
                return self.ledger.close(self._result, *troubles)
            with self._noting(troubles):
                self._supervisor.record(Opened(FORMAT))
                hardware = self._find_hardware()
                installed, findings = self._prepare(locks, self._folder / "logs/install.log")
                self._describe(hardware, installed, findings)
                if not status_of((), findings):
                    self._run_suites(hardware, installed)
            self._result = replace(self._result, finished=True, duration=round(time.monotonic() - started, 2))
            with self._noting(troubles):
                result = self.ledger.close(self._result, *troubles)
                store.write(self._folder, result)
                self._copy_junit()
                return result
            return self.ledger.close(self._result, *troubles)

    def install(self) -> list[Finding]:
        findings: list[Finding] = []
        with self._interrupts.caught(), contextlib.ExitStack() as locks, self._noting(findings):
            if venv := self._request.venv:
                log = venv.path.with_name(f"{venv.path.name}-install.log")
                log.unlink(missing_ok=True)
                findings += self._prepare(locks, log)[1]
        return findings

    @contextlib.contextmanager
    def _noting(self, findings: list[Finding]) -> Iterator[None]:
        """Turn each way of being cut short into a finding."""
        name = self._platform.name
        try:
            try:
                yield
            except (KernelmatrixError, OSError):
                self._interrupts.check()  # Ctrl-C reaches our helpers too, and they are not to blame
                raise
        except KernelmatrixError as refusal:
            findings.append(refusal.finding)
        except Interrupted as cause:
            findings.append(Finding.of(Kind.INTERRUPTED, name, f"the run was interrupted by {cause}"))
        except Stopped as why:
            findings.append(Finding.of(Kind.STOPPED, name, str(why)))
        except OSError as error:
            where = str(error.filename or self._folder)
            findings.append(Finding.of(Kind.CANNOT_WRITE, where, error.strerror or str(error)))

    def _copy_junit(self) -> None:
        if (told := self.ledger.configured) and told.junit and not self._request.collect_only:
            path = self._matrix.root / os.path.expanduser(os.path.expandvars(told.junit))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((self._folder / "junit.xml").read_bytes())

    def _locked(self, path: Path) -> contextlib.AbstractContextManager[None]:
        message = f"waiting for another run of {self._platform.name} to finish"
        return programs.locked(path, lambda: self._progress.say(message), self._interrupts.wait)

    def _save_unfinished(self, save: Callable[[Path, Result], None]) -> None:
        note = store.unfinished(self._result.session)
        save(self._folder, replace(self._result, findings=(*self._result.findings, note)))

    def _find_hardware(self) -> Hardware:
        try:
            hardware = detect.match(self._platform)
        except KernelmatrixError as refusal:
            if (twin := self._matrix.platforms.get(emulated_name(self._platform.name))) and detect.can_run(twin):
                advice = f"with no device, `{self._request.command_for(twin)}` compiles for it and runs on the CPU"
                raise KernelmatrixError(
                    Kind.NO_DEVICE, self._platform.name, f"{refusal.finding.message}; {advice}"
                ) from None
            raise
        target = hardware.target
        self._result = replace(self._result, target=target.name, limits=dict(target.limits), devices=hardware.devices)
        if target.runs_on.kind != "cpu":
            self._progress.say(f"found {len(hardware.devices)} x {hardware.devices[0].name} ({target.name})")
        return hardware

    def _inherited(self) -> dict[str, str]:
        if self._request.venv:
            return self._request.venv.activated(git.clean_environ())
        # As if activated, so that a launcher such as torchrun is this interpreter's.
        path = [os.path.dirname(self._request.python), *os.get_exec_path()]
        return {**git.clean_environ(), "PATH": os.pathsep.join(path[1:] if path[0] in path[1:] else path)}

    def _prepare(self, locks: contextlib.ExitStack, log: Path) -> tuple[Inventory, list[Finding]]:
        from ..envs import build, inventory, upstreams, verify

        matrix, platform, venv = self._matrix, self._platform, self._request.venv
        doubts: list[Finding] = []
        if venv:
            helpers = programs.Programs(self._progress.say, self._interrupts.wait)
            doubts = locks.enter_context(build.in_use(venv, matrix, platform, log, helpers))
        python, environ = venv.python if venv else self._request.python, {**self._inherited(), **platform.test_env}
        modules, unpinned = verify.guarded_modules(matrix, platform), self._request.unpinned

        def seen_with(**variables: str) -> Inventory:
            found = inventory.take(python, matrix.root, {**environ, **variables}, modules)
            return upstreams.with_checkouts(matrix, found)

        installed = seen_with()
        # A suite's own PYTHONPATH changes what is imported, so each one is verified too.
        paths = {each.env["PYTHONPATH"] for _, each in self._request.selected(matrix) if "PYTHONPATH" in each.env}
        others = [seen_with(PYTHONPATH=path) for path in sorted(paths)]
        findings: dict[Finding, None] = {}
        for view in (installed, *others):
            findings |= dict.fromkeys(verify.verify(matrix, platform, view, layered=bool(venv), unpinned=unpinned))
        if status_of((), findings):  # then nothing runs, and there is no pass to doubt
            return installed, list(findings)
        return installed, [*doubts, *findings]

    def _describe(self, hardware: Hardware, installed: Inventory, findings: list[Finding]) -> None:
        from ..envs import verify

        packages = sorted(installed.in_force.items())
        pins = verify.pins_in_force(self._platform, installed)
        interpreted = (name for name in hardware.target.interpreted if BACKEND_MODULES[name] in installed.modules)
        self._result = replace(
            self._result,
            python=installed.version,
            versions={name: each.version + (f" ({each.commit})" if each.commit else "") for name, each in packages},
            pins={pin.name: str(pin) for pin in pins if str(pin) and installed.providers(pin.name)},
            interpreted=tuple(interpreted),
            findings=tuple(findings),
        )

    def _run_suites(self, hardware: Hardware, installed: Inventory) -> None:
        from .session_suites import Suites

        suites = Suites(
            self._matrix, self._request, hardware, installed, self._inherited(), self._supervisor, self._progress
        )
        self._result = replace(self._result, hash_seed=suites.hash_seed, shard=suites.shard, used=())
        self._save_unfinished(store.write)
        try:
            suites.run()
        finally:
            self._result = replace(self._result, proven=suites.proven, imported=suites.imported)
