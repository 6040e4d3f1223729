"""The warm process: it imports the frameworks once, and then forks for each process that a suite starts.

    python -m _kernelmatrix.worker.processes.warm_start SOCKET MODULE...

If a fork could behave differently from a new interpreter, we ask the host for a cold start instead: each process
is then a new interpreter, and does its own imports.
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
from typing import Any, NoReturn

from ...model.events import Requested
from .. import private
from ..device import frameworks
from ..device.health import describe_error
from . import reaper
from .command_lines import PACKAGE
from .environ_reads import watch_environ_reads
from .process import Process, current_process

# Native libraries read variables with these prefixes as they load. `os.environ` does not see those reads.
_NATIVE_VARIABLE = re.compile(
    r"(AMD|ATEN|CUBLAS|CUDA|CUDNN|DNNL|GLOG|GOMP|HIP|HSA|JAX|KMP|LD|LIBTPU|LLVM|MIOPEN|MKL|MLIR|NCCL|NPY|NVIDIA"
    r"|OMP|ONEDNN|OPENBLAS|PYTORCH|ROCM|ROCR|TF|TORCH|TORCHDYNAMO|TORCHINDUCTOR|TPU|TRITON|XLA)_"
)
_DEVICE_FILE = re.compile(r"/dev/(nvidia|kfd|dri/|accel|vfio/)")

# The environment variables that the preloaded modules have read. None in a process that started cold.
_read_at_import: set[str] | None = None
_original_putenv = os.putenv
_original_unsetenv = os.unsetenv


def main() -> None:
    global _read_at_import  # noqa: PLW0603 - a forked child inherits it
    socket_path, *modules = sys.argv[1:]
    process = current_process()
    env_before = dict(os.environ)
    gc.disable()  # imports make many objects, and little garbage
    _read_at_import = _preload(process, modules)
    set_by_imports = {name: value for name, value in os.environ.items() if env_before.get(name) != value}

    warm_pid = os.getpid()
    connection = _fork_for_each_request(socket_path, process)
    # Only a fork gets here. It becomes a reaper, and only that reaper's child goes on to run the command.
    spec, command = _receive_request(connection, set_by_imports)
    reaper.fork_and_supervise({**spec, "parent": warm_pid}, proxy=connection.detach())
    _run_command(command)


def _preload(process: Process, modules: list[str]) -> set[str]:
    """Import pytest and these modules. Return the environment variables that the modules have read."""
    # Not xdist or any other plugin: pytest must import those itself, to rewrite their assertions.
    for module in (*private.builtin_plugins(), "execnet", f"{PACKAGE}.worker.plugin.entry_point"):
        importlib.import_module(module)
    process.prepare_imports()

    variables_read: set[str] = set()
    stop_watching = watch_environ_reads(variables_read.add)
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:  # noqa: BLE001 - after a cold start, the code that imports it reports this
            traceback.print_exc()
            _request_cold_start(process, f"importing {module} raised {describe_error(error)}")
    stop_watching()

    if frameworks.device_started(process.plan.platform.target) or _has_open_device_file():
        _request_cold_start(process, "the preloaded modules start a device, which a forked process cannot use")
    # A lease's variables, such as CUDA_VISIBLE_DEVICES, choose the devices of one worker.
    if lease_variables := variables_read.intersection(process.lease.env):
        reason = f"the preloaded modules read {min(lease_variables)}, which differs between workers"
        _request_cold_start(process, reason)
    return variables_read


def _has_open_device_file() -> bool:
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if _DEVICE_FILE.match(os.readlink(f"/proc/self/fd/{descriptor}")):
                return True
    return False


def _request_cold_start(process: Process, reason: str) -> NoReturn:
    process.emit(Requested(process.name, "start_cold", reason))
    os._exit(0)


def _fork_for_each_request(socket_path: str, process: Process) -> socket.socket:
    """Accept connections for ever, and fork for each one. This returns only in a fork, with its connection."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(socket_path)
    listener.listen(socket.SOMAXCONN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()  # or each child's collector would touch, and so copy, every page
    gc.enable()
    process.enter_phase("idle")
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()


def _receive_request(connection: socket.socket, set_by_imports: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Take over the sender's standard streams, environment and folder. Return its reaper spec and its command."""
    length, descriptors, _, _ = socket.recv_fds(connection, reaper.LENGTH_BYTES, len(reaper.STANDARD_STREAMS))
    with connection.makefile("rb") as reader:
        spec, command, env, folder = json.loads(reader.read(int.from_bytes(length, "big")))

    for stream, descriptor in enumerate(descriptors):
        os.dup2(descriptor, stream)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update({**env, **set_by_imports})
    os.chdir(folder)
    return spec, command


def _run_command(command: list[str]) -> None:
    """Do what a new interpreter would do with this command line."""
    current_process.cache_clear()
    _reseed_random_generators()
    if "-m" not in command:  # `python -c CODE`, which is how execnet starts an xdist worker
        sys.argv[:] = ["-c"]
        exec(command[-1], {"__name__": "__main__"})  # noqa: S102
        return

    module, *args = command[command.index("-m") + 1 :]
    sys.argv[1:] = args
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as system_exit:
        # A controller can skip the slow shutdown: it ran no test, and its workers show that the imports exit cleanly.
        if current_process().role == "controller" and isinstance(system_exit.code, int):
            private.exit_quickly(system_exit.code)
        raise


def _reseed_random_generators() -> None:
    """Reseed numpy and torch, or all forks would draw the same numbers. Python reseeds `random` by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch_generator := getattr(sys.modules.get("torch"), "default_generator", None):
        torch_generator.seed()


def start_watching_environ(process: Process) -> None:
    """In a fork, ask for a cold start if collection changes a variable that the preloaded modules may have read."""
    variables_read = _read_at_import
    if variables_read is None:
        return

    def check_change(key: Any, value: Any) -> None:
        name = os.fsdecode(key)
        new_value = None if value is None else os.fsdecode(value)
        if os.environ.get(name) == new_value or name.startswith("PYTEST_"):
            return
        if name in variables_read or _NATIVE_VARIABLE.match(name):
            _request_cold_start(process, f"collection changes {name}, which the preloaded modules may read at import")

    def putenv(key: Any, value: Any) -> None:
        check_change(key, value)
        _original_putenv(key, value)

    def unsetenv(key: Any) -> None:
        check_change(key, None)
        _original_unsetenv(key)

    os.putenv = putenv
    os.unsetenv = unsetenv


def stop_watching_environ() -> None:
    """Stop watching the environment variables, because collection has ended."""
    if _read_at_import is not None:
        os.putenv = _original_putenv
        os.unsetenv = _original_unsetenv


if __name__ == "__main__":
    # Import this module under its real name, so that the plugin, which imports it too, sees the same state.
    importlib.import_module(f"{__package__}.warm_start").main()
