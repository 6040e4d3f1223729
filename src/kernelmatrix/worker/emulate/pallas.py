"""Pallas without a TPU: each call is lowered or compiled for the chip, and then interpreted.

This replaces private parts of JAX. Tried with 0.10; on any other version, the device's proof decides.
"""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ...model.targets import Target
from ...model.text import first_line
from ...model.tpus import TPUS, without_a_chip
from ..device.health import describe
from .emulation_state import REFUSED, EmulationLimit, emulation

# What the interpreter spends on one operand in one step of the grid, on any other access, and on each byte.
_BLOCK_SECONDS = 4e-3
_ACCESS_SECONDS = 1e-3
_BYTE_SECONDS = 2e-9


def disguise_devices(target: Target) -> None:
    """For tests that skip unless they find a TPU. JAX itself goes on seeing the CPU."""

    def to_others(ours: object, stock: Callable[..., Any]) -> Callable[..., Any]:
        def answer(*args: Any) -> Any:
            asker = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            return stock(*args) if asker in ("jax", "jaxlib") else ours

        return answer

    def on_cpu(stock: Callable[..., Any]) -> Callable[..., Any]:
        def ask(*args: Any, **kwargs: Any) -> Any:
            swap = {"tpu": "cpu"}
            return stock(*(swap.get(each, each) for each in args), **{k: swap.get(v, v) for k, v in kwargs.items()})

        return functools.wraps(stock)(ask)

    jax.config.update("jax_platforms", "cpu")  # whatever a conftest has put in the environment
    jax.default_backend = to_others("tpu", jax.default_backend)
    for name in ("devices", "local_devices", "device_count", "local_device_count"):
        setattr(jax, name, on_cpu(getattr(jax, name)))
    for name, ours in (("platform", "tpu"), ("device_kind", TPUS[target.arch].kind)):
        setattr(jax.Device, name, property(to_others(ours, getattr(jax.Device, name).__get__)))
    jax.Device.num_cores, jax.Device.coords, jax.Device.core_on_chip = TPUS[target.arch].cores, (0, 0, 0), 0


def compile_each_call(target: Target) -> None:
    from jax._src import callback, effects
    from jax._src.interpreters import mlir
    from jax._src.pallas import mpmd, pallas_call

    for primitive in (pallas_call.pallas_call_p, mpmd.mpmd_map_p):  # the second is behind `kernel` and `core_map`
        mlir.register_lowering(primitive, functools.partial(_lower, target, primitive, mlir._lowerings[primitive].rule))
    if target.kind == "tpu":
        from jax._src.pallas.mosaic import tpu_info
        from jax._src.pallas.mosaic.interpret import interpret_pallas_call as interpreter

        tpu_info.get_device_kind = lambda: TPUS[target.arch].kind
        tpu_info.get_num_device_cores = lambda: TPUS[target.arch].cores
        for effect in (callback.IOEffect, callback.OrderedIOEffect):  # the interpreter's, not the kernel's
            effects.remat_allowed_effects.add_type(effect)
        for name in ("get", "store", "swap"):
            # That wrapper clears the interpreter's state, which would otherwise fail the next test.
            setattr(interpreter, name, interpreter.fail_on_exception(_charged(getattr(interpreter, name))))


def _lower(target: Target, primitive: Any, stock: Any, context: Any, *operands: Any, **params: Any) -> Any:
    __tracebackhide__ = True
    if context.module_context.platforms != ("cpu",) or (target.kind != "tpu" and params["interpret"]):
        return stock(context, *operands, **params)
    if target.kind != "tpu":
        emulation.cannot("runs Pallas on a GPU, and only Triton is emulated there")
    body = params.get("jaxpr") or params["jaxprs"][0]
    kernel = body.debug_info.func_name
    _compile(functools.partial(primitive.bind, **{**params, "interpret": False}), context, kernel, target)
    emulation.compiled = True
    if "prng_random_bits" in str(body):
        emulation.too_large(f"Pallas's interpreter gives zeros for the random bits of {kernel}")
    if "grid_mapping" in params and not emulation.affords(_cost(params["grid_mapping"])):
        emulation.too_large(emulation.over_budget(kernel))
    try:
        return stock(context, *operands, **params)
    except Exception as error:  # noqa: BLE001 - it has compiled for the chip, so the fault is the interpreter's
        emulation.too_large(f"Pallas's interpreter cannot run {kernel}: {first_line(describe(error))}")


def _compile(call: Callable[..., Any], context: Any, kernel: str, target: Target) -> None:
    """Lowering finds bad block shapes and missing primitives. Only libtpu finds what overflows VMEM."""
    __tracebackhide__ = True
    chip = _chip(target)
    sharding = chip and jax.sharding.SingleDeviceSharding(chip)
    if getattr(axes := context.module_context.axis_context, "manual_axes", None):  # inside a shard_map
        names, whole = axes.mesh.axis_names, jax.sharding.PartitionSpec()
        mesh = jax.sharding.Mesh(np.full([1] * len(names), chip or jax.devices()[0]), names)
        call = jax.shard_map(call, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
        sharding = jax.sharding.NamedSharding(mesh, whole)
    shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=sharding) for each in context.avals_in]
    try:
        with jax._src.mesh.use_abstract_mesh(jax._src.mesh.empty_abstract_mesh):
            lowered = jax.jit(call, out_shardings=sharding).trace(*shapes).lower(lowering_platforms=("tpu",))
        if chip:
            lowered.compile()
    except Exception as error:
        setattr(error, REFUSED, f"{kernel} does not compile for {target.name}: {' '.join(str(error).split())}")
        raise


def _chip(target: Target) -> Any:
    return _topology(target.arch, tuple(without_a_chip(target).items()))


@functools.cache
def _topology(arch: str, settings: tuple[tuple[str, str], ...]) -> Any:
    if importlib.util.find_spec("libtpu") is None:
        return None
    from jax.experimental import topologies

    os.environ.update(settings)  # again, because this loads libtpu and a test may have cleared them
    return topologies.get_topology_desc(TPUS[arch].topology, "tpu").devices[0]


def _cost(grid: Any) -> float:
    """A grid whose size is known only when it runs is stopped by `_charged`."""
    steps = math.prod(size for size in grid.grid if isinstance(size, int))
    return float(steps * len(grid.block_mappings) * _BLOCK_SECONDS)


def _charged(access: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(access)
    def charged(*args: Any, **kwargs: Any) -> Any:
        emulation.compiled = True  # perhaps by an earlier test, whose executable this one shares
        result = access(*args, **kwargs)
        try:
            emulation.spend(_ACCESS_SECONDS + getattr(result, "nbytes", 0) * _BYTE_SECONDS, "a Pallas kernel")
        except EmulationLimit as shortfall:  # which `attempt` remembers
            raise RuntimeError(shortfall) from None
        return result

    return charged
