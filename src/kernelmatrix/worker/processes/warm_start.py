"""The warm process: it imports the frameworks once, and forks for each process that a suite starts.

python -m _kernelmatrix.worker.processes.warm_start SOCKET MODULE...
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import re
import runpy
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

from ...model.events import Requested
from .. import private
from ..device import frameworks
from ..device.health import describe
from . import reaper
from .command_lines import PACKAGE
from .process import Process, current

# Native code reads these as it loads, out of sight of `os.environ`.
_READ_NATIVELY = re.compile(
    r"(AMD|ATEN|CUBLAS|CUDA|CUDNN|DNNL|GLOG|GOMP|HIP|HSA|JAX|KMP|LD|LIBTPU|LLVM|MIOPEN|MKL|MLIR|NCCL|NPY|NVIDIA"
    r"|OMP|ONEDNN|OPENBLAS|PYTORCH|ROCM|ROCR|TF|TORCH|TORCHDYNAMO|TORCHINDUCTOR|TPU|TRITON|XLA)_"
)
_DEVICE_FILE = re.compile(r"/dev/(nvidia|kfd|dri/|accel|vfio/)")

_read_at_import: set[str] | None = None  # None in a process that started cold
_unwatched = (os.putenv, os.unsetenv)


def start_watching(process: Process) -> None:
    """Until collection ends, give up if anything changes a variable that the imports have read."""
    read = _read_at_import
    if read is None:
        return

    def check(key: Any, value: Any) -> None:
        name = os.fsdecode(key)
        unchanged = os.environ.get(name) == (None if value is None else os.fsdecode(value))
        if not unchanged and (name in read or _READ_NATIVELY.match(name)) and not name.startswith("PYTEST_"):
            _start_cold(process, f"collection changes {name}, which the preloaded modules may read at import")

    def putenv(key: Any, value: Any) -> None:
        check(key, value)
        _unwatched[0](key, value)

    def unsetenv(key: Any) -> None:
        check(key, None)
        _unwatched[1](key)

    os.putenv, os.unsetenv = putenv, unsetenv


def stop_watching() -> None:
    if _read_at_import is not None:
        os.putenv, os.unsetenv = _unwatched


def _start_cold(process: Process, reason: str) -> NoReturn:
    process.emit(Requested(process.name, "start_cold", reason))
    os._exit(0)


@contextlib.contextmanager
def _recording_reads() -> Iterator[set[str]]:
    """The variables that Python code asks for by name. Copying them all does not count."""
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__
    read: set[str] = set()
    copying: set[str] = set()

    def recording_get(self: Any, key: Any) -> Any:
        name = os.fsdecode(key)
        (copying.discard if name in copying else read.add)(name)
        return get(self, key)

    def recording_iterate(self: Any) -> Any:
        copying.update(map(os.fsdecode, iterate(self)))
        return iterate(self)

    environ.__getitem__, environ.__iter__ = recording_get, recording_iterate
    try:
        yield read
    finally:
        environ.__getitem__, environ.__iter__ = get, iterate


def _holds_a_device() -> bool:
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if _DEVICE_FILE.match(os.readlink(f"/proc/self/fd/{descriptor}")):
                return True
    return False


def _preload(process: Process, modules: list[str]) -> set[str]:
    # Not xdist or any other plugin: pytest must import those itself, to rewrite their assertions.
    for module in (*private.builtin_plugins(), "execnet", f"{PACKAGE}.worker.plugin.entry_point"):
        importlib.import_module(module)
    process.prepare_imports()
    with _recording_reads() as read:
        for module in modules:
            try:
                importlib.import_module(module)
            except Exception as error:  # noqa: BLE001 - a cold start reports it where it belongs
                traceback.print_exc()
                _start_cold(process, f"importing {module} raised {describe(error)}")
    if frameworks.device_started(process.plan.platform.target) or _holds_a_device():
        _start_cold(process, "the preloaded modules start a device, which a forked process cannot use")
    if leased := read.intersection(process.lease.env):
        _start_cold(process, f"the preloaded modules read {min(leased)}, which differs between workers")
    return read


def _serve(path: str, process: Process, set_by_imports: dict[str, str]) -> list[str]:
    """Returns only in a forked child, with the command that it is to be."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(socket.SOMAXCONN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()  # or each child's collector would touch, and so copy, every page
    gc.enable()
    process.enter("idle")
    parent = os.getpid()
    while True:
        line = listener.accept()[0]
        if not os.fork():
            break
        line.close()

    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    size, descriptors, _, _ = socket.recv_fds(line, 8, 3)
    with line.makefile("rb") as stream:
        spec, command, environ, folder = json.loads(stream.read(int.from_bytes(size, "big")))
    for standard, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update({**environ, **set_by_imports})
    os.chdir(folder)
    reaper.keep({**spec, "parent": parent}, line.detach())
    return list(command)


def _become(command: list[str]) -> None:
    """Do what a new interpreter would do with this command line."""
    current.cache_clear()
    # Forked children would share one random stream. Python reseeds `random` by itself.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.seed()
    if "-m" in command:
        name, *arguments = command[command.index("-m") + 1 :]
        sys.argv[1:] = arguments
        try:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        except SystemExit as leaving:
            # It ran no test, and its workers have shown that these imports exit cleanly.
            if current().role == "controller" and isinstance(leaving.code, int):
                private.leave_quickly(leaving.code)
            raise
    else:  # execnet's bootstrap
        sys.argv[:] = ["-c"]
        exec(command[-1], {"__name__": "__main__"})  # noqa: S102


def main() -> None:
    global _read_at_import  # noqa: PLW0603 - it is what a forked child inherits
    path, *modules = sys.argv[1:]
    process = current()
    before = dict(os.environ)
    gc.disable()  # imports make many objects, and little garbage
    _read_at_import = _preload(process, modules)
    set_by_imports = {name: value for name, value in os.environ.items() if before.get(name) != value}
    _become(_serve(path, process, set_by_imports))


if __name__ == "__main__":
    # By name, so that the plugin, which imports this module, sees the same state.
    importlib.import_module(f"{__package__}.warm_start").main()
