"""Print, as JSON, the CPU seconds that five kernels take on one thread: `kernel_times.py native|stock|torch`.

`native` is an emulated sm_90 with every default check on, `stock` is Triton's own interpreter, and `torch` does the
same work eagerly. Each side checks its answers.
"""

import json
import math
import os
import statistics
import sys
import time
from dataclasses import replace

from kernelmatrix.model.targets import BUILT_IN, EmulationEffort
from kernelmatrix.worker.emulate import interpret

SIDE = sys.argv[1]
if SIDE == "native":
    interpret.install(replace(BUILT_IN["sm_90"], emulated=True, interpreted=("triton",)), EmulationEffort(math.inf))
else:
    os.environ["TRITON_INTERPRET"] = "1"

import torch  # noqa: E402 - after the choice of engine
import triton  # noqa: E402
import triton.language as tl  # noqa: E402


def randn(*shape):
    return torch.randn(*shape, device="cuda" if SIDE == "native" else "cpu")


@triton.jit
def softmax_kernel(x_ptr, y_ptr, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    x = tl.load(x_ptr + places, columns < width, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(y_ptr + places, weights / tl.sum(weights, 0), columns < width)


def softmax():
    x, y = randn(2048, 4000), randn(2048, 4000)
    return y, lambda: softmax_kernel[(2048,)](x, y, 4000, 4096), lambda: x.softmax(1)


@triton.jit
def scale_and_add_kernel(x_ptr, y_ptr, out_ptr, size, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < size
    tl.store(out_ptr + places, tl.load(x_ptr + places, inside) + 2 * tl.load(y_ptr + places, inside), inside)


def elementwise():
    size = 4_000_000
    x, y, out = randn(size), randn(size), randn(size)
    grid = (triton.cdiv(size, 1024),)
    return out, lambda: scale_and_add_kernel[grid](x, y, out, size, 1024), lambda: torch.add(x, y, alpha=2)


@triton.jit
def product_kernel(a_ptr, b_ptr, c_ptr, SIZE: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inner = tl.arange(0, STEP)
    a_ptrs, b_ptrs = a_ptr + rows * SIZE + inner[None, :], b_ptr + inner[:, None] * SIZE + columns
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, SIZE, STEP):
        a = tl.load(a_ptrs, (rows < SIZE) & (inner[None, :] < SIZE - start), other=0)
        b = tl.load(b_ptrs, (inner[:, None] < SIZE - start) & (columns < SIZE), other=0)
        total = tl.dot(a, b, total)
        a_ptrs += STEP
        b_ptrs += STEP * SIZE
    tl.store(c_ptr + rows * SIZE + columns, total, (rows < SIZE) & (columns < SIZE))


def product():
    a, b, c = randn(1000, 1000), randn(1000, 1000), randn(1000, 1000)
    return c, lambda: product_kernel[(16, 16)](a, b, c, 1000, 64, 32), lambda: a @ b


@triton.jit
def attention_kernel(q_ptr, k_ptr, v_ptr, out_ptr, LENGTH: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    head = tl.program_id(1) * LENGTH * WIDTH + tl.arange(0, WIDTH)[None, :]
    queries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    q = tl.load(q_ptr + head + queries[:, None] * WIDTH) * WIDTH**-0.5
    peak, mass = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    total = tl.zeros((BLOCK, WIDTH), tl.float32)
    for block in range(tl.program_id(0) + 1):
        keys = block * BLOCK + tl.arange(0, BLOCK)
        scores = tl.dot(q, tl.load(k_ptr + head + keys[:, None] * WIDTH).T)
        scores = tl.where(keys[None, :] <= queries[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        total = tl.dot(weights, tl.load(v_ptr + head + keys[:, None] * WIDTH), total * fade[:, None])
        peak, mass = new_peak, mass * fade + tl.sum(weights, 1)
    tl.store(out_ptr + head + queries[:, None] * WIDTH, total / mass[:, None])


def attention():
    q, k, v, out = (randn(1, 8, 1024, 64) for _ in range(4))
    return (
        out,
        lambda: attention_kernel[(16, 8)](q, k, v, out, 1024, 64, 64),
        lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    )


@triton.jit
def recurrence_kernel(q_ptr, k_ptr, v_ptr, out_ptr, LENGTH: tl.constexpr, WIDTH: tl.constexpr):
    places = tl.program_id(0) * LENGTH * WIDTH + tl.arange(0, WIDTH)
    state = tl.zeros((WIDTH, WIDTH), tl.float32)
    for _ in range(LENGTH):
        state = 0.9 * state + tl.load(k_ptr + places)[:, None] * tl.load(v_ptr + places)[None, :]
        tl.store(out_ptr + places, tl.sum(tl.load(q_ptr + places)[:, None] * state, 0))
        places += WIDTH


def recurrence():
    q, k, v, out = (randn(8, 512, 64) for _ in range(4))

    def eager():
        state, steps = 0, []
        for step in range(512):
            state = 0.9 * state + k[:, step, :, None] * v[:, step, None, :]
            steps.append((q[:, step, :, None] * state).sum(1))
        return torch.stack(steps, 1)

    return out, lambda: recurrence_kernel[(8,)](q, k, v, out, 512, 64), eager


def seconds(case):
    """Return the median of five calls after a first one. The stock interpreter has nothing to warm, and runs once."""
    out, launch, eager = case()
    work, times = eager if SIDE == "torch" else launch, []
    for _ in range(1 if SIDE == "stock" else 6):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    if SIDE != "torch":
        wanted = eager()
        assert (out - wanted).abs().max() < 0.01 * wanted.abs().max()
    return statistics.median(times[-5:])


if __name__ == "__main__":
    torch.set_num_threads(1)
    times = {case.__name__: seconds(case) for case in (softmax, elementwise, product, attention, recurrence)}
    print(json.dumps({**times, "geometric mean": statistics.geometric_mean(times.values())}))
