"""Run Pallas without a TPU: lower or compile each call for the chip, and then interpret it.

This replaces private parts of JAX, and was tried with 0.10 and 0.11. The device check tries any other.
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
from ...model.tpus import TPUS, compile_only_variables
from ..device.health import describe_error
from .emulation_state import DEVICE_ERROR_ATTRIBUTE, emulation

# An estimate of the interpreter's cost for one operand in one step of the grid.
_SECONDS_PER_BLOCK = 4e-3


def disguise_devices(target: Target) -> None:
    """Make the CPU look like the target's TPU, for tests that skip without one. JAX itself still sees the CPU."""
    jax.config.update("jax_platforms", "cpu")  # overrides what a conftest has put in the environment
    jax.default_backend = _fake_outside_jax(jax.default_backend, "tpu")
    for name in ("devices", "local_devices", "device_count", "local_device_count"):
        setattr(jax, name, _redirect_tpu_to_cpu(getattr(jax, name)))

    tpu = TPUS[target.arch]
    jax.Device.platform = property(_fake_outside_jax(jax.Device.platform.__get__, "tpu"))
    jax.Device.device_kind = property(_fake_outside_jax(jax.Device.device_kind.__get__, tpu.kind))
    jax.Device.num_cores = tpu.cores
    jax.Device.coords = (0, 0, 0)
    jax.Device.core_on_chip = 0


def _fake_outside_jax(original: Callable[..., Any], fake_answer: object) -> Callable[..., Any]:
    """Wrap a function so that JAX gets its real answer, and every other caller gets the fake one."""

    def answer(*args: Any) -> Any:
        calling_package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if calling_package in ("jax", "jaxlib"):
            return original(*args)
        return fake_answer

    return answer


def _redirect_tpu_to_cpu(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that an argument "tpu" becomes "cpu"."""
    backends = {"tpu": "cpu"}

    @functools.wraps(original)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        cpu_args = [backends.get(value, value) for value in args]
        cpu_kwargs = {name: backends.get(value, value) for name, value in kwargs.items()}
        return original(*cpu_args, **cpu_kwargs)

    return redirected


def compile_each_call(target: Target) -> None:
    """Replace JAX's lowering rules for Pallas, so that a kernel is compiled for the target before it is interpreted."""
    from jax._src.interpreters import mlir
    from jax._src.pallas import mpmd, pallas_call

    # Pallas's `kernel` and `core_map` use `mpmd_map_p`.
    for primitive in (pallas_call.pallas_call_p, mpmd.mpmd_map_p):
        original_rule = mlir._lowerings[primitive].rule
        mlir.register_lowering(primitive, functools.partial(_lower, target, primitive, original_rule))
    if target.kind != "tpu":
        return

    from jax._src.pallas.mosaic import tpu_info

    from . import pallas_interpreter

    pallas_interpreter.patch_interpreter()
    for module in {tpu_info, sys.modules[tpu_info.get_device_kind.__module__]}:  # two modules, from JAX 0.11
        vars(module)["get_device_kind"] = lambda: TPUS[target.arch].kind
        vars(module)["get_num_device_cores"] = lambda: TPUS[target.arch].cores


def _lower(target: Target, primitive: Any, original_rule: Any, context: Any, *operands: Any, **params: Any) -> Any:
    """Compile a Pallas call for the target, and then lower it for the interpreter on the CPU."""
    __tracebackhide__ = True
    if context.module_context.platforms != ("cpu",):  # for example, the lowering that `_compile_for_tpu` starts
        return original_rule(context, *operands, **params)
    if target.kind != "tpu":
        if params["interpret"]:
            return original_rule(context, *operands, **params)
        emulation.stop_unsupported("runs Pallas on a GPU, and only Triton is emulated there")

    body = params.get("jaxpr") or params["jaxprs"][0]  # `pallas_call` has one jaxpr, and `mpmd_map` has several
    kernel_name = body.debug_info.func_name
    native_call = functools.partial(primitive.bind, **{**params, "interpret": False})
    _compile_for_tpu(native_call, context, kernel_name, target)
    emulation.has_compiled = True

    if "prng_random_bits" in str(body):  # the primitive of `pltpu.prng_random_bits`
        emulation.give_up(f"Pallas's interpreter gives zeros for the random bits of {kernel_name}")
    if "grid_mapping" in params and not emulation.can_afford(_estimate_seconds(params["grid_mapping"])):
        emulation.give_up(emulation.over_budget_message(kernel_name))
    try:
        return original_rule(context, *operands, **params)
    except Exception as error:  # noqa: BLE001 - the kernel compiles for the chip, so the interpreter is at fault
        emulation.give_up(f"Pallas's interpreter cannot run {kernel_name}: {first_line(describe_error(error))}")


def _compile_for_tpu(call: Callable[..., Any], context: Any, kernel_name: str, target: Target) -> None:
    """Lower a call for the TPU, and also compile it if libtpu is installed.

    Lowering finds bad block shapes and missing primitives. Only libtpu finds what overflows VMEM.
    """
    __tracebackhide__ = True
    chip = _compile_only_device(target.arch, tuple(compile_only_variables(target).items()))
    sharding = jax.sharding.SingleDeviceSharding(chip) if chip else None

    axis_context = context.module_context.axis_context
    inside_shard_map = getattr(axis_context, "manual_axes", None)
    if inside_shard_map:
        axis_names = axis_context.mesh.axis_names
        replicated = jax.sharding.PartitionSpec()
        one_device = np.full([1] * len(axis_names), chip or jax.devices()[0])
        mesh = jax.sharding.Mesh(one_device, axis_names)
        call = jax.shard_map(call, mesh=mesh, in_specs=replicated, out_specs=replicated, check_vma=False)
        sharding = jax.sharding.NamedSharding(mesh, replicated)

    shapes = [jax.ShapeDtypeStruct(operand.shape, operand.dtype, sharding=sharding) for operand in context.avals_in]
    try:
        with jax._src.mesh.use_abstract_mesh(jax._src.mesh.empty_abstract_mesh):
            lowered = jax.jit(call, out_shardings=sharding).trace(*shapes).lower(lowering_platforms=("tpu",))
        if chip:
            lowered.compile()
    except Exception as error:
        one_line = " ".join(str(error).split())
        setattr(error, DEVICE_ERROR_ATTRIBUTE, f"{kernel_name} does not compile for {target.name}: {one_line}")
        raise


@functools.cache
def _compile_only_device(arch: str, environment: tuple[tuple[str, str], ...]) -> Any:
    """Return a TPU device that JAX can compile for but not run on, or None if libtpu is not installed."""
    if importlib.util.find_spec("libtpu") is None:
        return None
    from jax.experimental import topologies

    # The next call loads libtpu, and a test may have cleared these variables since they were first set.
    os.environ.update(environment)
    return topologies.get_topology_desc(TPUS[arch].topology, "tpu").devices[0]


def _estimate_seconds(grid_mapping: Any) -> float:
    """Estimate what a grid costs to interpret. Dynamic sizes count as 1; their accesses are charged later."""
    steps = math.prod(size for size in grid_mapping.grid if isinstance(size, int))
    return float(steps * len(grid_mapping.block_mappings) * _SECONDS_PER_BLOCK)
