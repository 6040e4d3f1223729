"""The `kernelmatrix` command. Each subcommand imports its own machinery, so that `--help` is quick."""

from __future__ import annotations

import os
from pathlib import Path

import click

from .. import __version__
from . import benchmark_commands, options, pin_commands, report_commands, setup_commands


@click.group(
    commands=[
        *benchmark_commands.COMMANDS,
        *pin_commands.COMMANDS,
        *report_commands.COMMANDS,
        *setup_commands.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="kernelmatrix")
def main() -> None:
    """A test matrix for GPU and TPU kernel libraries.

    \b
    Example:
      kernelmatrix init && nox -s cpu summary

    \b
    Exit status:
      0  passed
      1  something failed
      2  wrong usage or configuration
      3  wrong environment: no such device, or a pin does not hold
      4  nothing failed, but the result is incomplete
    """


@main.command()
@click.argument("platform")
@click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED, metavar="[-- PYTEST_ARGS...]")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="Run only this suite. May be repeated.")
@click.option("--variant", "variants", multiple=True, metavar="NAME", help="Run only this variant. May be repeated.")
@click.option("--tier", default="", metavar="NAME", help="Run only the suites in this tier.")
@click.option("-n", "workers", metavar="N", help="The number of workers: a number, 'auto', or 0 for no xdist.")
@click.option("--shard", metavar="I/N", help="Run only this part of the tests. 'auto' asks GitLab or Slurm.")
@click.option("--emulate", is_flag=True, help="With no device: compile for its target, and run on the CPU.")
@click.option("--unpinned", is_flag=True, help="Record a pin that does not hold as a warning, and run anyway.")
@options.JSON
def run(
    *,
    platform: str,
    pytest_args: tuple[str, ...],
    suites: tuple[str, ...],
    variants: tuple[str, ...],
    tier: str,
    workers: str | None,
    shard: str | None,
    emulate: bool,
    unpinned: bool,
    as_json: bool,
) -> None:
    """Run a platform's suites in the current interpreter. Installs nothing.

    \b
    Examples:
      kernelmatrix run cuda --suite kernels -n 4 -- -k softmax
      kernelmatrix run rocm_gfx950 --emulate
    """
    from ..config import load
    from ..output.command_output import Output
    from ..runner import run_session
    from ..runner.request import Request, parse_workers
    from ..shards import shard_option

    output = Output(as_json=as_json)
    with output.exiting():
        matrix = load(Path.cwd())
        chosen = matrix.platform(platform, emulated=emulate)
        flags = [*["--emulate"] * bool(chosen.emulates), *["--unpinned"] * unpinned]
        request = Request(
            platform=chosen,
            command=("kernelmatrix", "run", chosen.native.name, *flags),
            suites=run_session.names(suites),
            variants=run_session.names(variants),
            tier=tier,
            workers=None if workers is None else parse_workers(workers),
            unpinned=unpinned,
            shard=None if shard is None else shard_option.parse(shard, os.environ),
        ).with_pytest_args(run_session.from_root(pytest_args, matrix.root))
        raise SystemExit(run_session.run(matrix, request, output).exit_status)
