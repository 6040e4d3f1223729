"""Following each call into torch: "cuda" becomes the CPU on the way in, and is remembered on the way out."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from ....model.text import first_line
from ..emulation_state import emulation
from . import costs, placement, precision
from .placement import DEVICE, HOST, PINNED, place_of, tensors_in

_CUDA = torch.device("cuda", 0)
# What a tensor on the device answers.
_ANSWERS: dict[Any, object] = {
    torch.Tensor.device.__get__: _CUDA,
    torch.Tensor.is_cuda.__get__: True,
    torch.Tensor.is_cpu.__get__: False,
    torch.Tensor.get_device: 0,
}
# After a launch that was not interpreted, a test that goes on from one of these acts on garbage.
_READS = {
    *("item", "tolist", "numpy", "__array__", "__bool__", "__int__", "__float__", "__index__", "__contains__"),
    *("equal", "allclose", "is_nonzero", "nonzero", "unique", "masked_select"),
    # The values decide the shape of what these give, or whether they raise.
    *("argwhere", "unique_consecutive", "bincount", "_assert_async", "__complex__", "__dlpack__"),
}
_NO_CPU_KERNEL = re.compile(
    r"not (implemented|supported) (for '|(on|for) CPU)|from the '\w*CPU' backend|CPU Generator does|Unsupported dtype"
)


class _Following(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        return _call(function, args, dict(kwargs or {}))


def _following() -> bool:
    return any(isinstance(mode, _Following) for mode in _get_current_function_mode_stack())


@contextlib.contextmanager
def followed(place: str) -> Iterator[None]:
    """torch leaves a mode while it is inside a call. This enters it again, for the user's code in there."""
    before, placement.unseen.place = placement.unseen.place, place
    try:
        with contextlib.nullcontext() if _following() else _Following():
            yield
    finally:
        placement.unseen.place = before


def follow() -> None:
    _Following().__enter__()


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    name = getattr(function, "__name__", "")
    if name in ("__get__", "get_device") and function in _ANSWERS:
        return _ANSWERS[function] if args[0].is_cpu and place_of(args[0]) == DEVICE else function(*args)
    if name in _WHOLLY_OURS:
        return _WHOLLY_OURS[name](function, *args, **kwargs)
    inputs = list(tensors_in((args, *kwargs.values())))
    if emulation.shortfall and _reads_values(name, args, inputs):
        emulation.stop_if_short()
    listed = name in ("tensor", "as_tensor") and args and isinstance(args[0], (tuple, list))
    source = HOST if listed else placement.shared_by(inputs)
    function, args, destination = _without_device(function, name, args, kwargs)
    place = destination or source
    if place != DEVICE:
        operation = functools.partial(function, *args, **kwargs)
    else:
        costs.before(name, args, kwargs, inputs)
        operation = functools.partial(_on_device, function, name, args, kwargs, inputs)
    try:
        result = operation()
    except Exception as error:
        if emulation.shortfall and not _fails_for_any_values(function, args, kwargs, error):
            emulation.stop_if_short()
        raise
    if place == DEVICE and name in ("as_tensor", "asarray") and not inputs:
        result = result.clone()  # it may share a numpy array's memory
    new = [each for each in tensors_in(result) if placement.settle(each, place)]
    if destination and isinstance(result, torch.Tensor) and (place_of(result) == DEVICE) != (place == DEVICE):
        new = [result := _copied(result, place)]  # to the CPU it was no move, and between devices it is a copy
    if destination and inputs and (origin := place_of(inputs[0])) != place and getattr(result, "grad_fn", None):
        result.grad_fn.register_hook(functools.partial(_gradient_moves, origin))
    if place == DEVICE:
        costs.after(name, inputs, new)
    return result


def _copied(tensor: Any, place: str) -> Any:
    copy = tensor.clone()
    placement.settle(copy, place)
    return copy


def _gradient_moves(place: str, gradients: Any, _: object) -> Any:
    """Back to where the tensor came from, which is then where the backward pass goes on."""
    placement.unseen.place = place
    with torch._C.DisableTorchFunction():
        return tuple(each if each is None else _copied(each, place) for each in gradients)


def _reads_values(name: str, args: tuple[Any, ...], inputs: list[Any]) -> bool:
    """Whether what follows this call depends on its tensors' values, and not only on their shapes."""
    if name == "__get__":
        return False
    if any(each.ndim == 0 and not each.is_floating_point() for each in inputs):  # it may be taken for a size
        return True
    if name == "__getitem__":
        return any(index.dtype == torch.bool for index in inputs[1:])
    if name == "repeat_interleave":
        return len(inputs) > 1 or len(args) == 1
    return name in _READS or name.startswith("to_sparse") or (name == "where" and len(args) == 1)


def _fails_for_any_values(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception) -> bool:
    """Whether a call fails for its shapes or types, and not for garbage: it fails alike on zeros and on ones."""

    def filled(value: Any, number: int) -> Any:
        if isinstance(value, (tuple, list)) and any(True for _ in tensors_in(value)):
            return tuple(filled(item, number) for item in value)
        return torch.full_like(value, number) if isinstance(value, torch.Tensor) else value

    for number in (0, 1):
        try:
            function(*filled(args, number), **{key: filled(value, number) for key, value in kwargs.items()})
        except Exception as again:  # noqa: BLE001 - it is only compared
            if first_line(str(again)) == first_line(str(error)):
                continue
        return False
    return True


def _on_device(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]) -> Any:
    __tracebackhide__ = True
    try:
        return precision.call(function, name, args, kwargs, inputs)
    except RuntimeError as error:
        if _NO_CPU_KERNEL.search(str(error)):
            emulation.cannot(f"torch cannot run {name} on the CPU: {first_line(str(error)).partition('. ')[0]}")
        raise


def _without_device(
    function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], str | None]:
    """The same call for the CPU, and the place that it names, if any."""
    if name in ("cuda", "cpu"):
        kwargs.pop("non_blocking", None)
        device = kwargs.pop("device", None) or next(filter(None, args[1:2]), name)
        return torch.Tensor.cpu, args[:1], placement.named_by(device)
    if name in ("to", "type_as") and len(args) > 1 and not isinstance(args[1], (torch.dtype, type(None))):
        if isinstance(args[1], torch.Tensor):
            return function, args, place_of(args[1])
        place = placement.named_by(args[1])
        return function, (args[0], "cpu", *args[2:]) if place == DEVICE else args, place
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
        return function, args, PINNED
    if kwargs.get("device") is None:
        return function, args, None
    place = placement.named_by(kwargs["device"])
    if place == DEVICE:
        kwargs["device"] = torch.device("cpu")
    return function, args, place


def _device(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A bare number is one of the accelerator's devices."""
    return function("cuda", *args) if len(args) == 1 and isinstance(args[0], int) else function(*args, **kwargs)


def _parse_to(function: Any, *args: Any, **kwargs: Any) -> Any:
    """`Module.to` asks what its arguments mean, and then moves each parameter by itself."""
    if args and (isinstance(args[0], int) or (isinstance(args[0], torch.Tensor) and place_of(args[0]) == DEVICE)):
        args = (_CUDA, *args[1:]) if isinstance(args[0], int) else (_CUDA, args[0].dtype, *args[1:])
    return function(*args, **kwargs)


_WHOLLY_OURS: dict[str, Callable[..., Any]] = {
    "device": _device,
    "_parse_to": _parse_to,
    "pin_memory": lambda _, tensor, device=None: _copied(tensor, PINNED),
    "is_pinned": lambda _, tensor, device=None: place_of(tensor) == PINNED,
    "record_stream": lambda *_: None,
}
