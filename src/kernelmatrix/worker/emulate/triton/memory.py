"""The interpreter's loads, stores and atomics, checked against the kernel's arguments.

The stock ones use raw addresses, so a kernel that strays corrupts the test process.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..emulation_state import OutOfBounds
from .floats import BFLOAT16, Array


@dataclass(frozen=True)
class _Region:
    """All of a tensor's storage: a kernel may rightly reach beyond a view."""

    name: str
    start: int
    end: int


class CheckedMemory:
    """Stands in for the interpreter's native module."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self._kernel = ""
        self._regions: list[_Region] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def confine(self, kernel: str, arguments: Mapping[str, Any]) -> None:
        self._kernel = kernel
        storages = ((name, tensor.untyped_storage()) for name, tensor in tensors_in(arguments))
        self._regions = [
            _Region(name, each.data_ptr(), each.data_ptr() + each.nbytes()) for name, each in storages if each.nbytes()
        ]

    def release(self) -> None:
        """A kernel that makes pointers out of numbers may reach tensors that it was never given."""
        self._regions = None

    def load(self, addresses: Array, mask: Array, other: Array, dtype: Any) -> Array:
        self._check("loads", addresses, mask, np.dtype(dtype).itemsize)
        return self._native.load(addresses, mask, _plain(other), _plain(np.empty(0, dtype)).dtype).view(dtype)

    def store(self, addresses: Array, values: Array, mask: Array) -> None:
        self._check("stores", addresses, mask, values.itemsize)
        self._native.store(addresses, _plain(values), mask)

    def atomic_cas(self, addresses: Array, expected: Array, values: Array, order: Any) -> Array:
        self._check("updates", addresses, True, values.itemsize)
        return self._native.atomic_cas(addresses, _plain(expected), _plain(values), order).view(values.dtype)

    def atomic_rmw(self, operation: Any, addresses: Array, values: Array, mask: Array, order: Any) -> Array:
        self._check("updates", addresses, mask, values.itemsize)
        if values.dtype == BFLOAT16 and operation == self._native.RMW_OP.FADD:
            return self._add_bf16(addresses, values, mask)
        return self._native.atomic_rmw(operation, addresses, _plain(values), mask, order).view(values.dtype)

    def _add_bf16(self, addresses: Array, values: Array, mask: Array) -> Array:
        """In rounds, because several lanes may add to one address."""
        before = np.zeros(addresses.shape, BFLOAT16)
        waiting = np.flatnonzero(np.broadcast_to(mask, addresses.shape))
        while waiting.size:
            places, first = np.unique(addresses.ravel()[waiting], return_index=True)
            lanes, every = waiting[first], np.ones(first.size, bool)
            found = self.load(places, every, np.zeros(first.size, BFLOAT16), BFLOAT16)
            self.store(places, found + values.ravel()[lanes], every)
            before.ravel()[lanes] = found
            waiting = np.delete(waiting, first)
        return before

    def _check(self, verb: str, addresses: Array, mask: Array, size: int) -> None:
        if self._regions is None:
            return
        used = np.asarray(addresses)[np.broadcast_to(np.asarray(mask, bool), np.shape(addresses))]
        if not used.size:
            return
        lowest, highest = int(used.min()), int(used.max())
        if any(each.start <= lowest and highest + size <= each.end for each in self._regions):
            return
        for each in self._regions:  # one access may span several arguments
            used = used[(used < each.start) | (used > each.end - size)]
        if used.size:
            raise OutOfBounds(f"{self._kernel} {verb} out of bounds: {self._locate(int(used[0]), size)}")

    def _locate(self, address: int, size: int) -> str:
        nearest = min(self._regions or (), key=lambda each: max(each.start - address, address - each.end), default=None)
        if nearest is None:
            return f"address {address:#x}"
        element, elements = (address - nearest.start) // size, (nearest.end - nearest.start) // size
        return f"element {element} of {nearest.name}, whose storage has {elements}"


def _plain(array: Array) -> Array:
    """The native module knows only numpy's own types."""
    return array.view(np.uint16) if array.dtype == BFLOAT16 else array


def tensors_in(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if isinstance(value, tuple):
            yield from tensors_in({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif hasattr(value, "untyped_storage"):
            yield name, value
        elif hasattr(value, "base"):  # a tensor descriptor, or a reinterpreted tensor
            yield from tensors_in({name: value.base})
