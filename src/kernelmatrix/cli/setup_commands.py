"""The arguments of `init`, `doctor`, `matrix` and `durations`. Each imports its own machinery."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from ..model.results import MOST_SHARDS
from . import options

_PYTHON = click.option("--python", metavar="PATH", help="The interpreter that has your packages. Default: this one.")


@click.command()
@_PYTHON
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
@options.JSON
def init(*, python: str | None, dry_run: bool, as_json: bool) -> None:
    """Write a matrix, a noxfile and constraints for the repository in this folder. Overwrites nothing.

    \b
    Example:
      kernelmatrix init --python .venv/bin/python
    """
    from ..init import run_init
    from ..output.command_output import Output
    from ..runner import run_session

    output = Output(as_json=as_json)
    with output.exiting():
        raise SystemExit(
            run_init.init(Path.cwd(), run_session.interpreter(python or sys.executable), output, dry_run=dry_run)
        )


@click.command()
@_PYTHON
@options.JSON
def doctor(*, python: str | None, as_json: bool) -> None:
    """Show the devices, masks and versions here, which sessions can run, and why the others cannot.

    \b
    Example:
      kernelmatrix doctor
    """
    from ..config import find_root, load
    from ..init.run_doctor import examine
    from ..output.command_output import Output
    from ..runner import run_session

    output = Output(as_json=as_json)
    with output.exiting():
        examine(
            load(Path.cwd()) if find_root(Path.cwd()) else None,
            run_session.interpreter(python or sys.executable),
            output,
        )


@click.command()
@click.option(
    "--format", "engine", type=click.Choice(["github", "gitlab", "slurm"]), default="github", help="Default: github."
)
@options.PLATFORMS
@click.option("--tier", default="", metavar="NAME", help="Run only the suites in this tier.")
@click.option(
    "--shards", type=click.IntRange(1, MOST_SHARDS), metavar="N", help="In place of each platform's `shards`."
)
@click.option("--trust-forks", is_flag=True, help="Let a pull request from a fork reach your own runners.")
@click.option(
    "--nox", default="nox", envvar="KERNELMATRIX_NOX", metavar="COMMAND", help="How a job starts nox. Default: nox."
)
@options.JSON
def matrix(
    *,
    engine: str,
    platforms: tuple[str, ...],
    tier: str,
    shards: int | None,
    trust_forks: bool,
    nox: str,
    as_json: bool,
) -> None:
    """Print the jobs for a CI system, and write the plan that `summary` then expects.

    \b
    Examples:
      echo "matrix=$(kernelmatrix matrix)" >> "$GITHUB_OUTPUT"
      kernelmatrix matrix --format gitlab --tier nightly > child.yml
      kernelmatrix matrix --format slurm > jobs.sh && bash jobs.sh
    """
    from ..ci import run_matrix
    from ..ci.jobs import CiOptions
    from ..config import load
    from ..output.command_output import Output
    from ..runner import run_session

    output = Output(as_json=as_json)
    with output.exiting():
        loaded = load(Path.cwd())
        chosen = {each.name: each for each in map(loaded.platform, run_session.names(platforms))}
        untrusted = not trust_forks and run_matrix.from_a_fork(os.environ)
        fleet = CiOptions(engine=engine, platforms=list(chosen.values()), tier=tier, shards=shards, untrusted=untrusted)
        run_matrix.print_jobs(loaded, fleet, nox, output)


@click.command()
@options.FOLDERS
@options.JSON
def durations(*, folders: tuple[Path, ...], as_json: bool) -> None:
    """Record how long each test took in the results under each DIR, so that shards come out even.

    \b
    Example:
      kernelmatrix durations artifacts && git add test-durations.json
    """
    from ..ci import run_matrix
    from ..config import load
    from ..output.command_output import Output

    output = Output(as_json=as_json)
    with output.exiting():
        raise SystemExit(run_matrix.record_durations(load(Path.cwd()), folders, output))


COMMANDS = (init, doctor, matrix, durations)
