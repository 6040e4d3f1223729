"""The Triton kernels of the probe. They are in a module of their own because defining them imports Triton."""

import triton
import triton.language as tl


@triton.jit
def double(values: tl.tensor, size: tl.constexpr) -> None:
    places = values + tl.arange(0, size)
    tl.store(places, 2 * tl.load(places))


@triton.jit
def narrow_types(values: tl.tensor, scale: tl.tensor, size: tl.constexpr) -> None:
    places = values + tl.arange(0, size)
    x = tl.load(places)
    square = x.to(tl.bfloat16) * x.to(tl.bfloat16)
    tl.store(places, square.to(tl.float32) + x.to(tl.float8e5).to(tl.float32) * scale.to(tl.float32))
