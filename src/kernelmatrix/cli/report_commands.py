"""The arguments of `summary`, `audit` and `schema`. Each imports its own machinery, so that `--help` is quick."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import click

from ..model.finding_kinds import AUDIT_WARNINGS, Kind
from ..model.findings import KernelmatrixError
from . import options


@click.command()
@options.FOLDERS
@click.option("--expect", multiple=True, metavar="SESSION,...", help="Sessions that must have a whole, current result.")
@click.option("--tier", default="", metavar="NAME", help="Let a run of just this tier meet --expect.")
@click.option(
    "--baseline",
    type=options.FOLDER,
    metavar="DIR",
    help="Compare tests and benchmarks with these results, or history.",
)
@click.option(
    "--junit", multiple=True, type=options.FOLDER, metavar="FILE", help="Count this junit of another tool's too."
)
@options.HISTORY
@options.FAIL
@options.JSON
def summary(
    *,
    folders: tuple[Path, ...],
    expect: tuple[str, ...],
    tier: str,
    baseline: Path | None,
    junit: tuple[Path, ...],
    history: Path | None,
    fail: bool,
    as_json: bool,
) -> None:
    """Merge the results under each DIR (default: results), judge them, and write the reports.

    \b
    Example:
      kernelmatrix summary artifacts --expect cpu,cuda
    """
    from ..compare.project import Project
    from ..output.command_output import Output
    from ..runner import run_session
    from ..summary import run_summary
    from ..summary.expectations import Expectation

    output = Output(as_json=as_json)
    with output.exiting():
        sessions = run_session.names(expect)
        if expect and not sessions:  # most likely an unset variable in a CI file
            raise KernelmatrixError(Kind.BAD_USAGE, "--expect", "names no session")
        # nox says what it expects when it has run platforms itself.
        expectation = click.get_current_context().obj or Expectation(sessions, whole=True, tier=tier)
        raise SystemExit(
            run_summary.summarise(Project.here(history, fail=fail), folders, junit, expectation, baseline, output)
        )


@click.command()
@click.argument("paths", nargs=-1, type=options.FOLDER, metavar="[DIR]...")
@click.option(
    "--junit",
    multiple=True,
    type=options.FOLDER,
    metavar="FILES",
    help="Go by an existing CI's junit, with no configuration.",
)
@click.option(
    "--baseline", type=options.FOLDER, metavar="FILE", help="The accepted findings. Default: audit-baseline.json."
)
@click.option("--accept", is_flag=True, help="Put today's findings in the baseline.")
@click.option("--fail", is_flag=True, help="Fail on warnings too.")
@click.option("--python", metavar="PATH", help="The interpreter to collect in, such as .nox/cpu/bin/python.")
@options.JSON
def audit(
    *,
    paths: tuple[Path, ...],
    junit: tuple[Path, ...],
    baseline: Path | None,
    accept: bool,
    fail: bool,
    python: str | None,
    as_json: bool,
) -> None:
    """Find the tests that no suite reaches, and those that ran nowhere in the results under each DIR.

    \b
    Examples:
      kernelmatrix audit pull-request-results nightly-results
      kernelmatrix audit --junit artifacts/*.xml
    """
    from ..audit import inspection, run_audit
    from ..config import find_root, load
    from ..config.matrix import AUDIT_BASELINE, Auditing
    from ..output.command_output import Output
    from ..output.progress import Progress
    from ..runner import run_session

    output = Output(as_json=as_json)
    with output.exiting():
        matrix = load(Path.cwd(), for_audit=True) if not junit or find_root(Path.cwd()) else None
        settings = matrix.auditing if matrix else Auditing(Path(AUDIT_BASELINE))
        if baseline and not accept and not baseline.exists():
            raise KernelmatrixError(Kind.BAD_USAGE, str(baseline), "does not exist; --accept writes it")
        settings = replace(
            settings, baseline=baseline or settings.baseline, fail_on=AUDIT_WARNINGS if fail else settings.fail_on
        )
        if junit or matrix is None:
            found = inspection.of_junit(matrix.root if matrix else Path.cwd(), matrix, (*junit, *paths))
        else:
            # nox offers its environments.
            usual, envs = click.get_current_context().obj or (sys.executable, None)
            found = inspection.of_matrix(
                matrix,
                paths,
                run_session.interpreter(python or usual),
                None if python else envs,
                Progress(output.console, "audit", quiet=True),
            )
        raise SystemExit(
            run_audit.conclude(found, settings, matrix.results / "audit" if matrix else None, output, accept=accept)
        )


@click.command()
@click.argument(
    "name",
    type=click.Choice(
        ["result", "bench", "summary", "summary-bench", "audit", "audit-baseline", "bump", "ci-plan", "durations"]
    ),
)
def schema(name: str) -> None:
    """Print the JSON Schema of one of the files that kernelmatrix writes.

    \b
    Example:
      kernelmatrix schema result > result.schema.json
    """
    from .. import schemas
    from ..output.command_output import Output

    Output(as_json=True).json(schemas.of(name))


COMMANDS = (summary, audit, schema)
