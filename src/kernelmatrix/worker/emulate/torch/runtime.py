"""`torch.cuda`, for one device on which everything has always just finished."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from ....model.targets import Target
from ..emulation_state import emulation
from ..gpus import Gpu
from . import placement

_CUDA = torch.device("cuda", 0)
_DO_NOTHING = """
    init synchronize empty_cache ipc_collect set_device set_device_index set_sync_debug_mode reset_peak_memory_stats
    reset_max_memory_allocated reset_accumulated_memory_stats set_per_process_memory_fraction
"""
_BEYOND_US = {
    "measures the device's memory": "memory_allocated max_memory_allocated memory_reserved max_memory_reserved "
    "memory_stats memory_summary memory_snapshot",
    "needs CUDA graphs": "graph graph_pool_handle make_graphed_callables",
    "needs the device's runtime": "_lazy_init cudart",
}


def _always(value: object) -> Callable[..., Any]:
    return lambda *_, **__: value


def _like(stock: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def call(*args: Any, **kwargs: Any) -> Any:
        return ours(*args, **kwargs)

    return call


def _never(reason: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: emulation.cannot(f"{reason}, which emulation cannot give")


class _Elapsed(float):
    """A time of which nothing is known, except that it is above zero."""

    def __new__(cls, *_: object) -> _Elapsed:
        return super().__new__(cls, sys.float_info.min)

    as_integer_ratio = _never("uses a time from the device")


def _against_zero(name: str) -> Callable[..., Any]:
    def compare(elapsed: float, other: object = None) -> Any:
        return getattr(float, name)(elapsed, other) if other == 0 else _never("uses a time from the device")()

    return compare


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(_Elapsed, f"__{_name}__", _against_zero(f"__{_name}__"))
for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "round", "format", "str", "float"):
    setattr(_Elapsed, f"__{_name}__", _never("uses a time from the device"))


class Event(torch.Event):  # type: ignore[misc]
    device = _CUDA
    record = wait = synchronize = _always(None)
    query = _always(True)

    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, "cpu")

    def elapsed_time(self, end: Event) -> float:
        return _Elapsed()


class Stream(torch.Stream):  # type: ignore[misc]
    device, device_index, cuda_stream, priority = _CUDA, 0, 0, 0
    wait_event = wait_stream = synchronize = _always(None)
    query = _always(True)
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, "cpu")

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def __enter__(self) -> Stream:
        _streams.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _streams.pop()


_default_stream = Stream()
_streams = [_default_stream]


def _generator_class(stock: Any) -> Any:
    class AnyGenerator(type(stock)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, stock)

    class Generator(stock, metaclass=AnyGenerator):  # type: ignore[misc]
        device = _CUDA
        get_offset = set_offset = _never("needs the device's own random generator")

        def __new__(cls, device: object = "cpu") -> Any:
            return stock.__new__(cls) if placement.named_by(device) == placement.DEVICE else stock(device)

    return Generator


def _properties(target: Target, gpu: Gpu) -> SimpleNamespace:
    shared = target.limits["shared_memory"]
    return SimpleNamespace(
        name=gpu.name,
        major=gpu.capability[0],
        minor=gpu.capability[1],
        gcnArchName=target.arch if target.vendor == "amd" else gpu.name,
        total_memory=gpu.memory,
        multi_processor_count=gpu.processors,
        max_threads_per_block=target.limits["threads"],
        max_threads_per_multi_processor=gpu.threads,
        regs_per_multiprocessor=gpu.registers,
        warp_size=target.limits["wave"],
        shared_memory_per_block=shared if target.vendor == "amd" else 48 << 10,
        shared_memory_per_block_optin=shared,
        shared_memory_per_multiprocessor=shared if target.vendor == "amd" else shared + (1 << 10),
        L2_cache_size=(4 if target.vendor == "amd" else 50) << 20,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid="emulated",
    )


@contextlib.contextmanager
def _on_stream(stream: Stream | None) -> Iterator[None]:
    with stream or _streams[-1]:
        yield


def _compile(model: Any = None, **_: object) -> Any:
    """Running it eagerly would be a silent fall-back, and Inductor would write code for the CPU."""
    refuse = _never("needs torch.compile for the device")
    if isinstance(model, torch.nn.Module):
        refuse()
    return _compile if model is None else functools.wraps(model)(refuse)


def stand_in_for(target: Target) -> None:
    gpu, random = Gpu.of(target), torch.default_generator
    answers = {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": target.has("bf16"),
        "is_tf32_supported": target.has("tf32"),
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_device_index": 0,
        "current_accelerator": torch.device("cuda"),
        "default_stream": _default_stream,
        "get_arch_list": [target.arch],
        "get_device_name": gpu.name,
        "get_device_capability": gpu.capability,
        "get_device_properties": _properties(target, gpu),
        "mem_get_info": (gpu.memory, gpu.memory),
        "_exchange_device": 0,
        "_maybe_exchange_device": 0,
        "_lazy_call": None,
        **dict.fromkeys(_DO_NOTHING.split()),
    }
    replacements = {
        **{name: _always(value) for name, value in answers.items()},
        **{name: _never(reason) for reason, names in _BEYOND_US.items() for name in names.split()},
        "Event": Event,
        "Stream": Stream,
        "stream": _on_stream,
        "current_stream": lambda device=None: _streams[-1],
        "set_stream": lambda stream: _streams.__setitem__(-1, stream),
        # Its tensors are drawn from the CPU's generator.
        "default_generators": (random,),
        "manual_seed": lambda seed: random.manual_seed(int(seed)) and None,
        "manual_seed_all": lambda seed: random.manual_seed(int(seed)) and None,
        "initial_seed": random.initial_seed,
        "get_rng_state": lambda device=None: random.get_state(),
        "get_rng_state_all": lambda: [random.get_state()],
        "set_rng_state": lambda state, device=None: random.set_state(state) and None,
        "set_rng_state_all": lambda states: random.set_state(*states) and None,
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.accelerator):
        for name in replacements.keys() & vars(module).keys():
            # Dynamo refuses to be imported if two of these names are one function.
            ours = replacements[name]
            setattr(module, name, _like(getattr(module, name), ours) if inspect.isroutine(ours) else ours)
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = _always(0)
    torch.backends.cuda.is_built = _always(True)
    torch.version.hip, torch.version.cuda = ("7.2.0", None) if target.vendor == "amd" else (None, "13.0")
    torch.library.opcheck = _never("traces an operator for the device")
    torch._C._get_accelerator = _always(torch.device("cuda"))
    torch.Generator = _generator_class(torch.Generator)
    if "1" not in (os.environ.get("TORCHDYNAMO_DISABLE"), os.environ.get("TORCH_COMPILE_DISABLE")):
        torch.compile = _compile
