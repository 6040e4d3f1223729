"""Compiling C with the machine's compiler, and keeping the objects from run to run."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

_SOURCES = Path(__file__).with_name("c")
_RUNTIME_FILES = ("accesses.c", "products.c", "programs.c")
_TUNING = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
_COMMON_FLAGS = [_TUNING, "-shared", "-fPIC", "-pipe", "-w", "-fwrapv", "-fno-strict-aliasing", "-fno-stack-protector"]
_RUNTIME_FLAGS = ["-O3", "-ffp-contract=fast"]
# Products and sums are not fused, so that a kernel gives the same numbers on every machine.
_KERNEL_FLAGS = ["-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# Optimising a longer kernel, which has been unrolled hundreds of times, takes minutes.
_MAX_LINES_TO_OPTIMISE = 10_000


class CompilerFailed(Exception):
    """The C compiler gave no object. The message has what it printed."""


@functools.cache
def compiler() -> list[str]:
    """Return the command of the C compiler, or nothing if there is none. Triton also looks at CC first."""
    candidates = [shlex.split(os.environ["CC"])] if os.environ.get("CC") else [["gcc"], ["clang"], ["cc"]]
    for name, *options in candidates:
        if path := shutil.which(name):
            return [path, *options]
    return []


@functools.cache
def load_runtime(folder: Path) -> ctypes.CDLL:
    """Load the runtime, so that kernels find its functions."""
    source = "".join(f'#include "{name}"\n' for name in _RUNTIME_FILES)
    return ctypes.CDLL(str(_build(folder, source, _RUNTIME_FLAGS)), mode=ctypes.RTLD_GLOBAL)


def load_kernel(folder: Path, source: str) -> ctypes.CDLL:
    load_runtime(folder)
    level = "-O2" if source.count("\n") <= _MAX_LINES_TO_OPTIMISE else "-O0"
    return ctypes.CDLL(str(_build(folder, source, [level, *_KERNEL_FLAGS])))


def _build(folder: Path, source: str, flags: Sequence[str]) -> Path:
    """Return the object for this source, and compile it if it is not in the folder."""
    options = [*_COMMON_FLAGS, *flags]
    path = folder / f"{hashlib.sha256(repr((_toolchain(), options, source)).encode()).hexdigest()[:32]}.so"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    # Workers may compile the same kernel at once. Each builds its own file, and only a whole one gets the name.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = Path(scratch, path.name)
        command = [*compiler(), *options, f"-I{_SOURCES}", "-xc", "-", "-o", str(built), "-lm"]
        finished = subprocess.run(command, input=source, capture_output=True, errors="replace", check=False)
        if finished.returncode:
            raise CompilerFailed(finished.stderr.strip() or f"exit status {finished.returncode}")
        built.replace(path)
    return path


@functools.cache
def _toolchain() -> str:
    """Return a digest of all else that an object depends on: our C files, the compiler, and the CPU it is tuned to."""
    digest = hashlib.sha256()
    for path in sorted(_SOURCES.iterdir()):
        digest.update(path.read_bytes())
    program = os.stat(compiler()[0])
    features = re.search(rb"(?m)^(flags|Features)\s*:.*", Path("/proc/cpuinfo").read_bytes())
    digest.update(repr((compiler(), program.st_size, program.st_mtime, features and features[0])).encode())
    return digest.hexdigest()
