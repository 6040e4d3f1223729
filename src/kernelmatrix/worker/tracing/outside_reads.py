"""Seeing the files and environment variables that the project's code reads, and the processes that it starts."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ...model import inputs
from ..processes.command_lines import PACKAGE
from ..processes.environ_reads import watch_environ_reads
from ..processes.import_hooks import when_imported
from .input_log import input_log
from .project_paths import ProjectPaths

_fspath = os.fspath
# These read Python files in order to run or to show them, and not as data.
_SOURCE_READERS = re.compile(rf"(importlib\._bootstrap\w*|_frozen_\w+|linecache|_pytest|coverage|{PACKAGE})(\.|$)")
# These start only compilers and workers.
_TOOLS = re.compile(rf"(triton|torch\._inductor|torch\.utils\.cpp_extension|execnet|{PACKAGE})(\.|$)")
# These describe the machine, or compile native source, whose change selects every test anyway.
_HARMLESS_PROGRAM = re.compile(
    r"\s*(\S*/)?(nvidia-smi|amd-smi|rocm-smi|rocminfo|rocm_agent_enumerator|amdgpu-arch|hipconfig|hipcc|nvcc|ptxas"
    r"|cc|gcc|g\+\+|c\+\+|clang|clang\+\+|ld|ldconfig|objdump|git|uname|file|lscpu|lspci|which)(\s[^;&`]*)?"
)


def watch(paths: ProjectPaths) -> None:
    handlers: dict[str, Callable[..., None]] = {
        "open": functools.partial(_on_open, paths),
        "sqlite3.connect": functools.partial(_on_open, paths),
        "subprocess.Popen": _on_command,
        "os.system": _on_command,
        "os.posix_spawn": _on_command,
        "os.exec": _on_command,
        "os.fork": _on_command,
        "os.forkpty": _on_command,
    }

    def on_audit_event(event: str, args: tuple[object, ...]) -> None:
        if event in handlers:
            handlers[event](sys._getframe().f_back, *args)

    def on_variable(name: str) -> None:
        frame = sys._getframe()
        readers = (caller for caller in _frames(frame) if not _module_of(caller).startswith(PACKAGE))
        if (reader := _first_outside_of_python(readers)) and paths.of_code(reader.f_globals.get("__file__")):
            input_log.add(inputs.VARIABLE + name, frame)

    sys.addaudithook(on_audit_event)
    watch_environ_reads(on_variable)
    when_imported("multiprocessing.process", _watch_multiprocessing)


def _on_open(paths: ProjectPaths, frame: FrameType | None, path: object, _mode: object = None, flags: int = 0) -> None:
    if not isinstance(path, (str, bytes, os.PathLike)) or flags & (os.O_WRONLY | os.O_TRUNC):
        return
    try:
        real_path = paths.of_file(_as_text(path))
    except (OSError, ValueError):  # the open will fail too
        return
    if real_path and not (real_path.endswith(".py") and _is_source_reader(frame, paths)):
        input_log.add(inputs.FILE + real_path, frame)


def _is_source_reader(frame: FrameType | None, paths: ProjectPaths) -> bool:
    for caller in _frames(frame):
        if paths.of_code(caller.f_globals.get("__file__")):
            return False
        if _SOURCE_READERS.match(_module_of(caller)):
            return True
    return True


def _on_command(frame: FrameType | None, program: object = "", args: object = (), *_: object) -> None:
    starter = _first_outside_of_python(_frames(frame))
    if not starter or _TOOLS.match(_module_of(starter)):
        return
    if not input_log.is_for_the_project(frame):  # a plugin is looking at the machine
        return
    if isinstance(args, list) and args[:2] == ["/bin/sh", "-c"]:
        program = args[-1]
    if not isinstance(program, (str, bytes, os.PathLike)) or not _HARMLESS_PROGRAM.fullmatch(_as_text(program)):
        input_log.add(f"{inputs.UNTRACED}starts a subprocess from {_module_of(starter)}", frame)


def _watch_multiprocessing(module: Any) -> None:
    """Wrap `Process.start`, because its `spawn` method raises no audit event."""
    original = module.BaseProcess.start

    @functools.wraps(original)
    def start(self: object) -> None:
        _on_command(sys._getframe(1))
        original(self)

    module.BaseProcess.start = start


def _as_text(path: Any) -> str:
    """Do what `os.fsdecode` does, without a function that a test may have patched."""
    path = _fspath(path)
    return path if isinstance(path, str) else path.decode(sys.getfilesystemencoding(), "surrogateescape")


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _first_outside_of_python(frames: Iterator[FrameType]) -> FrameType | None:
    """Return the first frame that is not of the standard library."""
    for frame in frames:
        if _module_of(frame).partition(".")[0] not in sys.stdlib_module_names:
            return frame
    return None


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
