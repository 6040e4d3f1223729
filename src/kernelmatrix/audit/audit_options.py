"""x"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ..config import find_root, load
from ..config.matrix import AUDIT_BASELINE, Auditing
from ..envs.venv import Venv
from ..model.finding_kinds import AUDIT_WARNINGS, Kind
from ..model.findings import KernelmatrixError
from ..model.status import Status
from ..output.command_output import Output
from ..output.progress import Progress
from . import inspection, run_audit


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The arguments of `kernelmatrix audit`."""

    paths: tuple[Path, ...]  # of results
    junit: tuple[Path, ...]  # with any of these, the audit goes by junit in place of suites
    baseline: Path | None
    accept: bool
    fail: bool
    python: str  # the interpreter to collect in, if there are no `environments`
    environments: Venv | None  # the folder that holds nox's environments


def audit(options: AuditOptions, output: Output) -> Status:
    """Audit the project in the current folder, and report the findings."""
    if options.junit and not find_root(Path.cwd()):
        settings = _override(Auditing(Path(AUDIT_BASELINE)), options)
        inspected = inspection.of_junit(Path.cwd(), None, (*options.junit, *options.paths))
        return run_audit.conclude(inspected, settings, None, output, accept=options.accept)

    matrix = load(Path.cwd(), for_audit=True)
    settings = _override(matrix.auditing, options)
    if options.junit:
        inspected = inspection.of_junit(matrix.root, matrix, (*options.junit, *options.paths))
    else:
        progress = Progress(output.console, "audit", quiet=True)
        inspected = inspection.of_matrix(matrix, options.paths, options.python, options.environments, progress)
    return run_audit.conclude(inspected, settings, matrix.results / "audit", output, accept=options.accept)


def _override(settings: Auditing, options: AuditOptions) -> Auditing:
    """Return the configured settings, with `--baseline` and `--fail` applied."""
    if options.baseline:
        if not options.accept and not options.baseline.exists():
            raise KernelmatrixError(Kind.BAD_USAGE, str(options.baseline), "does not exist; --accept writes it")
        settings = replace(settings, baseline=options.baseline)
    if options.fail:
        settings = replace(settings, fail_on=AUDIT_WARNINGS)
    return settings
