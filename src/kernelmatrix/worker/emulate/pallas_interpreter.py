"""Adapt Pallas's TPU interpreter to an emulated chip: give it a budget, and never blame its own gaps on a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import callback, effects
from jax._src.pallas.mosaic.interpret import interpret_pallas_call as interpreter
from jax._src.pallas.mosaic.interpret import shared_memory, utils

from ...model.text import first_line
from ..device.health import describe_error
from .emulation_state import EmulationLimit, emulation

# Estimates of the interpreter's costs.
_SECONDS_PER_ACCESS = 1e-3
_SECONDS_PER_BYTE = 2e-9

_ACCESSES = ("get", "store", "swap")
_OTHER_STEPS = ("dma_start", "dma_wait", "semaphore_signal", "semaphore_wait")
# The interpreter reports a kernel's faults with IndexError, ValueError and RuntimeError. These are its own.
_INTERPRETER_GAPS = (AttributeError, KeyError, NotImplementedError, TypeError)

# An array in HBM is stored in whole tiles of 8 rows and 128 columns.
_HBM_SPACES = ("any", "hbm")
_TILE = (8, 128)


def patch_interpreter() -> None:
    # These effects come from the interpreter and not from the kernel, so remat and custom derivatives must allow them.
    for effect in (callback.IOEffect, callback.OrderedIOEffect):
        effects.remat_allowed_effects.add_type(effect)
        effects.custom_derivatives_allowed_effects.add_type(effect)

    for name in (*_ACCESSES, *_OTHER_STEPS):
        step = getattr(interpreter, name).__wrapped__  # without `fail_on_exception`
        if name in _ACCESSES:
            step = _charge_to_budget(step)
        # `fail_on_exception` clears the interpreter's state, which would otherwise fail the next test.
        setattr(interpreter, name, interpreter.fail_on_exception(_stop_at_limits(step)))

    _allow_any_dimension_semantics()
    _allow_reads_of_padding()
    # The interpreter makes this of every operand, and knows only some memory spaces.
    interpreter.remove_memory_space_p.def_abstract_eval(lambda x: jax.core.ShapedArray(x.shape, x.dtype))


def _charge_to_budget(access: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap one of the interpreter's memory accesses, so that it counts against the test's budget."""

    def charged(*args: Any, **kwargs: Any) -> Any:
        result = access(*args, **kwargs)
        emulation.spend(_SECONDS_PER_ACCESS + getattr(result, "nbytes", 0) * _SECONDS_PER_BYTE, "a Pallas kernel")
        return result

    return charged


def _stop_at_limits(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a step of the interpreter, so that a gap in the interpreter makes the test `compiled`."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        emulation.has_compiled = True  # nothing is lowered if JAX reuses an earlier test's executable
        try:
            try:
                return step(*args, **kwargs)
            except _INTERPRETER_GAPS as error:
                emulation.give_up(f"Pallas's interpreter cannot run a kernel: {first_line(describe_error(error))}")
        except EmulationLimit as limit:
            raise RuntimeError(limit) from None  # JAX passes on only an Exception; `emulation` remembers the limit

    return guarded


def _allow_any_dimension_semantics() -> None:
    """Run a grid in order if the interpreter cannot shuffle it, as when `vmap` has added an axis."""
    original = interpreter._get_parallel_dim_semantics

    def parallel_axes(params: Any, axis_count: int) -> Any:
        try:
            if len(axes := original(params, axis_count)) == axis_count:
                return axes
        except ValueError:  # a parallel axis follows one that is not
            pass
        return (False,) * axis_count

    interpreter._get_parallel_dim_semantics = parallel_axes


def _allow_reads_of_padding() -> None:
    """Let a DMA read the rest of an array's last tile, which holds garbage."""
    original = shared_memory.SharedMemory.get_buffer_content

    @functools.wraps(original)
    def read(memory: Any, key: Any, index: Any, *args: Any, **kwargs: Any) -> Any:
        values, array, clock = original(memory, key, index, *args, **kwargs)
        shape, dtype = array
        if key[0] in _HBM_SPACES and values is not None and (padding := _padding(index, shape)):
            garbage = utils.get_uninitialized_value(dtype, memory.uninitialized_memory)
            padded = np.full(np.add(values.shape, padding), garbage, values.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        return values, array, clock

    shared_memory.SharedMemory.get_buffer_content = read


def _padding(index: Sequence[slice | int], shape: Sequence[int]) -> list[int]:
    """Return by how much each axis of a read passes the array's end. Return nothing unless that is all padding."""
    tile = ((1,) * len(shape) + _TILE)[-len(shape) :]
    padding = []
    for axis, size in enumerate(shape):
        part = index[axis] if axis < len(index) else slice(0, size, 1)
        if isinstance(part, slice):
            excess = max(part.stop - size, 0)
            if excess and (part.step != 1 or part.start >= size or excess > -size % tile[axis]):
                return []
            padding.append(excess)
    return padding if any(padding) else []
