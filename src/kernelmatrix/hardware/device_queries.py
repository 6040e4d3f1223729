"""Asking the machine about its devices, through a vendor's tool or a file of the kernel. Neither raises an error."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..model.text import first_line

# Without persistence mode, nvidia-smi wakes every GPU in turn.
TOOL_TIMEOUT_SECONDS = 60


class ToolResult(NamedTuple):
    """What a tool printed, and what went wrong, if anything did."""

    output: str
    problem: str = ""


def run_tool(command: Sequence[str], timeout: float) -> ToolResult:
    name = Path(command[0]).name
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired:
        return ToolResult("", f"{name} gave no answer in {timeout:g} s")
    except OSError as error:
        return ToolResult("", f"{command[0]}: {error.strerror}")
    if process.returncode:
        problem = f"{name} exited {process.returncode}: {first_line(process.stderr or process.stdout)}"
        return ToolResult(process.stdout, problem)
    return ToolResult(process.stdout)


def read_kernel_file(path: Path) -> str:
    """Return the text of a file in /sys or /proc, or an empty string if it cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
