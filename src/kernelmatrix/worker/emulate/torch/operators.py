"""Dispatch custom operators, so that tensors on the emulated device get the kernel that is registered for CUDA.

The choice depends on the place of the tensors: where they are meant to live. See placement.py.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import aten_overrides, calls, placement

_KernelsByPlace = dict[str, Callable[..., Any]]

_PLACE_BY_DISPATCH_KEY = {"CPU": placement.HOST, "CUDA": placement.DEVICE}
# A kernel with one of these dispatch keys serves both places.
_SHARED_DISPATCH_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "Autograd")
# The namespaces of torch's own operators. Only aten_overrides.py changes any of them.
_TORCH_NAMESPACES = (
    "aten",
    "prims",
    "_inductor",
    "inductor",
    "quantized",
    "c10d_functional",
    "_c10d_functional",
    "symm_mem",
)


def patch_registration() -> None:
    """Patch `Library.impl`, so that the user's kernels are called through `_dispatch`."""
    original_impl = torch.library.Library.impl
    kernels_by_operator: dict[str, _KernelsByPlace] = {}

    def impl(library: Any, operator: Any, kernel: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        if aten_overrides.is_override(library, kernel, key):
            return aten_overrides.register(original_impl, library, operator, kernel, key, **options)
        if library.ns in _TORCH_NAMESPACES or kernel is torch.library.fallthrough_kernel:
            return original_impl(library, operator, kernel, dispatch_key, **options)
        if key in _SHARED_DISPATCH_KEYS:
            dispatch = functools.partial(_dispatch, {placement.HOST: kernel, placement.DEVICE: kernel})
            return original_impl(library, operator, dispatch, dispatch_key, **options)
        if key not in _PLACE_BY_DISPATCH_KEY:
            return original_impl(library, operator, kernel, dispatch_key, **options)

        # torch sees only CPU tensors, so the CPU kernel and the CUDA kernel share one registration for the CPU.
        short_name = str(operator).rpartition("::")[2]
        name = f"{library.ns}::{short_name}"
        if name not in kernels_by_operator or not torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU"):
            kernels_by_operator[name] = {}
            original_impl(library, operator, functools.partial(_dispatch, kernels_by_operator[name]), "CPU", **options)
        kernels_by_operator[name][_PLACE_BY_DISPATCH_KEY[key]] = kernel
        return None

    torch.library.Library.impl = impl


def _dispatch(kernels_by_place: _KernelsByPlace, *args: Any, **kwargs: Any) -> Any:
    """Call the kernel for the place where the arguments are."""
    __tracebackhide__ = True
    with torch._C.DisableTorchFunction():
        place = placement.result_place(placement.tensors_in((args, *kwargs.values())))
    if place not in kernels_by_place:
        raise RuntimeError(f"this operator has no kernel for the {place}")
    with calls.tracking(place):
        return kernels_by_place[place](*args, **kwargs)
