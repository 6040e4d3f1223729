"""Finding, and undoing, the changes that a test makes to its process and does not take back."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import pytest

from .. import private
from ..device import frameworks

# pytest and the frameworks set these for themselves, on first use.
_THEIR_OWN = {
    b"PYTEST_CURRENT_TEST",
    b"COV_CORE_CONTEXT",
    b"CUDA_MODULE_LOADING",
    b"TORCHINDUCTOR_CACHE_DIR",
    b"TRITON_CACHE_DIR",
    b"TRITON_LIBDEVICE_PATH",
    b"TRITON_PTXAS_PATH",
}


@dataclass(frozen=True)
class _Setting:
    module: str
    get: Callable[[Any], object]
    put: Callable[[Any, Any], object]


def _torch(name: str) -> _Setting:
    return _Setting(
        "torch",
        lambda torch: getattr(torch, f"get_{name}")(),
        lambda torch, value: getattr(torch, f"set_{name}")(value),
    )


def _jax(name: str) -> _Setting:
    return _Setting("jax", lambda jax: getattr(jax.config, name), lambda jax, value: jax.config.update(name, value))


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "(a deleted folder)"


_SETTINGS = {
    "the working folder": _Setting("os", lambda _: _working_folder(), lambda _, path: os.chdir(path)),
    "sys.stdout": _Setting("sys", lambda sys: sys.stdout, lambda sys, stream: setattr(sys, "stdout", stream)),
    "sys.stderr": _Setting("sys", lambda sys: sys.stderr, lambda sys, stream: setattr(sys, "stderr", stream)),
    "torch's default dtype": _torch("default_dtype"),
    "torch's default device": _Setting(
        "torch",
        lambda torch: torch.get_default_device(),
        lambda torch, device: torch.set_default_device(None if device.type == "cpu" else device),
    ),
    "torch's float32 matmul precision": _torch("float32_matmul_precision"),
    "torch's gradient mode": _Setting(
        "torch", lambda torch: torch.is_grad_enabled(), lambda torch, on: torch.set_grad_enabled(on)
    ),
    "torch's deterministic mode": _torch("deterministic_debug_mode"),
    **{
        name: _jax(name)
        for name in (
            "jax_debug_infs",
            "jax_debug_nans",
            "jax_default_device",
            "jax_default_matmul_precision",
            "jax_default_prng_impl",
            "jax_disable_jit",
            "jax_enable_x64",
            "jax_numpy_dtype_promotion",
            "jax_numpy_rank_promotion",
        )
    },
}

# A variable's name is bytes, and a setting's is text.
_State = dict[Any, Any]


def _snapshot() -> _State:
    state: _State = private.raw_environ()
    modules = {name: frameworks.imported(name) for name in ("os", "sys", "torch", "jax")}
    for name, setting in _SETTINGS.items():
        if modules[setting.module] is not None:
            with contextlib.suppress(Exception):  # not in this release, or mocked
                state[name] = setting.get(modules[setting.module])
    return state


def _changed(before: _State, after: _State) -> list[Any]:
    if before == after:
        return []
    return [key for key in {**before, **after} if key not in before or key not in after or before[key] != after[key]]


class Leaks:
    """What a wider fixture or an import changes is meant to last, so it moves the baseline instead."""

    def __init__(self, *, undo: bool) -> None:
        self._undo = undo
        self._baseline: _State = {}
        self._before_lasting: _State = {}
        self._depth = 0
        self._tearing_down: set[object] = set()

    @contextlib.contextmanager
    def watch(self) -> Iterator[list[str]]:
        """Afterwards, the list says what the test left changed."""
        leaked: list[str] = []
        self._baseline = _snapshot()
        with private.around_imports(self._lasting):
            yield leaked
        now = _snapshot()
        for key in _changed(self._baseline, now):
            if isinstance(key, bytes) and key not in _THEIR_OWN:
                leaked.append(self._variable(key, now))
            elif key in _SETTINGS and key in self._baseline and key in now:
                leaked.append(self._setting(key, now))

    def _variable(self, key: bytes, now: _State) -> str:
        if self._undo and key in self._baseline:
            os.environb[key] = self._baseline[key]
        elif self._undo:
            del os.environb[key]
        # Not its value, which may be a secret.
        how = "removed" if key not in now else "changed" if key in self._baseline else "set"
        return f"{how} ${os.fsdecode(key)}"

    def _setting(self, key: str, now: _State) -> str:
        if self._undo:
            with contextlib.suppress(OSError):  # the old folder is gone
                _SETTINGS[key].put(frameworks.imported(_SETTINGS[key].module), self._baseline[key])
        return f"changed {key} from {self._baseline[key]} to {now[key]}"

    @contextlib.contextmanager
    def _lasting(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        self._begin_lasting()
        try:
            yield
        finally:
            self._end_lasting()

    def _begin_lasting(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._before_lasting = _snapshot()

    def _end_lasting(self) -> None:
        if self._depth == 1:
            after = _snapshot()
            for key in _changed(self._before_lasting, after):
                if self._before_lasting.get(key) != self._baseline.get(key):
                    continue  # built on a value that the test has set for now
                if key in after:
                    self._baseline[key] = after[key]
                else:
                    self._baseline.pop(key, None)
        self._depth -= 1

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        try:
            with self._lasting():
                return (yield)
        finally:
            # Added last, so it runs before the fixture's own teardown.
            fixturedef.addfinalizer(functools.partial(self._begin_teardown, fixturedef))

    def _begin_teardown(self, fixturedef: object) -> None:
        self._tearing_down.add(fixturedef)
        self._begin_lasting()

    def pytest_fixture_post_finalizer(self, fixturedef: object) -> None:
        if fixturedef in self._tearing_down:
            self._tearing_down.remove(fixturedef)
            self._end_lasting()
