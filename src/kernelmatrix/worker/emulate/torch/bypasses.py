"""Patch the parts of torch that bypass our function mode in calls.py, so that their tensors get a place too.

A tensor's place is where it is meant to live: the host, pinned memory or the device. See placement.py.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import checkpoint
from torch.utils._device import DeviceContext, _device_constructors

from . import placement
from .calls import tracking
from .placement import DEVICE, HOST, tensors_in


def patch_bypasses() -> None:
    _wrap(torch.autograd, "_engine_run_backward", _run_backward)
    _wrap(threading.Thread, "start", _start_thread)
    _wrap(DeviceContext, "__torch_function__", _call_with_default_device)
    _wrap(torch.Tensor, "_make_wrapper_subclass", _make_wrapper_subclass)
    _wrap(torch.jit.ScriptFunction, "__call__", _place_result_like_inputs)
    _wrap(torch.ScriptMethod, "__call__", _place_result_like_inputs)
    _wrap(torch, "range", _call_through_modes)
    _wrap(torch, "from_dlpack", _place_result_like_inputs)
    # 0 is a priority: torch asks our functions before its own.
    torch.serialization.register_package(0, placement.location_to_save, placement.restore_location)
    checkpoint._allowed_determinism_checks_to_fns["default"] = _metadata_without_device


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace `owner.name` with a wrapper, which receives the original function as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, call)


def _call_through_modes(original: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if torch._C._is_torch_function_mode_enabled():
        return torch.overrides.handle_torch_function(original, (), *args, **kwargs)
    return original(*args, **kwargs)


def _run_backward(original: Any, outputs: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
    """Track the calls of a backward pass, and put its gradients where its tensors are."""
    __tracebackhide__ = True
    with tracking(placement.result_place(tensors_in((outputs, *args)))):
        return original(outputs, gradients, *args, **kwargs)


def _start_thread(original: Any, thread: Any) -> None:
    """Track the calls of a new thread. Every thread has its own function modes."""
    track_calls = tracking(HOST)
    thread.run = track_calls(thread.run)
    original(thread)


def _call_with_default_device(
    original: Any, mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """Track a call again if the default device is about to be added to it.

    `set_default_device` puts its mode below ours, so it adds the device after our mode has seen the call.
    """
    __tracebackhide__ = True
    adds_device = function in _device_constructors() and (kwargs or {}).get("device") is None
    if not adds_device:
        return original(mode, function, types, args, kwargs)
    with tracking(placement.unmarked.place):
        return original(mode, function, types, args, kwargs)


def _make_wrapper_subclass(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Make the tensor on the CPU, because native code aborts on a device that it was not built for."""
    place = placement.place_of_device(kwargs.get("device"))
    if place == DEVICE:
        kwargs["device"] = "cpu"
    with torch._C.DisableTorchFunction():
        tensor = original(*args, **kwargs)
        placement.mark_if_new(tensor, place)
    return tensor


def _place_result_like_inputs(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call the original, and mark its new tensors as on the device if any input is, and otherwise as on the host."""
    result = original(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in(result):
            inputs = tensors_in((args, *kwargs.values()))
            placement.mark_if_new(tensor, placement.result_place(inputs))
    return result


def _metadata_without_device(tensor: Any) -> dict[str, Any]:
    """Return what activation checkpointing compares between a tensor and its recomputed copy.

    The original also compares the device, which looks different from inside a call and from outside.
    """
    return {"shape": tensor.shape, "dtype": tensor.dtype}
