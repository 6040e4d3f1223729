"""Every use of a private API of pytest, pluggy, xdist or CPython.

Tried with pytest 8.0 and 9.2, xdist 3.5 and 3.9, and Python 3.10 to 3.13.
"""

from __future__ import annotations

import argparse
import atexit
import contextlib
import functools
import gc
import heapq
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

# Called after a plugin's hook code, with the hook's result. It returns whether there is something to report.
HookCheck = Callable[[Any], bool]
# Called before a plugin's hook code, with the plugin, the hook's arguments and the hook's result so far.
HookWatcher = Callable[[object, dict[str, Any], Any], HookCheck]

_PER_TEST_EVENTS = ("logstart", "logfinish", "runtest_protocol_complete")  # from an xdist worker
_ONE_WEEK = 7 * 24 * 3600
_dumps = marshal.dumps


# pytest


def builtin_plugins() -> list[str]:
    """Return the module names of pytest's built-in plugins."""
    return [f"_pytest.{name}" for name in sys.modules["_pytest.config"].default_plugins]


def parse_without_addopts(config: pytest.Config, args: Sequence[str]) -> argparse.Namespace:
    """Parse these arguments only, without the project's `addopts`."""
    return config._parser.parse_known_args(list(args))


def set_cache_dir(config: pytest.Config, path: str) -> None:
    # `-o cache_dir=` is an unknown option in projects that turn the cache off.
    config._inicache["cache_dir"] = path


def set_nodeid(item: Any, nodeid: str) -> None:
    if hasattr(item, "_id"):  # from pytest 9.2
        item._id = type(item._id).parse(nodeid)
    else:
        item._nodeid = nodeid


def collection_error(report: pytest.CollectReport) -> BaseException | None:
    """Return the exception that ended this collection, if any."""
    call = getattr(report, "call", None)
    excinfo = getattr(call, "excinfo", None)
    return excinfo.value if excinfo else None


def treat_as_test_outcome(error_type: type[BaseException]) -> None:
    """Make pytest handle this exception as it handles a skip or a failure.

    pytest remembers that a fixture raised, and continues a teardown, only for the exceptions that it knows.
    """
    for module in (sys.modules["_pytest.fixtures"], sys.modules["_pytest.runner"]):
        vars(module)["TEST_OUTCOME"] += (error_type,)


def disable_stdin() -> None:
    """Make reading from stdin an error, as pytest's output capture does."""
    sys.stdin = DontReadFromInput()


@contextlib.contextmanager
def muted_terminal(config: pytest.Config) -> Iterator[None]:
    """Discard pytest's terminal output, to keep its progress letters out of a test's part of the log."""
    writer = getattr(config.pluginmanager.getplugin("terminalreporter"), "_tw", None)
    if writer is None:
        yield
        return
    original_file = writer._file
    writer._file = io.StringIO()
    try:
        yield
    finally:
        writer._file = original_file


def wrap_conftest_imports(manager: Any, load: Callable[[Path, Callable[[], ModuleType]], ModuleType]) -> None:
    """Call `load(path, do_import)` in place of the first import of each conftest."""
    original = manager._importconftest

    def import_conftest(path: Path, *args: Any, **kwargs: Any) -> ModuleType:
        already_loaded = manager.get_plugin(str(path))
        return already_loaded or load(path, lambda: original(path, *args, **kwargs))

    manager._importconftest = import_conftest


def used_fixtures(item: Any) -> set[str]:
    """Return the names of a test's fixtures, with those that it has asked for while it ran."""
    return set((item._request or item).fixturenames)


def is_direct_parameter(fixturedef: Any) -> bool:
    """Return whether pytest has made this fixture itself, for an argument of `parametrize`."""
    return getattr(fixturedef.func, "__name__", "") == "get_direct_param_fixture_func"


def wrap_shared_teardowns(run: Callable[[str, Callable[[], object]], None]) -> None:
    """Call `run(name, tear_down)` in place of each teardown that several tests share."""
    fixture_class = sys.modules["_pytest.fixtures"].FixtureDef
    original_finish = fixture_class.finish
    original_addfinalizer = pytest.Collector.addfinalizer

    def finish_fixture(self: Any, request: Any) -> None:
        __tracebackhide__ = True
        if self.scope == "function" or self.cached_result is None:
            original_finish(self, request)
            return
        name = self.argname
        if request.node.nodeid:
            name = f"{request.node.nodeid}::{name}"
        run(name, functools.partial(original_finish, self, request))

    def add_finalizer(self: pytest.Collector, finalizer: Callable[[], object]) -> None:
        method = getattr(finalizer, "func", None)
        if isinstance(getattr(method, "__self__", None), fixture_class):
            original_addfinalizer(self, finalizer)  # it calls `finish_fixture`, so it is wrapped already
        else:
            original_addfinalizer(self, functools.partial(run, self.nodeid or ".", finalizer))

    fixture_class.finish = finish_fixture
    pytest.Collector.addfinalizer = add_finalizer  # type: ignore[method-assign,assignment]


# pluggy


def watch_hook(implementation: Any, watcher: HookWatcher, report: Callable[[Any], None]) -> None:
    """Watch one plugin's implementation of a hook. pluggy has no public way to do this.

    `watcher` runs before the plugin's code, and the check that it returns runs after. If the check returns True,
    `report` is called with the plugin's function. In a hook wrapper, the code before and the code after the `yield`
    are watched separately.
    """
    function = implementation.function

    def run_watched(args: Sequence[Any], result_before: Any, step: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        arguments = dict(zip(implementation.argnames, args, strict=False))
        check = watcher(implementation.plugin, arguments, result_before)
        result = step()
        if check(result):
            report(function)
        return result

    def watched_function(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return run_watched(args, None, lambda: function(*args, **kwargs))

    def watched_wrapper(*args: Any, **kwargs: Any) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        generator = function(*args, **kwargs)
        run_watched(args, None, lambda: next(generator))
        try:
            outcome = yield
        except BaseException as error:  # noqa: BLE001 - it is passed on
            return _finish_wrapper(generator.throw, error)
        if implementation.hookwrapper:
            return run_watched(args, _unbox(outcome), lambda: _finish_old_style_wrapper(generator, outcome))
        return run_watched(args, outcome, lambda: _finish_wrapper(generator.send, outcome))

    if implementation.wrapper or implementation.hookwrapper:
        implementation.function = watched_wrapper
    else:
        implementation.function = watched_function


def _finish_wrapper(resume: Callable[[Any], object], value: Any) -> Any:
    """Run the code after a hook wrapper's `yield`, and return its result."""
    __tracebackhide__ = True
    try:
        resume(value)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a hook wrapper yielded twice")


def _finish_old_style_wrapper(generator: Generator[None, Any, Any], outcome: Any) -> Any:
    """Run the code after the `yield` of a `hookwrapper=True` wrapper, and return the hook's result.

    Such a wrapper gets the result inside pluggy's `Result` object, and may change it there.
    """
    _finish_wrapper(generator.send, outcome)
    return _unbox(outcome)


def _unbox(outcome: Any) -> Any:
    """Return the value in pluggy's `Result`, or None if the hook raised."""
    return None if outcome.excinfo else outcome.get_result()


# xdist


def _xdist_session(config: pytest.Config) -> Any:
    return config.pluginmanager.getplugin("dsession")  # the name that xdist registers its controller under


def wait_for_workers_to_exit(config: pytest.Config) -> None:
    """Stop xdist from silently killing a worker that takes 10 s to exit. The host enforces that deadline instead."""
    _xdist_session(config).nodemanager.EXIT_TIMEOUT = _ONE_WEEK


def set_worker_restart(config: pytest.Config, *, enabled: bool) -> None:
    """Choose whether xdist replaces the worker that has just died, or lets the batch end."""
    _xdist_session(config)._max_worker_restart = None if enabled else 0


def hide_restart_notice(config: pytest.Config) -> None:
    _xdist_session(config)._summary_report = None


def count_towards_maxfail(config: pytest.Config, report: pytest.TestReport) -> None:
    """Count a crashed test towards `--maxfail`, which xdist does not do."""
    _xdist_session(config)._handlefailures(report)


def is_stopping(config: pytest.Config) -> bool:
    return bool(_xdist_session(config).shouldstop)


def patch_event_sender(config: pytest.Config, make_printable: Callable[[Any], Any]) -> None:
    """Make this worker's messages to the controller faster and safer.

    Common messages are sent with marshal, because execnet's serialiser is a fifth of a quick test's cost. A message
    that execnet rejects is sent again after `make_printable`. Otherwise, invalid Unicode (a lone surrogate) in a
    report would end the worker.
    """
    interactor: Any = next(plugin for plugin in config.pluginmanager.get_plugins() if hasattr(plugin, "sendevent"))
    original_send = interactor.sendevent

    def send(name: str, **message: Any) -> None:
        if name in _PER_TEST_EVENTS or (name == "testreport" and _is_plain_pass(message["data"])):
            with contextlib.suppress(ValueError):  # a plugin has added an object that marshal does not know
                interactor.channel.send(_dumps((name, message)))
                return
        try:
            original_send(name, **message)
        except Exception:  # noqa: BLE001 - a worker has its own copy of execnet's DumpError
            original_send(name, **make_printable(message))

    interactor.sendevent = send


def _is_plain_pass(report: dict[str, Any]) -> bool:
    """Return whether this is the report of a pass, with no user properties."""
    # A user property may be an array, which marshal would silently turn into bytes.
    return report.get("outcome") == "passed" and not report.get("user_properties")


def patch_event_receiver(node: Any) -> None:
    """Make the controller decode the messages of `patch_event_sender` from this worker."""
    original_receive = node.process_from_remote

    def receive(event: Any) -> Any:
        if type(event) is bytes:
            event = marshal.loads(event)
        return original_receive(event)

    node.process_from_remote = receive


# CPython


def exit_quickly(status: int) -> None:
    """Exit as Python would, but skip the slow teardown of the modules."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for candidate in (*gc.get_objects(), sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            if issubclass(type(candidate), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
                candidate.flush()
    os._exit(status)


def raw_environ() -> dict[bytes, bytes]:
    """Return a copy of the environment. This way is cheap enough to use for every test."""
    return dict(os.environb._data)  # type: ignore[attr-defined]


def exit_handler_count() -> int:
    return atexit._ncallbacks()


@contextlib.contextmanager
def wrap_imports(make_context: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Run the first import of each module inside `make_context()`. No public hook runs after an import."""
    bootstrap: Any = sys.modules["_frozen_importlib"]
    original = bootstrap._find_and_load

    def find_and_load(name: str, importer: Any) -> Any:
        __tracebackhide__ = True
        with make_context():
            return original(name, importer)

    bootstrap._find_and_load = find_and_load
    try:
        yield
    finally:
        bootstrap._find_and_load = original


def run_test_silently(item: pytest.Item, next_item: pytest.Item | None) -> list[pytest.TestReport]:
    """Run a test's setup, call and teardown, and return their reports. No plugin is told of them yet."""
    from _pytest.runner import runtestprotocol

    return runtestprotocol(item, log=False, nextitem=next_item)


def keep_first_cases(metafunc: pytest.Metafunc, count: int, key: Callable[[str], bytes]) -> None:
    """Keep only the cases of a parametrised test whose ids come first by `key`. They stay in their order."""
    cases = metafunc._calls
    kept = heapq.nsmallest(count, range(len(cases)), key=lambda position: key(cases[position].id))
    metafunc._calls = [cases[position] for position in sorted(kept)]
