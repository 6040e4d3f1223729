"""The arguments of `kernelmatrix matrix`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..ci.engines import ENGINES
from ..model.results import MAX_SHARDS
from . import options

if TYPE_CHECKING:
    from ..output.command_output import Output


@click.command()
@click.option("--format", "engine", type=click.Choice(list(ENGINES)), default="github", help="Default: github.")
@options.PLATFORMS
@options.TIER
@click.option("--shards", type=click.IntRange(1, MAX_SHARDS), metavar="N", help="In place of each platform's `shards`.")
@click.option("--record", is_flag=True, help="Let each job write a map of what its tests depend on.")
@click.option("--changed", is_flag=True, help="Let each job run only the tests that a change reaches.")
@click.option("--map", "maps", default="", metavar="DIR", help="Where a job finds the recorded run's results.")
@click.option("--trust-forks", is_flag=True, help="Let a pull request from a fork reach your own runners.")
@click.option(
    "--nox", default="nox", envvar="KERNELMATRIX_NOX", metavar="COMMAND", help="How a job starts nox. Default: nox."
)
@options.with_output
def matrix(
    *,
    engine: str,
    platforms: tuple[str, ...],
    tier: str,
    shards: int | None,
    record: bool,
    changed: bool,
    maps: str,
    trust_forks: bool,
    nox: str,
    output: Output,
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

    options.check_selection(record=record, changed=changed, has_maps=bool(maps))
    loaded = load(Path.cwd())
    chosen = {platform.name: platform for platform in map(loaded.platform, platforms)}
    untrusted = not trust_forks and run_matrix.is_from_a_fork(os.environ)
    ci_options = CiOptions(
        engine=engine,
        platforms=list(chosen.values()),
        tier=tier,
        shards=shards,
        record=record,
        changed=changed,
        maps=maps,
        from_untrusted_fork=untrusted,
    )
    run_matrix.print_jobs(loaded, ci_options, nox, output)
