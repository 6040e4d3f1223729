"""Give a huge `torch.empty` or `torch.zeros` sparse memory, and count only the parts that torch's calls touch."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ...native.launch_arguments import SPARSE_ATTRIBUTE
from ..emulation_state import emulation
from ..gpus import GIB
from ..sparse_memory import SparseMemory
from . import costs, placement, poison

_MAX_BYTES = 512 * GIB  # more than any card has
_ZERO_FACTORIES = {"zeros", "zeros_like", "new_zeros"}
# These read no more than a tensor's shape and type, or than they return.
_TOUCHING_LITTLE = re.compile(
    r"__(get|getitem|len|repr)__|data_ptr|n?dim(ension)?|element_size|embedding|gather|index_select|is_\w+|nelement"
    r"|new_\w+|numel|requires_grad_|size|storage_offset|stride|untyped_storage|view_as|\w+_like"
)
# These write as much to their first tensor as their last one holds.
_SCATTERING = ("index_add_", "index_copy_", "index_put_", "scatter_", "scatter_add_")


def allocate_if_huge(function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Return the result of a call that makes a huge empty or zero tensor on the device, or else None."""
    is_zero = name in _ZERO_FACTORIES
    if not (is_zero or name in poison.FACTORIES) or "out" in kwargs:
        return None
    # A smaller one gets ordinary memory, which can be resized.
    if not emulation.effort.memory_gib * GIB // 2 <= costs.requested_bytes(name, args, kwargs) <= _MAX_BYTES:
        return None
    model = function(*args, **{**kwargs, "device": "meta"})
    if type(model) is not torch.Tensor or model.layout != torch.strided:
        return None
    memory = SparseMemory(model.untyped_storage().nbytes(), 0 if is_zero else poison.byte_for(model.dtype))
    storage = torch.frombuffer(memory.buffer, dtype=torch.uint8).untyped_storage()
    vars(storage)[SPARSE_ATTRIBUTE] = memory
    emulation.memory.sparse.add(memory)
    tensor = torch.empty(0, dtype=model.dtype, device="cpu").set_(storage, 0, model.shape, model.stride())
    placement.mark_if_new(tensor, placement.DEVICE)
    return tensor.requires_grad_(model.requires_grad)


def count_touches(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], inputs: Sequence[Any], place: str) -> None:
    """Before a call runs, count what it will touch of sparse memory. Stop the test if that is too much."""
    if (
        not emulation.memory.sparse
        or _TOUCHING_LITTLE.fullmatch(name)
        or _is_move_to_same_place(name, args, kwargs, place)
    ):
        return
    for position, tensor in enumerate(inputs):
        if memory := vars(placement.storage_of(tensor)).get(SPARSE_ATTRIBUTE):
            elements = _touched_elements(name, args, inputs) if position == 0 else tensor.numel()
            touched_bytes = min(elements * tensor.element_size(), memory.size - memory.used_bytes)
            emulation.check_memory(extra_bytes=touched_bytes)
            memory.bytes_touched_by_torch += touched_bytes


def _is_move_to_same_place(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], place: str) -> bool:
    if name not in ("to", "cuda") or place != placement.DEVICE or kwargs.get("copy"):
        return False
    dtypes = [getattr(value, "dtype", value) for value in (*args, *kwargs.values())]
    return len({dtype for dtype in dtypes if isinstance(dtype, torch.dtype)}) == 1


def _touched_elements(name: str, args: Sequence[Any], inputs: Sequence[Any]) -> Any:
    """Return how many elements of its first tensor a call touches."""
    tensor = inputs[0]
    if name == "__setitem__":
        return tensor[args[1]].numel()
    if name in _SCATTERING:
        return inputs[-1].numel()
    if name in ("contiguous", "flatten", "reshape"):
        return 0 if tensor.is_contiguous() else tensor.numel()
    if name == "to":  # torch lists it as a view, and it is one only if nothing changes
        return tensor.numel()
    return 0 if _gives_a_view(name) else tensor.numel()


@functools.cache
def _gives_a_view(name: str) -> bool:
    operator = getattr(torch.ops.aten, name, None)
    return isinstance(operator, torch._ops.OpOverloadPacket) and any(
        overload.is_view for overload in operator.op_overloads()
    )
