"""Every use of a private API of pytest, pluggy, xdist or CPython.

Tried with pytest 8.0 and 9.2, xdist 3.5 and 3.9, and Python 3.10 to 3.13.
"""

from __future__ import annotations

import argparse
import atexit
import contextlib
import functools
import gc
import io
import marshal
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.capture import DontReadFromInput

_ROUTINE = ("logstart", "logfinish", "runtest_protocol_complete")
_dumps = marshal.dumps


def around_conftests(manager: Any, load: Callable[[Path, Callable[[], ModuleType]], ModuleType]) -> None:
    """Have `load(path, do_import)` stand in for the first import of each conftest."""
    original = manager._importconftest

    def wrapper(path: Path, *args: Any, **kwargs: Any) -> ModuleType:
        return manager.get_plugin(str(path)) or load(path, lambda: original(path, *args, **kwargs))

    manager._importconftest = wrapper


def around_shared_teardowns(run: Callable[[str, Callable[[], object]], None]) -> None:
    """Have `run(name, tear_down)` stand in for each teardown that is wider than one test."""
    fixture_class = sys.modules["_pytest.fixtures"].FixtureDef
    finish, add_finalizer = fixture_class.finish, pytest.Collector.addfinalizer

    def finish_fixture(self: Any, request: Any) -> None:
        __tracebackhide__ = True
        if self.scope == "function" or self.cached_result is None:
            finish(self, request)
        else:
            name = "::".join(filter(None, (request.node.nodeid, self.argname)))
            run(name, functools.partial(finish, self, request))

    def add_guarded_finalizer(self: pytest.Collector, finalizer: Callable[[], object]) -> None:
        if isinstance(getattr(getattr(finalizer, "func", None), "__self__", None), fixture_class):
            add_finalizer(self, finalizer)  # a fixture's, which is guarded above
        else:
            add_finalizer(self, functools.partial(run, self.nodeid or ".", finalizer))

    fixture_class.finish = finish_fixture
    pytest.Collector.addfinalizer = add_guarded_finalizer  # type: ignore[method-assign,assignment]


def rename(item: Any, nodeid: str) -> None:
    if hasattr(item, "_id"):  # from pytest 9.2
        item._id = type(item._id).parse(nodeid)
    else:
        item._nodeid = nodeid


def watch_hook(
    implementation: Any,
    watcher: Callable[[object, dict[str, Any], Any], Callable[[Any], bool]],
    on_alarm: Callable[[Any], None],
) -> None:
    """Watch one plugin's implementation of a hook, for which pluggy has no public way.

    `watcher(plugin, arguments, result)` runs before the plugin's code, and the function that it returns runs after,
    with the new result. If that returns True, `on_alarm(function)` is called. A wrapper's two halves are watched apart.
    """
    function = implementation.function

    def watched(args: Sequence[Any], before: Any, step: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        check = watcher(implementation.plugin, dict(zip(implementation.argnames, args, strict=False)), before)
        after = step()
        if check(after):
            on_alarm(function)
        return after

    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return watched(args, None, lambda: function(*args, **kwargs))

    def wrapper(*args: Any, **kwargs: Any) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        halves = function(*args, **kwargs)
        watched(args, None, lambda: next(halves))
        try:
            sent = yield
        except BaseException as error:  # noqa: BLE001 - it is passed on
            return _finish(halves.throw, error)
        if not implementation.hookwrapper:
            return watched(args, sent, lambda: _finish(halves.send, sent))

        def boxed() -> Any:  # the old style of wrapper gets the result in a box, and may change it there
            return None if sent.excinfo else sent.get_result()

        def second_half() -> Any:
            _finish(halves.send, sent)
            return boxed()

        return watched(args, boxed(), second_half)

    implementation.function = wrapper if implementation.wrapper or implementation.hookwrapper else plain


def _finish(resume: Callable[[Any], object], value: Any) -> Any:
    """Run a hook wrapper's second half, and return its result."""
    __tracebackhide__ = True
    try:
        resume(value)
    except StopIteration as done:
        return done.value
    raise RuntimeError("a hook wrapper yielded twice")


def builtin_plugins() -> list[str]:
    return [f"_pytest.{name}" for name in sys.modules["_pytest.config"].default_plugins]


def parse_alone(config: pytest.Config, args: Sequence[str]) -> argparse.Namespace:
    """What these arguments say by themselves, without `addopts`."""
    return config._parser.parse_known_args(list(args))


def set_cache_dir(config: pytest.Config, path: str) -> None:
    # `-o cache_dir=` is an unknown option in projects that turn the cache off.
    config._inicache["cache_dir"] = path


def survive(error: type[BaseException]) -> None:
    """pytest remembers that a fixture raised, and goes on with teardown, only for the exceptions that it knows."""
    for module in (sys.modules["_pytest.fixtures"], sys.modules["_pytest.runner"]):
        vars(module)["TEST_OUTCOME"] += (error,)


def collection_error(report: pytest.CollectReport) -> BaseException | None:
    excinfo = getattr(getattr(report, "call", None), "excinfo", None)
    return excinfo.value if excinfo else None


@contextlib.contextmanager
def muted_terminal(config: pytest.Config) -> Iterator[None]:
    """Keep pytest's progress letters out of a test's stretch of the log."""
    writer = getattr(config.pluginmanager.getplugin("terminalreporter"), "_tw", None)
    if writer is None:
        yield
        return
    file, writer._file = writer._file, io.StringIO()
    try:
        yield
    finally:
        writer._file = file


def refuse_to_read_stdin() -> None:
    """As pytest's own capture does."""
    sys.stdin = DontReadFromInput()


def _session(config: pytest.Config) -> Any:
    return config.pluginmanager.getplugin("dsession")


def wait_for_workers_to_exit(config: pytest.Config) -> None:
    """xdist would kill a worker after 10 s and say nothing. The host keeps that deadline instead."""
    _session(config).nodemanager.EXIT_TIMEOUT = 7 * 24 * 3600


def replace_next_worker(config: pytest.Config, *, replace: bool) -> None:
    """Whether xdist replaces the worker that has just died, or lets the batch wind down."""
    _session(config)._max_worker_restart = None if replace else 0


def hide_restart_notice(config: pytest.Config) -> None:
    _session(config)._summary_report = None


def count_towards_maxfail(config: pytest.Config, report: pytest.TestReport) -> None:
    """xdist does not count a crash."""
    _session(config)._handlefailures(report)


def is_stopping(config: pytest.Config) -> bool:
    return bool(_session(config).shouldstop)


def send_to_controller(config: pytest.Config, mend: Callable[[Any], Any]) -> None:
    """execnet's serialiser is a fifth of a quick test's cost, and a lone surrogate in a report would end the worker."""
    interactor: Any = next(each for each in config.pluginmanager.get_plugins() if hasattr(each, "sendevent"))
    send = interactor.sendevent

    def wrapper(name: str, **message: Any) -> None:
        report = message["data"] if name == "testreport" else {}
        # marshal would take an array among a test's properties for its bytes.
        if name in _ROUTINE or (report.get("outcome") == "passed" and not report.get("user_properties")):
            with contextlib.suppress(ValueError):  # a plugin has put an object in it
                interactor.channel.send(_dumps((name, message)))
                return
        try:
            send(name, **message)
        except Exception:  # noqa: BLE001 - a worker has its own copy of execnet's DumpError
            send(name, **mend(message))

    interactor.sendevent = wrapper


def receive_from_worker(node: Any) -> None:
    """The other end of `send_to_controller`."""
    receive = node.process_from_remote
    node.process_from_remote = lambda event: receive(marshal.loads(event) if type(event) is bytes else event)


def leave_quickly(status: int) -> None:
    """As Python would, but without taking the modules apart."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for each in (*gc.get_objects(), sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            if issubclass(type(each), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
                each.flush()
    os._exit(status)


def raw_environ() -> dict[bytes, bytes]:
    """A copy that is cheap enough to take for every test."""
    return dict(os.environb._data)  # type: ignore[attr-defined]


def exit_handlers() -> int:
    return atexit._ncallbacks()


@contextlib.contextmanager
def around_imports(region: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Enter `region()` for the first import of each module. No public hook runs after one."""
    bootstrap: Any = sys.modules["_frozen_importlib"]
    original = bootstrap._find_and_load

    def wrapper(name: str, importer: Any) -> Any:
        __tracebackhide__ = True
        with region():
            return original(name, importer)

    bootstrap._find_and_load = wrapper
    try:
        yield
    finally:
        bootstrap._find_and_load = original
