"""Where a tensor is meant to live. All are on the CPU; the mark is on the storage, so views share it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ..emulation_state import emulation

HOST, PINNED, DEVICE = "host", "pinned", "device"
_MARK = "_kernelmatrix_place"


class _Unseen(threading.local):
    """Tensors that native code has made, such as gradients, arrive with no mark."""

    place = HOST


unseen = _Unseen()


def owner(tensor: Any) -> Any:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside vmap or func.grad
        tensor = torch._C._functorch.get_unwrapped(tensor)
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # sparse
        return tensor


def settle(tensor: Any, place: str) -> bool:
    """Mark it, unless it has a mark. Gives whether it was new."""
    marks = vars(owner(tensor))
    new = _MARK not in marks
    marks.setdefault(_MARK, place)
    return new


def place_of(tensor: Any) -> str:
    return str(vars(owner(tensor)).setdefault(_MARK, unseen.place))


def shared_by(tensors: Iterable[Any]) -> str:
    """Where an operation on these puts its result."""
    return DEVICE if DEVICE in list(map(place_of, tensors)) else HOST


def named_by(device: object) -> str:
    kind, _, index = (f"cuda:{device}" if isinstance(device, int) else str(device)).partition(":")
    if kind == "cuda" and index not in ("", "0"):
        emulation.cannot("needs several devices, and emulation has one")
    return DEVICE if kind == "cuda" else HOST


def saved_from(storage: Any) -> str | None:
    return "cuda:0" if vars(storage).get(_MARK) == DEVICE else None


def loaded_to(storage: Any, location: str) -> Any:
    if named_by(location) != DEVICE:
        return None
    vars(getattr(storage, "_untyped_storage", storage))[_MARK] = DEVICE
    return storage


def tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (tuple, list)):
        for item in value:
            if isinstance(item, (torch.Tensor, tuple, list)):
                yield from tensors_in(item)
