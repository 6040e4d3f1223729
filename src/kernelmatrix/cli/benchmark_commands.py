"""The arguments of the benchmark commands. Each imports its own machinery, so that `--help` is quick."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from . import options


@click.command()
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="OLD NEW | --against REF [-- PYTEST_ARGS...]")
@click.option("--against", metavar="REF", help="Measure this git revision and the checkout, in interleaved rounds.")
@click.option("--platform", metavar="NAME", help="With --against: where. Default: the one that this machine has.")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="With --against: only this suite.")
@click.option("--rounds", type=click.IntRange(1, 100), help="With --against: runs of each side. Default: 5.")
@click.option("--python", metavar="PATH", help="With --against: the interpreter, such as .nox/cuda/bin/python.")
@click.option("--unpinned", is_flag=True, help="With --against: run even if a pin does not hold.")
@options.HISTORY
@options.FAIL
@options.JSON
def compare(
    *,
    arguments: tuple[str, ...],
    against: str | None,
    platform: str | None,
    suites: tuple[str, ...],
    rounds: int | None,
    python: str | None,
    unpinned: bool,
    history: Path | None,
    fail: bool,
    as_json: bool,
) -> None:
    """Judge each benchmark between two folders of results, or two revisions. Runs in one folder are rounds.

    \b
    Examples:
      kernelmatrix compare main-results results
      kernelmatrix compare --against origin/main --platform cuda -- -k softmax
    """
    from ..compare import run_compare
    from ..compare.project import Project
    from ..config import load
    from ..hardware import detect
    from ..output.command_output import Output
    from ..runner import run_session
    from ..runner.request import Request

    output = Output(as_json=as_json)
    with output.exiting():
        project = Project.here(history, fail=fail)
        if against is None:
            if len(arguments) != 2 or any((platform, suites, rounds, python, unpinned)):
                raise KernelmatrixError(
                    Kind.BAD_USAGE, "compare", "takes two folders, OLD and NEW; or else --against and its options"
                )
            raise SystemExit(run_compare.compare_folders(project, Path(arguments[0]), Path(arguments[1]), output))
        matrix = load(Path.cwd())
        chosen = matrix.platform(platform) if platform else detect.best(matrix.platforms.values())
        if chosen is None:
            raise KernelmatrixError(Kind.NO_DEVICE, "compare", "none of the platforms can run on this machine")
        request = Request(
            platform=chosen,
            command=("kernelmatrix", "run", chosen.name, *["--unpinned"] * unpinned),
            python=run_session.interpreter(python or sys.executable),
            suites=run_session.names(suites),
            unpinned=unpinned,
            only_benchmarks=not chosen.emulates,  # there, every test gives resource figures
        ).with_pytest_args(run_session.from_root(arguments, matrix.root))
        rounds = rounds or (1 if chosen.emulates else 5)
        raise SystemExit(run_compare.compare_revisions(project, matrix, request, against, rounds, output))


@click.group(invoke_without_command=True)
@options.HISTORY
@options.JSON
@click.pass_context
def history(context: click.Context, *, history: Path | None, as_json: bool) -> None:
    """Find the commits at which benchmarks stepped, and say what else moved there.

    \b
    Example:
      kernelmatrix history --history gh-pages/benchmarks
    """
    from ..compare import run_history
    from ..compare.project import Project
    from ..output.command_output import Output

    if context.invoked_subcommand is None:
        output = Output(as_json=as_json)
        with output.exiting():
            raise SystemExit(run_history.show_history(Project.here(history), output))


@history.command()
@options.FOLDERS
@options.HISTORY
@options.JSON
@click.pass_context
def add(context: click.Context, *, folders: tuple[Path, ...], history: Path | None, as_json: bool) -> None:
    """Store the benchmarks of each run under DIR (default: results). A run that is stored already stays as it is.

    \b
    Example:
      kernelmatrix history add artifacts
    """
    from ..compare import run_history
    from ..compare.project import Project
    from ..output.command_output import Output

    outer = context.parent.params if context.parent else {}
    output = Output(as_json=as_json or outer["as_json"])
    with output.exiting():
        raise SystemExit(run_history.add_to_history(Project.here(history or outer["history"]), folders, output))


@click.command()
@click.option("--platform", required=True, metavar="NAME", help="Where they would run. It need not be this machine.")
@click.option("--op", "ops", multiple=True, metavar="NAME,...", help="Only these operators.")
@options.JSON
def impls(*, platform: str, ops: tuple[str, ...], as_json: bool) -> None:
    """List each operator's implementations that can be timed on a platform, and its baseline.

    \b
    Example:
      kernelmatrix impls --platform tpu --op softmax,matmul
    """
    from ..compare import run_impls
    from ..config import load
    from ..output.command_output import Output
    from ..runner import run_session

    output = Output(as_json=as_json)
    with output.exiting():
        run_impls.list_impls(load(Path.cwd()), platform, run_session.names(ops), output)


@click.command()
@options.FOLDERS
@click.option(
    "--better", type=click.Choice(["lower", "higher"]), default="lower", help="Which figures. Default: lower."
)
def export(*, folders: tuple[Path, ...], better: str) -> None:
    """Print the figures under each DIR (default: results) in github-action-benchmark's custom format.

    \b
    Example:
      kernelmatrix export --better higher > bigger-is-better.json
    """
    from ..compare import run_export
    from ..compare.project import Project
    from ..output.command_output import Output

    with Output().exiting():
        raise SystemExit(run_export.export(Project.here(), folders, better))


COMMANDS = [compare, history, impls, export]
