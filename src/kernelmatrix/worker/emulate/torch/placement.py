"""Remember the place where a tensor is meant to live: the host, pinned memory or the device.

All tensors are really on the CPU. The place is marked on a tensor's storage, so that its views share it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ..emulation_state import emulation

HOST = "host"
PINNED = "pinned"
DEVICE = "device"

CUDA_0 = torch.device("cuda", 0)

_PLACE_ATTRIBUTE = "_kernelmatrix_place"


class _Unmarked(threading.local):
    """The place for tensors that arrive with no mark, because native code made them. Gradients are an example."""

    place = HOST


class _Running(threading.local):
    """Whether torch is at work on a call for the device. It is not while we copy or fill a tensor for ourselves."""

    on_device = False


unmarked = _Unmarked()
running = _Running()


@contextlib.contextmanager
def working_on(place: str) -> Iterator[None]:
    """Treat what torch does in this block, and the tensors that it makes, as being in this place."""
    previous = unmarked.place, running.on_device
    unmarked.place, running.on_device = place, place == DEVICE
    try:
        yield
    finally:
        unmarked.place, running.on_device = previous


def storage_of(tensor: Any) -> Any:
    """Return the object that carries a tensor's marks: its storage, or the tensor itself if it has none."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside vmap or func.grad
        tensor = torch._C._functorch.get_unwrapped(tensor)
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # a sparse tensor
        return tensor


def mark_if_new(tensor: Any, place: str) -> bool:
    """Mark a tensor with a place, unless it has one already. Return whether it was new."""
    attributes = vars(storage_of(tensor))
    if _PLACE_ATTRIBUTE in attributes:
        return False
    attributes[_PLACE_ATTRIBUTE] = place
    return True


def place_of(tensor: Any) -> str:
    """Return a tensor's place. If it has no mark yet, it gets one."""
    return str(vars(storage_of(tensor)).setdefault(_PLACE_ATTRIBUTE, unmarked.place))


def result_place(inputs: Iterable[Any]) -> str:
    """Return the place of an operation's result: DEVICE if any of these inputs is there, and otherwise HOST."""
    places = [place_of(tensor) for tensor in inputs]  # a list, so that every input gets its mark
    return DEVICE if DEVICE in places else HOST


def place_of_device(device: object) -> str:
    """Return the place that a `device` argument names, such as "cuda:0", 0 or a `torch.device`."""
    if isinstance(device, int):
        device = f"cuda:{device}"
    device_type, _, index = str(device).partition(":")
    if device_type != "cuda":
        return HOST
    if index not in ("", "0"):
        emulation.stop_unsupported("needs several devices, and emulation has one")
    return DEVICE


def location_to_save(storage: Any) -> str | None:
    """For `torch.save`: return "cuda:0" for a storage on the device. Otherwise return None, so that torch decides."""
    if vars(storage).get(_PLACE_ATTRIBUTE) == DEVICE:
        return "cuda:0"
    return None


def restore_location(storage: Any, location: str) -> Any:
    """For `torch.load`: mark and return a storage for the device. Otherwise return None, so that torch decides."""
    if place_of_device(location) != DEVICE:
        return None
    untyped_storage = getattr(storage, "_untyped_storage", storage)
    vars(untyped_storage)[_PLACE_ATTRIBUTE] = DEVICE
    return storage


def tensors_in(value: object) -> Iterator[Any]:
    """Yield the tensors in a value, also inside of nested tuples and lists."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            if isinstance(item, (torch.Tensor, tuple, list)):
                yield from tensors_in(item)
