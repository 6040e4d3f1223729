"""The ways through torch that pass no function mode, each made to keep track of where tensors live."""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any

import torch
from torch.utils import checkpoint
from torch.utils._device import DeviceContext, _device_constructors

from . import placement
from .calls import followed
from .placement import DEVICE, HOST, tensors_in


def close() -> None:
    for owner, name, ours in (
        (torch.autograd, "_engine_run_backward", _backward),
        (threading.Thread, "start", _start),
        (DeviceContext, "__torch_function__", _with_default_device),
        (torch.Tensor, "_make_wrapper_subclass", _wrapper_subclass),
        (torch.jit.ScriptFunction, "__call__", _where_its_inputs_are),
        (torch.ScriptMethod, "__call__", _where_its_inputs_are),
        (torch, "from_dlpack", _where_its_inputs_are),
    ):
        _wrap(owner, name, ours)
    torch.serialization.register_package(0, placement.saved_from, placement.loaded_to)
    # It compares a tensor's device as seen inside a call with the same as seen outside.
    checkpoint._allowed_determinism_checks_to_fns["default"] = lambda each: {"shape": each.shape, "dtype": each.dtype}


def _wrap(owner: object, name: str, ours: Any) -> None:
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return ours(stock, *args, **kwargs)

    setattr(owner, name, call)


def _backward(stock: Any, outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with followed(placement.shared_by(tensors_in((outputs, *args)))):
        return stock(outputs, gradients, *args, **kwargs)


def _start(stock: Any, thread: Any) -> None:
    thread.run = followed(HOST)(thread.run)  # each thread has its own modes
    stock(thread)


def _with_default_device(stock: Any, mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """`set_default_device` puts its mode below ours, where it adds a device after we have looked."""
    __tracebackhide__ = True
    adds = function in _device_constructors() and (kwargs or {}).get("device") is None
    with followed(placement.unseen.place) if adds else contextlib.nullcontext():
        return stock(mode, function, types, args, kwargs)


def _wrapper_subclass(stock: Any, *args: Any, **kwargs: Any) -> Any:
    """Native code would abort on a device that it was not built for."""
    place = placement.named_by(kwargs.get("device"))
    with torch._C.DisableTorchFunction():
        tensor = stock(*args, **({**kwargs, "device": "cpu"} if place == DEVICE else kwargs))
        placement.settle(tensor, place)
    return tensor


def _where_its_inputs_are(stock: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = stock(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        for each in tensors_in(result):
            placement.settle(each, placement.shared_by(tensors_in((args, *kwargs.values()))))
    return result
