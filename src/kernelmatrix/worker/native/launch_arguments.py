"""Packing a launch's arguments into words for the kernel, and regions of memory for the checks."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from . import c_types
from .ir import Type, Unsupported
from .runtime_types import Region, tagged_pointer
from .translator import Translated

# The attribute of a storage that is sparse. The engine notes which of its pages are written.
SPARSE_ATTRIBUTE = "_kernelmatrix_sparse"

_STRUCT_CODES = {"f16": "e", "f64": "d"}


class PackedArguments:
    """A launch's arguments. Region 0 stands for all memory that no argument names."""

    def __init__(self, kernel: Translated, *, check_races: bool, check_views: bool) -> None:
        self.words: list[int] = []
        self.regions = [Region()]
        self.region_names = [""]
        self._kernel = kernel
        self._check_races = check_races
        self._check_views = check_views
        self._parameter = 0  # the number of the next one

    def add_all(self, arguments: Sequence[tuple[str, Any]]) -> None:
        """Add the arguments that are not constants, in order, each with its name."""
        for name, value in arguments:
            if hasattr(value, "block_shape"):
                self._add_descriptor(name, value)
            else:
                self._add(name, value)
        if self._parameter != len(self._kernel.parameters):
            raise Unsupported("arguments that this Triton passes in an unknown way")

    def _next_type(self) -> Type:
        if self._parameter == len(self._kernel.parameters):
            raise Unsupported("arguments that this Triton passes in an unknown way")
        return self._kernel.parameters[self._parameter]

    def _add(self, name: str, value: Any) -> None:
        element = self._next_type().element
        if element == "ptr":
            self.words.append(self._pointer(name, value))
        elif c_types.is_float(element):
            self.words.append(_float_bits(element, value))
        else:
            self.words.append(int(value))
        self._parameter += 1

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        """Triton follows a descriptor with its shape and strides. Without TMA, it also spells the descriptor out."""
        layout = [*descriptor.shape, *descriptor.strides]
        pads_with_nan = getattr(descriptor, "padding", "") == "nan"
        if self._next_type().element == "ptr":
            rounding = [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
            parts = [descriptor.base, *layout, pads_with_nan, *rounding, *layout]
        elif getattr(descriptor, "round_f32_to_tf32", False):
            raise Unsupported("a tensor descriptor with round_f32_to_tf32")
        else:
            self.words += [self._pointer(name, descriptor.base), *layout, pads_with_nan]
            self._parameter += 1
            parts = layout
        for part in parts:
            self._add(name, part)

    def _pointer(self, name: str, value: Any) -> int:
        """Return a pointer, and add the region that it must stay in. Triton takes any object with `data_ptr`."""
        if not hasattr(value, "data_ptr"):
            return tagged_pointer(value or 0, region=0)
        tensor = value if hasattr(value, "untyped_storage") else getattr(value, "base", None)
        if not hasattr(tensor, "untyped_storage"):
            return tagged_pointer(value.data_ptr(), region=0)
        self._add_region(name, tensor)
        return tagged_pointer(value.data_ptr(), region=len(self.regions) - 1)

    def _add_region(self, name: str, tensor: Any) -> None:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        end = start + storage.nbytes()
        region = Region(start, end, view_start=start, view_end=end, owner=len(self.regions))
        if sparse := vars(storage).get(SPARSE_ATTRIBUTE):
            region.written_pages = ctypes.addressof(ctypes.c_char.from_buffer(sparse.written_pages))
        if self._check_views and hasattr(tensor, "is_cuda") and tensor.numel():
            last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
            region.view_start = tensor.data_ptr()
            region.view_end = region.view_start + (last + 1) * tensor.element_size()
        for other in self.regions[1:]:
            if (other.start, other.end) == (start, end):  # as in a kernel that works in place
                region.owner = other.owner
        self.regions.append(region)
        self.region_names.append(name)
        if self._check_races and self._parameter in self._kernel.stored_to:
            owner = self.regions[region.owner]
            item_size = getattr(tensor.dtype, "itemsize", 1)
            owner.unit = min(owner.unit or item_size, item_size)


def _float_bits(element: str, value: float) -> int:
    if element in _STRUCT_CODES:
        return int.from_bytes(struct.pack(f"<{_STRUCT_CODES[element]}", value), "little")
    bits = ctypes.c_uint32.from_buffer(ctypes.c_float(value)).value  # which overflows to infinity, as C does
    return bits >> 16 if element == "bf16" else bits  # Triton's launcher truncates too
