"""Check the interpreter's loads, stores and atomics against the kernel's arguments.

The original operations use raw addresses, so a kernel that goes out of bounds corrupts the test process.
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
    """The addresses of an argument's whole storage. A kernel is allowed to reach beyond a view."""

    name: str
    start: int
    end: int

    def distance_to(self, address: int) -> int:
        return max(self.start - address, address - self.end)


class CheckedMemory:
    """A replacement for the interpreter's native module, which checks an access before it passes it on."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self._kernel_name = ""
        self._regions: list[_Region] | None = None  # None while nothing is checked

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def start_checking(self, kernel_name: str, arguments: Mapping[str, Any]) -> None:
        """Allow access only to the storages of these arguments."""
        self._kernel_name = kernel_name
        regions = []
        for name, tensor in tensors_in(arguments):
            storage = tensor.untyped_storage()
            if storage.nbytes():
                regions.append(_Region(name, storage.data_ptr(), storage.data_ptr() + storage.nbytes()))
        self._regions = regions
        if any(map(_is_bare_pointer, arguments.values())):
            self.stop_checking()

    def stop_checking(self) -> None:
        """Allow every access for the rest of this launch."""
        self._regions = None

    def load(self, addresses: Array, mask: Array, other: Array, dtype: Any) -> Array:
        self._check("loads", addresses, mask, np.dtype(dtype).itemsize)
        native_dtype = _for_native(np.empty(0, dtype)).dtype
        return self._native.load(addresses, mask, _for_native(other), native_dtype).view(dtype)

    def store(self, addresses: Array, values: Array, mask: Array) -> None:
        self._check("stores", addresses, mask, values.itemsize)
        self._native.store(addresses, _for_native(values), mask)

    def atomic_cas(self, addresses: Array, expected: Array, values: Array, order: Any) -> Array:
        self._check("updates", addresses, True, values.itemsize)
        return self._native.atomic_cas(addresses, _for_native(expected), _for_native(values), order).view(values.dtype)

    def atomic_rmw(self, operation: Any, addresses: Array, values: Array, mask: Array, order: Any) -> Array:
        self._check("updates", addresses, mask, values.itemsize)
        if values.dtype == BFLOAT16 and operation == self._native.RMW_OP.FADD:
            return self._atomic_add_bf16(addresses, values, mask)
        return self._native.atomic_rmw(operation, addresses, _for_native(values), mask, order).view(values.dtype)

    def _atomic_add_bf16(self, addresses: Array, values: Array, mask: Array) -> Array:
        """Add the values to memory, and return the old values.

        Several lanes may add to the same address, so this works in rounds that take one lane for every address.
        """
        old_values = np.zeros(addresses.shape, BFLOAT16)
        waiting_lanes = np.flatnonzero(np.broadcast_to(mask, addresses.shape))
        while waiting_lanes.size:
            unique_addresses, first_indices = np.unique(addresses.ravel()[waiting_lanes], return_index=True)
            lanes = waiting_lanes[first_indices]
            full_mask = np.ones(lanes.size, bool)
            loaded = self.load(unique_addresses, full_mask, np.zeros(lanes.size, BFLOAT16), BFLOAT16)
            self.store(unique_addresses, loaded + values.ravel()[lanes], full_mask)
            old_values.ravel()[lanes] = loaded
            waiting_lanes = np.delete(waiting_lanes, first_indices)
        return old_values

    def _check(self, verb: str, addresses: Array, mask: Array, item_size: int) -> None:
        """Raise OutOfBounds if an address that is not masked off lies outside of every region."""
        if self._regions is None:
            return
        accessed = np.asarray(addresses)[np.broadcast_to(np.asarray(mask, bool), np.shape(addresses))]
        if not accessed.size:
            return

        start, end = int(accessed.min()), int(accessed.max()) + item_size
        if any(region.start <= start and end <= region.end for region in self._regions):
            return

        # One access may span several arguments.
        outside = accessed
        for region in self._regions:
            outside = outside[(outside < region.start) | (outside > region.end - item_size)]
        if outside.size:
            location = self._describe_address(int(outside[0]), item_size)
            raise OutOfBounds(f"{self._kernel_name} {verb} out of bounds: {location}")

    def _describe_address(self, address: int, item_size: int) -> str:
        """Describe an address as an element of the nearest argument."""
        if not self._regions:
            return f"address {address:#x}"
        nearest = min(self._regions, key=lambda region: region.distance_to(address))
        index = (address - nearest.start) // item_size
        length = (nearest.end - nearest.start) // item_size
        return f"element {index} of {nearest.name}, whose storage has {length}"


def _is_bare_pointer(value: object) -> bool:
    """Return whether an argument has an address, and no storage that says where its memory ends."""
    return hasattr(value, "data_ptr") and not any(tensors_in({"": value}))


def _for_native(array: Array) -> Array:
    """View bf16 as its bits, because the native module knows only numpy's own types."""
    if array.dtype == BFLOAT16:
        return array.view(np.uint16)
    return array


def tensors_in(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the tensor for every tensor in a kernel's arguments, also inside of tuples."""
    for name, value in arguments.items():
        if isinstance(value, tuple):
            yield from tensors_in({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif hasattr(value, "untyped_storage"):
            yield name, value
        elif hasattr(value, "base"):  # a tensor descriptor, or a reinterpreted tensor
            yield from tensors_in({name: value.base})
