"""The arguments of `pins`, `drift` and `bump`. Each imports its own machinery, so that `--help` is quick."""

from __future__ import annotations

from pathlib import Path

import click

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from . import options

_OFFLINE = click.option("--offline", is_flag=True, help="Ask no source over the network.")


@click.command()
@click.option("--update", is_flag=True, help="Lock what the pins leave open, and turn tags into commits.")
@click.option("--upgrade", is_flag=True, help="As --update, and move what is locked to the newest that fits.")
@options.PLATFORMS
@_OFFLINE
@options.JSON
def pins(*, update: bool, upgrade: bool, platforms: tuple[str, ...], offline: bool, as_json: bool) -> None:
    """Check that every platform's pins are exact, agree with one another, and exist.

    \b
    Examples:
      kernelmatrix pins
      kernelmatrix pins --update --platform cuda
    """
    from ..config import load
    from ..output.command_output import Output
    from ..pins import run_pins

    output = Output(as_json=as_json)
    with output.exiting(), output.programs("pins", offline=offline) as programs:
        matrix = load(Path.cwd())
        chosen = run_pins.natives(matrix, platforms)
        if update or upgrade:
            raise SystemExit(run_pins.update(matrix, chosen, programs, output, upgrade=upgrade))
        raise SystemExit(run_pins.check(matrix, chosen, programs, output))


@click.command()
@click.argument("wishes", nargs=-1, metavar="[NAME[=REF]]...")
@options.PLATFORMS
@_OFFLINE
@options.JSON
def drift(*, wishes: tuple[str, ...], platforms: tuple[str, ...], offline: bool, as_json: bool) -> None:
    """Check each use of an upstream against its source, at the pin or at REF. Imports and builds nothing.

    REF is a tag, a branch, a commit, a version, or the path of a checkout.

    \b
    Examples:
      kernelmatrix drift
      kernelmatrix drift aiter=main
      kernelmatrix drift aiter=../aiter
    """
    from ..config import load
    from ..drift import run_drift
    from ..output.command_output import Output
    from ..pins import run_pins

    output = Output(as_json=as_json)
    with output.exiting(), output.programs("drift", offline=offline) as programs:
        matrix = load(Path.cwd())
        refs = run_pins.refs(matrix, wishes)
        raise SystemExit(run_drift.drift(matrix, run_pins.natives(matrix, platforms), refs, programs, output))


class _WithPytestArgs(click.Command):
    """click drops the `--`, and `-k a=b` could not be told from a pin."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["pytest_args"] = args[split + 1 :]
        return rest


@click.command(cls=_WithPytestArgs)
@click.argument("wishes", nargs=-1, metavar="NAME=REF... [-- PYTEST_ARGS...]")
@options.PLATFORMS
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="Run only this suite. May be repeated.")
@click.option("--tier", default="", metavar="NAME", help="Run only the suites in this tier.")
@click.option("--base", metavar="GIT_REF", help="Take the old pins from this revision: someone has made the bump.")
@click.option("--write", is_flag=True, help="Put the new pins in the constraints files.")
@click.option("--rounds", type=click.IntRange(1, 100), default=1, help="Runs of each side's benchmarks. Default: 1.")
@options.FAIL
@options.JSON
def bump(
    *,
    wishes: tuple[str, ...],
    pytest_args: list[str],
    platforms: tuple[str, ...],
    suites: tuple[str, ...],
    tier: str,
    base: str | None,
    write: bool,
    rounds: int,
    fail: bool,
    as_json: bool,
) -> None:
    """Run the suites on the old pins and on the new, and report what differs.

    \b
    Examples:
      kernelmatrix bump aiter=v0.1.21 triton=3.9.0
      kernelmatrix bump triton=3.9.0 --platform cpu --write
      kernelmatrix bump --base origin/main
    """
    from ..bump import run_bump
    from ..compare.project import Project
    from ..config import load
    from ..output.command_output import Output
    from ..pins import run_pins
    from ..runner import run_session

    output = Output(as_json=as_json)
    with output.exiting(), output.programs("bump") as programs:
        matrix = load(Path.cwd())
        refs = run_pins.refs(matrix, wishes)
        if not all(refs.values()) or (not refs and base is None):
            raise KernelmatrixError(
                Kind.BAD_USAGE, "bump", "takes NAME=REF, as in triton=3.9.0, or --base; pytest's go after --"
            )
        order = run_bump.BumpOptions(
            refs=refs,
            base=base,
            platforms=tuple(map(matrix.platform, run_session.names(platforms))),
            suites=run_session.names(suites),
            tier=tier,
            pytest_args=tuple(run_session.from_root(pytest_args, matrix.root)),
            rounds=rounds,
            write=write,
        )
        raise SystemExit(run_bump.run(Project.here(fail=fail), matrix, order, programs, output))


COMMANDS = (pins, drift, bump)
