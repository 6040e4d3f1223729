"""Running a session's suites, one after another, in an environment that has been verified."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..benchmarks import floors
from ..config import Matrix, Suite, Variant
from ..envs import emulation_extras, own_code, verify
from ..envs.inventory import Inventory
from ..hardware.detect import Hardware
from ..hardware.leases import Pool
from ..model.declared import why_excluded
from ..model.events import Collected, Finished, Found, Planned
from ..model.finding_kinds import Kind, Severity
from ..model.ids import Selector, scope_of
from ..model.plan import Plan
from ..model.results import FORMAT, Outcome, TestResult, suite_label
from ..model.shard_split import Share
from ..model.text import some
from ..output.progress import Progress
from ..shards import durations
from ..shards.durations import Durations
from ..system import checkout, json_files, programs
from . import discovery, environ
from .devices import Devices
from .request import Request
from .supervisor import Supervisor
from .work import SuiteRun


class Suites:
    def __init__(
        self,
        matrix: Matrix,
        request: Request,
        hardware: Hardware,
        installed: Inventory,
        inherited: Mapping[str, str],
        supervisor: Supervisor,
        progress: Progress,
    ) -> None:
        self._matrix = matrix
        self._request = request
        self._installed = installed
        self._supervisor = supervisor
        self._progress = progress
        platform, venv = request.platform, request.venv
        folder = matrix.results / request.job
        cache = venv.cache if venv else programs.cache("sessions", installed.prefix, matrix.root, platform.name)
        self.shard, self._durations = request.shard, Durations(sessions={})
        if self.shard:
            cache /= request.job  # shards may run at once, on machines that share a disk
            self._durations = durations.durations(matrix.durations)
            self.shard = replace(self.shard, durations=self._durations.digest(platform.name))
        environ.expose_worker(cache)
        environ.clear_stale_locks(cache)
        self._own_code = own_code.modules(matrix, platform, installed, we_built_it=bool(venv))
        frameworks = () if request.collect_only else verify.frameworks(platform, installed)
        self._plan = Plan(
            platform=replace(
                matrix.plan_for(platform.native.name, hardware.target, len(hardware.devices)),
                upstreams=verify.upstreams_in_force(matrix, platform, installed),
                device_only=emulation_extras.device_only(matrix, platform, installed),
            ),
            frameworks=frameworks,
            on_device=verify.on_device(platform, frameworks),
            own_modules=tuple(self._own_code),
            python=installed.python,
            root=str(matrix.root),
            results=str(folder),
            cache=str(cache),
        )
        self._environ = environ.Environ(inherited, self._plan)
        env = self._environ.with_variables(platform.test_env)
        self._devices = Devices(Pool(hardware, platform.workers_per_device), supervisor, self._plan, env, progress.say)
        self._summaries: list[str] = []
        self.hash_seed = env["PYTHONHASHSEED"]

    @property
    def proven(self) -> tuple[str, ...]:
        return self._plan.frameworks if self._devices.proven else ()

    @property
    def imported(self) -> dict[str, tuple[str, ...]]:
        """Where the tests imported the project's own modules from. A place inside the project is from its root."""
        root = self._matrix.root.resolve()

        def shown(path: str) -> str:
            return os.path.relpath(path, root) if Path(path).is_relative_to(root) else path

        imported = self._supervisor.ledger.imported
        return {module: tuple(map(shown, sorted(imported[module]))) for module in sorted(imported)}

    def run(self) -> None:
        platform = self._plan.platform
        ledger, target = self._supervisor.ledger, platform.target
        ledger.baselines = {op.name: op.baseline for op in platform.ops}
        ledger.floors = floors.in_force(self._matrix, platform.session, target, self._request.tier)
        untracked = checkout.untracked(self._matrix.root)
        if platform.target.kind != "cpu" and not self._plan.frameworks:
            message = "has none of torch, Triton and JAX among its `frameworks`, so nothing has proved the device"
            self._supervisor.find(Kind.DEVICE_UNPROVEN, platform.session, message)
        if self.shard:
            json_files.write_json(Path(self._plan.durations), self._durations.of(platform.session))
        runs = [self._plan_suite(*each, turn) for turn, each in enumerate(self._request.selected(self._matrix))]
        try:
            for run in filter(None, runs):
                self._run_suite(run)
        finally:
            self._supervisor.dismiss(gently=True)
            self._show_summaries()
            self._check_own_code()
            with contextlib.suppress(OSError):  # a full disk has been reported
                if not self._request.collect_only:
                    self._remember_failures()
        if strays := sorted(checkout.untracked(self._matrix.root) - untracked):
            message = f"appeared in the checkout during the run: {some(strays)}"
            self._supervisor.find(Kind.STRAY_FILES, platform.session, message)

    def _plan_suite(self, suite: Suite, variant: Variant, turn: int) -> SuiteRun | None:
        """Put the suite in the journal, and settle all that can be settled with nothing imported."""
        platform = self._plan.platform
        plan = replace(
            self._plan,
            suite=suite.name,
            variant=variant.name,
            share=Share(self.shard.index, self.shard.count, turn) if self.shard else None,
            paths=suite.paths,
            exclusions=tuple(each for each in suite.exclusions if each.holds_on(platform.name, platform.target)),
            user_args=self._request.all_pytest_args,
            timeout=suite.timeout,
            retries=suite.retries,
            fail_patterns=suite.fail_patterns,
            undo_leaks=suite.undo_leaks,
            effort=suite.effort,
            redirect=self._request.redirect,
            only_benchmarks=self._request.only_benchmarks,
            collect_only=self._request.collect_only,
            attached=self._request.attached and suite.kind == "pytest",
            core_dumps=suite.core_dumps,
        )
        files = discovery.files_of(suite, self._matrix.root)
        installed = self._installed.modules.__contains__
        unmet = suite.need.unmet(platform.target, platform.devices, platform.vocabulary, installed)
        reasons = {path: unmet or why_excluded(plan.exclusions, path) for path in files or suite.paths}
        self._supervisor.record(
            Planned(suite.name, variant.name, files, suite.forbidden),
            *(
                Finished("", TestResult(path, suite.name, Outcome.UNSUPPORTED, reason, variant.name))
                for path, reason in reasons.items()
                if reason
            ),
        )
        if unmet or all(why_excluded(plan.exclusions, path) for path in suite.paths):
            self._supervisor.record(Collected("", suite.name, variant.name, None))
            return None
        env = self._environ.with_variables({**self._request.platform.test_env, **variant.env})
        return SuiteRun(
            suite,
            variant,
            files,
            plan=plan,
            env=env,
            request=self._request,
            supervisor=self._supervisor,
            devices=self._devices,
        )

    def _run_suite(self, run: SuiteRun) -> None:
        page = self._supervisor.ledger.pages[run.plan.suite, run.plan.variant]
        label = suite_label(run.plan.suite, run.plan.variant)
        try:
            with self._progress.suite(label, lambda: (page.counts, len(page.tests)), live=not run.plan.attached):
                run.run()
        finally:
            self._summaries += run.summaries

    def _check_own_code(self) -> None:
        severity: Severity = "warning" if self._request.unpinned else "error"
        for module, paths in list(self._supervisor.ledger.imported.items()):
            for path in sorted(paths):
                findings = own_code.check(self._own_code[module], Path(path), self._matrix.root, severity)
                self._supervisor.record(*map(Found, findings))

    def _show_summaries(self) -> None:
        configured = self._supervisor.ledger.configured
        # Each batch's coverage table includes the ones before it.
        shown: Sequence[str] = self._summaries[-1:] if configured and configured.coverage else self._summaries
        for summary in shown:
            self._progress.quote(summary)

    def _remember_failures(self) -> None:
        """For `--lf`. As in pytest, a failure is forgotten only once that test has run again."""
        path = Path(self._plan.last_failed)
        failed: set[str] = set()
        with contextlib.suppress(OSError, ValueError):
            failed.update(json.loads(path.read_bytes())["tests"])
        tests = [test for page in self._supervisor.ledger.pages.values() for test in page.tests.values() if test]
        settled = Selector(test.id for test in tests if test.outcome is not Outcome.NOT_RUN)
        # A file or a conftest that failed at import has been mended if tests under it have run.
        failed = {name for name in failed if not settled.touches(name)}
        failed.update(scope_of(test.id) for test in tests if test.outcome.fails)
        json_files.write_json(path, {"format": FORMAT, "tests": sorted(failed)})
