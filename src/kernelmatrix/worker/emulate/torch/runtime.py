"""Patch `torch.cuda`, so that it reports one GPU of the emulated target."""

from __future__ import annotations

import functools
import inspect
from types import SimpleNamespace
from typing import Any

import torch

from ....model.targets import KIB, MIB, Target
from ..gpus import CUDA_VERSION, HIP_VERSION, Gpu
from . import cuda_streams, generators
from .cuda_stubs import stub_that_returns, unsupported

_NO_OP_FUNCTIONS = """
    init synchronize empty_cache ipc_collect set_device set_device_index set_sync_debug_mode reset_peak_memory_stats
    reset_max_memory_allocated reset_accumulated_memory_stats set_per_process_memory_fraction
"""
# The functions that make a test `unsupported`, by the reason that is reported.
_UNSUPPORTED_FUNCTIONS = {
    "measures the device's memory": "memory_allocated max_memory_allocated memory_reserved max_memory_reserved "
    "memory_stats memory_summary memory_snapshot",
    "needs CUDA graphs": "graph graph_pool_handle make_graphed_callables",
    "needs the device's runtime": "_lazy_init cudart",
}


def patch_cuda(target: Target) -> None:
    """Make `torch.cuda`, and the other parts of torch that know about the GPU, describe the target."""
    replacements = _cuda_replacements(target)
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.accelerator):
        for name in replacements.keys() & vars(module).keys():
            _replace(module, name, replacements[name])

    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = stub_that_returns(0)
    torch.backends.cuda.is_built = stub_that_returns(True)
    # Code reads these versions to tell a ROCm build of torch from a CUDA build.
    if target.vendor == "amd":
        torch.version.hip = HIP_VERSION
        torch.version.cuda = None
    else:
        torch.version.hip = None
        torch.version.cuda = CUDA_VERSION
    torch.library.opcheck = unsupported("traces an operator for the device")
    torch._C._get_accelerator = stub_that_returns(torch.device("cuda"))
    torch._C._cuda_getCurrentRawStream = stub_that_returns(0)
    torch.Generator = generators.Generator


def _replace(module: object, name: str, replacement: Any) -> None:
    if not inspect.isroutine(replacement):
        setattr(module, name, replacement)
        return

    # Every name gets its own wrapper, because Dynamo fails to import if two of these names are the same function.
    @functools.wraps(getattr(module, name))
    def call(*args: Any, **kwargs: Any) -> Any:
        return replacement(*args, **kwargs)

    setattr(module, name, call)


def _cuda_replacements(target: Target) -> dict[str, Any]:
    """Return the new members of `torch.cuda` and its related modules, by name."""
    replacements: dict[str, Any] = {
        "Event": cuda_streams.Event,
        "Stream": cuda_streams.Stream,
        "stream": cuda_streams.use_stream,
        "current_stream": cuda_streams.current_stream,
        "set_stream": cuda_streams.set_stream,
        **generators.cuda_replacements(),
    }
    for name, answer in _fixed_answers(target).items():
        replacements[name] = stub_that_returns(answer)
    for name in _NO_OP_FUNCTIONS.split():
        replacements[name] = stub_that_returns(None)
    for reason, names in _UNSUPPORTED_FUNCTIONS.items():
        for name in names.split():
            replacements[name] = unsupported(reason)
    return replacements


def _fixed_answers(target: Target) -> dict[str, object]:
    """Return the results of the functions that always give the same answer, by function name."""
    gpu = Gpu.for_target(target)
    return {
        "is_available": True,
        "is_initialized": True,
        "is_bf16_supported": target.has("bf16"),
        "is_tf32_supported": target.has("tf32"),
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_device_index": 0,
        "current_accelerator": torch.device("cuda"),
        "default_stream": cuda_streams.DEFAULT_STREAM,
        "get_arch_list": [target.arch],
        "get_device_name": gpu.name,
        "get_device_capability": gpu.capability,
        "get_device_properties": _device_properties(target, gpu),
        "mem_get_info": (gpu.memory_bytes, gpu.memory_bytes),
        "_exchange_device": 0,
        "_maybe_exchange_device": 0,
        "_lazy_call": None,
    }


def _device_properties(target: Target, gpu: Gpu) -> SimpleNamespace:
    shared_memory = target.limits["shared_memory"]
    if target.vendor == "amd":
        arch_name = target.arch
        shared_memory_per_block = shared_memory
        shared_memory_per_multiprocessor = shared_memory
        l2_cache_size = 4 * MIB
    else:
        arch_name = gpu.name
        shared_memory_per_block = 48 * KIB
        shared_memory_per_multiprocessor = shared_memory + KIB
        l2_cache_size = 50 * MIB

    return SimpleNamespace(
        name=gpu.name,
        major=gpu.capability[0],
        minor=gpu.capability[1],
        gcnArchName=arch_name,
        total_memory=gpu.memory_bytes,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_block=target.limits["threads"],
        max_threads_per_multi_processor=gpu.threads_per_multiprocessor,
        regs_per_multiprocessor=gpu.registers_per_multiprocessor,
        warp_size=target.limits["wave"],
        shared_memory_per_block=shared_memory_per_block,
        shared_memory_per_block_optin=shared_memory,
        shared_memory_per_multiprocessor=shared_memory_per_multiprocessor,
        L2_cache_size=l2_cache_size,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid="emulated",
    )
