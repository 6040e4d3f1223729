"""Replace CUDA's streams and events. Emulated work is synchronous, so there is never anything to wait for."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .cuda_stubs import stub_that_returns, unsupported
from .placement import CUDA_0

_stop_for_using_time = unsupported("uses a time from the device")


class _Elapsed(float):
    """The fake time between two events.

    A test may compare it with zero, as in `assert elapsed > 0`. Other uses stop the test as `unsupported`.
    """

    def __new__(cls, *_: object) -> _Elapsed:
        return super().__new__(cls, sys.float_info.min)

    as_integer_ratio = _stop_for_using_time


def _comparison_with_zero_only(method_name: str) -> Callable[..., Any]:
    def compare(elapsed: float, other: object = None) -> Any:
        if other == 0:
            return getattr(float, method_name)(elapsed, other)
        return _stop_for_using_time()

    return compare


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(_Elapsed, f"__{_name}__", _comparison_with_zero_only(f"__{_name}__"))
for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "round", "format", "str", "float"):
    setattr(_Elapsed, f"__{_name}__", _stop_for_using_time)


class Event(torch.Event):  # type: ignore[misc]
    """A replacement for `torch.cuda.Event`, which is always complete."""

    device = CUDA_0
    record = wait = synchronize = stub_that_returns(None)
    query = stub_that_returns(True)

    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, "cpu")

    def elapsed_time(self, end: Event) -> float:
        return _Elapsed()


class Stream(torch.Stream):  # type: ignore[misc]
    """A replacement for `torch.cuda.Stream`, which is always idle."""

    device = CUDA_0
    device_index = 0
    cuda_stream = 0
    priority = 0
    wait_event = wait_stream = synchronize = stub_that_returns(None)
    query = stub_that_returns(True)

    # Compare by identity, because all of these streams are the same CPU stream to torch.
    __eq__ = object.__eq__
    __ne__ = object.__ne__
    __hash__ = object.__hash__

    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, "cpu")

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def __enter__(self) -> Stream:
        _stream_stack.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _stream_stack.pop()


DEFAULT_STREAM = Stream()
_stream_stack: list[Stream] = [DEFAULT_STREAM]


def current_stream(device: object = None) -> Stream:
    return _stream_stack[-1]


def set_stream(stream: Stream) -> None:
    _stream_stack[-1] = stream


@contextlib.contextmanager
def use_stream(stream: Stream | None) -> Iterator[None]:
    with stream or current_stream():
        yield
