"""The parent of each process in a run: `python -SI reaper.py SPEC COMMAND...`.

A reaper starts one child, writes its true exit status to the journal, and ends every process that the child
leaves behind. It also ends them all if its own parent dies, so even SIGKILL to the host leaves nothing running.

    SIGINT   interrupts the child
    SIGALRM  aborts it, so that faulthandler prints its stack
    SIGTERM  ends it at once

SPEC is a JSON object, which command_lines.py writes. If it is "attached", the child uses the user's terminal.
If it has a "warm" socket, the reaper and its child are forked from the warm process (see warm_start.py), and this
process only waits for them, as their proxy.

This file runs often and as a standalone script, so it imports little, and nothing from kernelmatrix.
"""

from __future__ import annotations

import _thread
import contextlib
import json
import os
import resource
import select
import signal
import sys
import time

TYPE_CHECKING = False  # importing `typing` would slow down every start
if TYPE_CHECKING:
    from typing import Any, NoReturn

STDIN, STDOUT, STDERR = 0, 1, 2
STANDARD_STREAMS = (STDIN, STDOUT, STDERR)
LENGTH_BYTES = 8  # a request to the warm process starts with its length, in this many bytes

_HANDLED_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGALRM, signal.SIGTERM, signal.SIGHUP)
_PR_SET_CHILD_SUBREAPER = 36  # from <linux/prctl.h>
_COMMAND_NOT_FOUND = 127  # the exit status that a shell uses
_SIGNAL_STATUS_BASE = 128  # a shell adds the signal's number to this

_SPLICE_BYTES = 1 << 20
_READ_BYTES = 1 << 16
_PARENT_POLL_SECONDS = 0.2
_EXIT_POLL_SECONDS = 0.005
_LOG_FLUSH_SECONDS = 2.0
_STACK_DUMP_SECONDS = 2.0
_CORE_DUMP_SECONDS = 120.0
# A process that is stuck in a driver does not die, even from SIGKILL, so we wait only this long.
_KILL_SECONDS = 10.0


def main() -> NoReturn:
    spec = json.loads(sys.argv[1])
    command = sys.argv[2:]
    if spec["warm"]:
        _delegate_to_warm_process(spec, command)
    fork_and_supervise(spec)

    # Only the child gets here.
    for signal_number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that
        signal.signal(signal_number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(_COMMAND_NOT_FOUND)


def _delegate_to_warm_process(spec: dict[str, Any], command: list[str]) -> None:
    """Ask the warm process to fork the reaper and its child, then wait as their proxy and exit with their status.

    This returns only if the warm process is gone.
    """
    import socket

    request = json.dumps([spec, command, dict(os.environ), os.getcwd()]).encode()
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(spec["warm"])
            socket.send_fds(connection, [len(request).to_bytes(LENGTH_BYTES, "big")], STANDARD_STREAMS)
            connection.sendall(request)
        except OSError:
            return
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.close(STDIN)
        os.close(STDOUT)
        while not _wait_readable([connection.fileno()], _PARENT_POLL_SECONDS):
            if os.getppid() != spec["parent"]:
                os._exit(1)
        status = connection.recv(1)
        os._exit(status[0] if status else 1)


def fork_and_supervise(spec: dict[str, Any], proxy: int | None = None) -> None:
    """Fork, and return in the child. The parent watches the child to its end, and exits with its status.

    In a warm start, `proxy` is a connection to the proxy process. If it closes, we end the child.
    """
    process_name = f"{spec['batch']}/{spec['role']}-{os.getpid()}"
    if not spec["attached"]:
        with contextlib.suppress(PermissionError):
            os.setsid()
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
    _adopt_orphans()
    _record(spec, event="Spawned", process=process_name, role=spec["role"], keeper=os.getpid())
    log = None
    if spec["journal"]:
        log = _LogWriter(f"{spec['logs']}/{process_name}.log")

    child = os.fork()
    if not spec["attached"]:
        with contextlib.suppress(OSError):  # parent and child both do this, so either may run first
            os.setpgid(child, 0)
    if child:
        _supervise(child, spec, process_name, log, proxy)

    if proxy is not None:
        os.close(proxy)
    _set_up_child(spec, process_name, log)
    signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)


def _adopt_orphans() -> None:
    """On Linux, become the parent of orphaned descendants, so that we can end even a daemon that left the group."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _record(spec: dict[str, Any], **event: object) -> None:
    """Append an event to the journal, if there is one."""
    if spec["journal"]:
        with open(spec["journal"], "ab", buffering=0) as journal:
            journal.write(json.dumps(event).encode() + b"\n")


def _set_up_child(spec: dict[str, Any], process_name: str, log: _LogWriter | None) -> None:
    """Set the child's environment variables, its core dump limit, and where its output goes."""
    for name, value in spec["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    _, hard_limit = resource.getrlimit(resource.RLIMIT_CORE)
    soft_limit = hard_limit if spec["core_dumps"] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (soft_limit, hard_limit))
    if log:
        os.environ["KERNELMATRIX_PROCESS"] = json.dumps([process_name, spec["plan"], spec["lease"]])
        log.redirect(_logged_streams(spec))


def _logged_streams(spec: dict[str, Any]) -> tuple[int, ...]:
    if spec["attached"]:
        return ()
    if spec["role"] == "worker":  # its standard output is its connection to the xdist controller
        return (STDERR,)
    return (STDOUT, STDERR)


def _supervise(
    child: int, spec: dict[str, Any], process_name: str, log: _LogWriter | None, proxy: int | None
) -> NoReturn:
    """Wait for the child, clean up after it, report its exit, and exit with the same status."""
    # Release stdin and stdout. xdist learns that a worker has died only when no process holds them open.
    devnull = os.open(os.devnull, os.O_RDWR)
    os.dup2(devnull, STDIN)
    os.dup2(devnull, STDOUT)
    if log:
        log.start_copying()

    returncode, dismissed = _watch(child, spec, proxy)
    _kill_descendants(child)
    if log:
        log.flush()
    with contextlib.suppress(OSError):  # the host notices a full disk by itself
        _record(spec, event="Exited", process=process_name, returncode=returncode, dismissed=dismissed)

    status = returncode
    if returncode < 0:
        status = _SIGNAL_STATUS_BASE + abs(returncode)
    if proxy is not None:
        with contextlib.suppress(OSError):
            os.write(proxy, bytes([status]))
    os._exit(status)


def _watch(child: int, spec: dict[str, Any], proxy: int | None) -> tuple[int, bool]:
    """Act on signals until the child ends. Return its exit status, and whether it was ended on request."""
    signal_pipe = _send_signals_to_pipe()
    descriptors = [signal_pipe]
    if proxy is not None:
        descriptors.append(proxy)

    while (returncode := _reap(child)) is None:
        readable = _wait_readable(descriptors, _PARENT_POLL_SECONDS)
        signals = b""  # one byte for each signal: its number
        if signal_pipe in readable:
            signals = os.read(signal_pipe, 256)
        orphaned = proxy in readable or os.getppid() != spec["parent"]
        if orphaned or signal.SIGTERM in signals or signal.SIGHUP in signals:
            return _kill(child), True
        if signal.SIGALRM in signals:
            return _abort(child, spec), False
        if signal.SIGINT in signals and not spec["attached"]:  # an attached child gets it from the terminal
            _signal_group(child, signal.SIGINT)
    return returncode, False


def _send_signals_to_pipe() -> int:
    """Unblock the signals that we handle, and return a pipe from which their numbers can be read."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for signal_number in _HANDLED_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED_SIGNALS)
    return read_end


def _wait_readable(descriptors: list[int], seconds: float) -> list[int]:
    readable, _, _ = select.select(descriptors, [], [], seconds)
    return readable


def _reap(child: int) -> int | None:
    """Reap the processes that have died, including adopted orphans. Return the child's status if it is one of them."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return None
        if pid == child:
            return os.waitstatus_to_exitcode(status)


def _wait_for_exit(child: int, seconds: float) -> int | None:
    deadline = time.monotonic() + seconds
    while (returncode := _reap(child)) is None and time.monotonic() < deadline:
        time.sleep(_EXIT_POLL_SECONDS)
    return returncode


def _abort(child: int, spec: dict[str, Any]) -> int:
    """Abort the child, and return its exit status. Kill it if it takes too long to dump its stack or its core."""
    _signal_group(child, signal.SIGABRT)
    returncode = _wait_for_exit(child, _CORE_DUMP_SECONDS if spec["core_dumps"] else _STACK_DUMP_SECONDS)
    if returncode is None:
        return _kill(child)
    return returncode


def _kill(child: int) -> int:
    """Kill the child, and return its exit status."""
    _signal_group(child, signal.SIGKILL)
    returncode = _wait_for_exit(child, _KILL_SECONDS)
    if returncode is None:
        return -signal.SIGKILL
    return returncode


def _signal_group(child: int, signal_number: int) -> None:
    """Signal the child's process group, or only the child if it does not lead a group."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if os.getpgid(child) == child:
            os.killpg(child, signal_number)
        else:
            os.kill(child, signal_number)


def _kill_descendants(child: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)

    # We adopt the children of each process that dies. When none is left, `waitpid` raises ChildProcessError.
    deadline = time.monotonic() + _KILL_SECONDS
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            reaped_pid, _ = os.waitpid(-1, os.WNOHANG)
            if reaped_pid:
                continue
            for pid in _child_pids():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(_EXIT_POLL_SECONDS)


def _child_pids() -> list[int]:
    if sys.platform != "linux":
        return []
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            # The line is "PID (NAME) STATE PARENT ...", and NAME may hold spaces and brackets.
            parent_pid = int(stat.read().rpartition(b")")[2].split()[1])
            if parent_pid == os.getpid():
                children.append(int(pid))
    return children


class _LogWriter:
    """Sends the child's output to its log file.

    On Linux the output goes through a pipe, because `echo > /dev/stderr` would empty a plain file there.
    """

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        self._read_end: int | None = None
        self._write_end = self._file
        if sys.platform == "linux":
            self._read_end, self._write_end = os.pipe()

    def redirect(self, streams: tuple[int, ...]) -> None:
        """In the child: point these streams at the log, and close the log's own descriptors."""
        for stream in streams:
            os.dup2(self._write_end, stream)
        os.close(self._file)
        if self._read_end is not None:
            os.close(self._read_end)
            os.close(self._write_end)

    def start_copying(self) -> None:
        """In the parent: start a thread that copies from the pipe to the file."""
        if self._read_end is not None:
            _thread.start_new_thread(self._copy, (self._read_end,))

    def _copy(self, pipe: int) -> None:
        # With splice, an empty pipe means that all the output is in the file. The child relies on that.
        with contextlib.suppress(AttributeError, OSError):
            while True:
                os.splice(pipe, self._file, _SPLICE_BYTES)
        while True:
            data = os.read(pipe, _READ_BYTES)
            with contextlib.suppress(OSError):  # on a full disk, at least do not block the child
                os.write(self._file, data)

    def flush(self) -> None:
        """In the parent: wait until the thread has emptied the pipe."""
        if self._read_end is None:
            return
        deadline = time.monotonic() + _LOG_FLUSH_SECONDS
        while _wait_readable([self._read_end], 0) and time.monotonic() < deadline:
            time.sleep(0.001)


if __name__ == "__main__":
    main()
