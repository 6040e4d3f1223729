"""The arguments of `kernelmatrix init`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..model.status import Status
from . import options

if TYPE_CHECKING:
    from ..output.command_output import Output


@click.command()
@options.PYTHON
@click.option("--dry-run", is_flag=True, help="Show what would be written, and write nothing.")
@options.with_output
def init(*, python: str | None, dry_run: bool, output: Output) -> Status:
    """Write a matrix, a noxfile and constraints for the repository in this folder. Overwrites nothing.

    \b
    Example:
      kernelmatrix init --python .venv/bin/python
    """
    from ..init import run_init

    return run_init.init(Path.cwd(), options.interpreter(python), output, dry_run=dry_run)
