"""Custom operators: the kernel that was registered for CUDA serves the tensors that are meant to be there."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import calls, placement

_BACKENDS = {"CPU": placement.HOST, "CUDA": placement.DEVICE}
_ANY_BACKEND = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "Autograd")
_TORCHS_OWN = ("aten", "prims", "_inductor", "inductor", "quantized", "c10d_functional", "_c10d_functional", "symm_mem")


def follow_registrations() -> None:
    stock = torch.library.Library.impl
    kernels: dict[tuple[str, str], dict[str, Callable[..., Any]]] = {}

    def impl(library: Any, operator: Any, kernel: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        theirs = library.ns in _TORCHS_OWN or kernel is torch.library.fallthrough_kernel
        if theirs or key not in (*_BACKENDS, *_ANY_BACKEND):
            return stock(library, operator, kernel, dispatch_key, **options)
        if key not in _BACKENDS:
            by_place = dict.fromkeys(_BACKENDS.values(), kernel)
            return stock(library, operator, functools.partial(_dispatch, by_place), dispatch_key, **options)
        name = library.ns, str(operator).rpartition("::")[2]
        if name not in kernels or not torch._C._dispatch_has_kernel_for_dispatch_key("::".join(name), "CPU"):
            kernels[name] = {}
            stock(library, operator, functools.partial(_dispatch, kernels[name]), "CPU", **options)
        kernels[name][_BACKENDS[key]] = kernel
        return None

    torch.library.Library.impl = impl


def _dispatch(by_place: dict[str, Callable[..., Any]], *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with torch._C.DisableTorchFunction():
        place = placement.shared_by(placement.tensors_in((args, *kwargs.values())))
    if place not in by_place:
        raise RuntimeError(f"this operator has no kernel for the {place}")
    with calls.followed(place):
        return by_place[place](*args, **kwargs)
