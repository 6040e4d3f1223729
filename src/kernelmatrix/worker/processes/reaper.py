"""The parent of each process in a run: `python -SI reaper.py SPEC COMMAND...`.

A keeper starts one child, journals its true exit status, and ends everything that the child leaves
behind. It does the same if its own parent dies, which is why even SIGKILL to the host leaves nothing.

    SIGINT   interrupts the child
    SIGALRM  aborts it, so that faulthandler prints its stack
    SIGTERM  ends it at once

This file runs alone and often, so it imports little, and nothing of ours.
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

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_WATCHED = (signal.SIGCHLD, signal.SIGINT, signal.SIGALRM, signal.SIGTERM, signal.SIGHUP)
_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.2
_STACK_SECONDS = 2.0
_CORE_SECONDS = 120.0
# A process that is stuck in a driver does not die, even of SIGKILL.
_DYING_SECONDS = 10.0


def keep(spec: dict[str, Any], lifeline: int | None = None) -> None:
    """Fork. Return in the child; in the parent, watch it to the end and exit with its status."""
    process = f"{spec['batch']}/{spec['role']}-{os.getpid()}"
    if not spec["attached"]:
        with contextlib.suppress(PermissionError):
            os.setsid()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    _adopt_orphans()
    _record(spec, event="Spawned", process=process, role=spec["role"], keeper=os.getpid())
    log = _Log(f"{spec['logs']}/{process}.log") if spec["journal"] else None
    child = os.fork()
    if not spec["attached"]:
        with contextlib.suppress(OSError):  # both sides do it, so neither has to go first
            os.setpgid(child, 0)
    if not child:
        if lifeline is not None:
            os.close(lifeline)
        _prepare(spec, process, log)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return

    # xdist learns of a worker's death when the last holder of these lets go.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    if log:
        log.start()
    returncode, dismissed = _watch(child, spec, lifeline)
    _end_descendants(child)
    if log:
        log.finish()
    with contextlib.suppress(OSError):  # the host notices a full disk by itself
        _record(spec, event="Exited", process=process, returncode=returncode, dismissed=dismissed)
    status = returncode if returncode >= 0 else 128 - returncode
    if lifeline is not None:
        with contextlib.suppress(OSError):
            os.write(lifeline, bytes([status]))
    os._exit(status)


def _record(spec: dict[str, Any], **event: object) -> None:
    if spec["journal"]:
        with open(spec["journal"], "ab", buffering=0) as journal:
            journal.write(json.dumps(event).encode() + b"\n")


def _adopt_orphans() -> None:
    """On Linux, even a daemon that has left the process group stays ours to end."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _prepare(spec: dict[str, Any], process: str, log: _Log | None) -> None:
    for name, value in spec["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell hands it down ignored
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (most if spec["core_dumps"] else 0, most))
    if log:
        os.environ["KERNELMATRIX_PROCESS"] = json.dumps([process, spec["plan"], spec["lease"]])
        # A worker's standard output is its line to the controller.
        log.connect(() if spec["attached"] else (2,) if spec["role"] == "worker" else (1, 2))


class _Log:
    """On Linux the child writes to a pipe, because `echo > /dev/stderr` would empty a file there."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        self._pipe = os.pipe() if sys.platform == "linux" else ()

    def connect(self, descriptors: tuple[int, ...]) -> None:
        for descriptor in descriptors:
            os.dup2(self._pipe[1] if self._pipe else self._file, descriptor)
        for descriptor in (self._file, *self._pipe):
            os.close(descriptor)

    def start(self) -> None:
        if self._pipe:
            _thread.start_new_thread(self._copy, (self._pipe[0],))

    def _copy(self, source: int) -> None:
        # With splice, an empty pipe means that the file has it all. The child counts on that.
        with contextlib.suppress(AttributeError, OSError):
            while True:
                os.splice(source, self._file, 1 << 20)
        while True:
            data = os.read(source, 1 << 16)
            with contextlib.suppress(OSError):  # on a full disk, at least do not block the child
                os.write(self._file, data)

    def finish(self) -> None:
        deadline = time.monotonic() + _STACK_SECONDS
        while select.select(self._pipe[:1], [], [], 0)[0] and time.monotonic() < deadline:
            time.sleep(0.001)


def _watch(child: int, spec: dict[str, Any], lifeline: int | None) -> tuple[int, bool]:
    """The child's exit status, and whether it was ended on request."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in _WATCHED:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _WATCHED)
    while (returncode := _reap(child)) is None:
        watched = [signals] if lifeline is None else [signals, lifeline]
        ready = select.select(watched, [], [], _POLL_SECONDS)[0]
        received = set(os.read(signals, 256) if signals in ready else b"")
        orphaned = lifeline in ready or os.getppid() != spec["parent"]
        if orphaned or received & {signal.SIGTERM, signal.SIGHUP}:
            return _kill(child), True
        if signal.SIGALRM in received:
            _signal_group(child, signal.SIGABRT)
            returncode = _wait(child, _CORE_SECONDS if spec["core_dumps"] else _STACK_SECONDS)
            return (_kill(child) if returncode is None else returncode), False
        if signal.SIGINT in received and not spec["attached"]:  # else the terminal has told the child
            _signal_group(child, signal.SIGINT)
    return returncode, False


def _reap(child: int) -> int | None:
    """Reap all that has died, adopted orphans too. The child's status, if it is among them."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return None
        if pid == child:
            return os.waitstatus_to_exitcode(status)


def _wait(child: int, seconds: float) -> int | None:
    deadline = time.monotonic() + seconds
    while (returncode := _reap(child)) is None and time.monotonic() < deadline:
        time.sleep(0.005)
    return returncode


def _kill(child: int) -> int:
    _signal_group(child, signal.SIGKILL)
    returncode = _wait(child, _DYING_SECONDS)
    return -signal.SIGKILL if returncode is None else returncode


def _signal_group(child: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        (os.killpg if os.getpgid(child) == child else os.kill)(child, number)


def _end_descendants(child: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    deadline = time.monotonic() + _DYING_SECONDS
    # Each child that dies hands its own children up to us, until there are none.
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in _children():
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.005)


def _children() -> list[int]:
    children = []
    for entry in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{entry}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(entry))
    return children


def _hand_over(spec: dict[str, Any], command: list[str]) -> None:
    """Have the warm process fork the child, and stand in for it. Returns only if that process is gone."""
    import socket

    request = json.dumps([spec, command, dict(os.environ), os.getcwd()]).encode()
    with socket.socket(socket.AF_UNIX) as line:
        try:
            line.connect(spec["warm"])
            socket.send_fds(line, [len(request).to_bytes(8, "big")], [0, 1, 2])
            line.sendall(request)
        except OSError:
            return
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.close(0)
        os.close(1)
        while not select.select([line], [], [], _POLL_SECONDS)[0]:
            if os.getppid() != spec["parent"]:
                os._exit(1)
        os._exit((line.recv(1) or b"\1")[0])


def main() -> NoReturn:
    spec, command = json.loads(sys.argv[1]), sys.argv[2:]
    if spec["warm"]:
        _hand_over(spec, command)
    keep(spec)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


if __name__ == "__main__":
    main()
