"""What Triton's operations mean. These hold on a GPU, and so must hold in both of emulation's engines."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language import exp
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh

pytestmark = pytest.mark.requires("torch", "triton")
requires = pytest.mark.requires

SIZE = 256
FP8 = [
    pytest.param(torch.float8_e4m3fn, marks=requires("fp8_ocp"), id="e4m3fn"),
    pytest.param(torch.float8_e5m2, marks=requires("fp8_ocp"), id="e5m2"),
    pytest.param(torch.float8_e4m3fnuz, marks=requires("cpu", "gfx942"), id="e4m3fnuz"),
    pytest.param(torch.float8_e5m2fnuz, marks=requires("cpu", "gfx942"), id="e5m2fnuz"),
]


@triton.jit
def _cast(x_ptr, y_ptr, ROUNDING: tl.constexpr, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + places, tl.load(x_ptr + places).to(y_ptr.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@triton.jit
def _map(x_ptr, y_ptr, out_ptr, scalar, FUNCTION: tl.constexpr, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    tl.store(out_ptr + places, FUNCTION(tl.load(x_ptr + places), tl.load(y_ptr + places), scalar))


@pytest.fixture
def cast(target):
    def run(x, dtype, rounding=None):
        y, block = torch.empty_like(x, dtype=dtype, device=target.device), min(x.numel(), 4096)
        _cast[(x.numel() // block,)](x.to(target.device), y, rounding, block)
        return y.cpu()

    return run


@pytest.fixture
def apply(target):
    """`function(x, y, scalar)` over random numbers from 0.5 to 4.5. Gives x, y and the result."""

    def run(function, dtype=torch.float32, scalar=0.1, out=None):
        x, y = (torch.rand(2, SIZE, generator=torch.Generator().manual_seed(0)) * 4 + 0.5).to(dtype)
        result = torch.empty(SIZE, dtype=out or dtype, device=target.device)
        _map[(1,)](x.to(target.device), y.to(target.device), result, scalar, function, SIZE)
        return x, y, result.cpu()

    return run


def every(dtype):
    """Each bit pattern of a type."""
    bits = {1: torch.int8, 2: torch.int16}[dtype.itemsize]
    return torch.arange(256**dtype.itemsize).to(bits).view(dtype)


def around_every_bfloat16():
    """In float32: each bfloat16, the tie above it, and the numbers on both sides of each."""
    exact = every(torch.bfloat16).float().view(torch.int32)
    return torch.cat([exact + step for step in (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF)]).view(torch.float32)


def assert_same(got, wanted):
    torch.testing.assert_close(got.double(), wanted.double(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("wide", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("dtype", FP8)
def test_every_finite_fp8_widens_exactly(cast, dtype, wide):
    finite = every(dtype).float().isfinite()
    assert_same(cast(every(dtype), wide)[finite], every(dtype).float()[finite])


@pytest.mark.parametrize("wide", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("dtype", FP8)
def test_fp8_infinity_and_nan_survive_widening(cast, dtype, wide):
    """Not to bfloat16: on an H200, Triton 3.6 loses e5m2's that way."""
    assert_same(cast(every(dtype), wide), every(dtype))


@pytest.mark.parametrize("wide", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("dtype", FP8)
def test_fp8_rounds_to_nearest_even_and_saturates(cast, dtype, wide):
    x = around_every_bfloat16() if wide == torch.float32 else every(wide)
    x = torch.where(x.isinf(), 0, x)  # the vendors differ on infinity
    largest = torch.finfo(dtype).max
    assert_same(cast(x, dtype), x.float().clamp(-largest, largest).to(dtype))


@requires("bf16")
@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        (torch.bfloat16, torch.float32),
        (torch.bfloat16, torch.float16),
        (torch.float16, torch.bfloat16),
        (torch.int16, torch.bfloat16),
    ],
    ids=str,
)
def test_every_pattern_converts_to_and_from_bfloat16(cast, source, wanted):
    assert_same(cast(every(source), wanted), every(source).to(wanted))


@requires("bf16")
def test_float32_rounds_to_bfloat16_as_asked(cast):
    x = around_every_bfloat16()
    assert_same(cast(x, torch.bfloat16), x.bfloat16())
    x = torch.where(x.isnan(), 0, x)
    assert_same(cast(x, torch.bfloat16, "rtz"), (x.view(torch.int32) & -0x10000).view(torch.float32))


@triton.jit
def difference(x, y, _):
    return x - y


@triton.jit
def product(x, y, _):
    return x * -y


@triton.jit
def smaller_or_one(x, y, _):
    return tl.where(-x < -y, tl.abs(y - 8), tl.full(x.shape, 1.0, x.dtype))


@triton.jit
def comparison(x, y, _):
    return (x - 2 > y - 2).to(tl.float32)


@requires("bf16")
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (difference, torch.sub),
        (product, lambda x, y: x * -y),
        (smaller_or_one, lambda x, y: torch.where(x > y, (y - 8).abs(), 1)),
        (comparison, lambda x, y: x - 2 > y - 2),
    ],
    ids=["difference", "product", "where", "comparison"],
)
def test_bfloat16_arithmetic_is_exactly_rounded(apply, function, reference):
    x, y, got = apply(function, torch.bfloat16)
    assert_same(got, reference(x, y))


@triton.jit
def reductions(x, y, _):
    return tl.sum(x) + tl.max(-y) + tl.cumsum(y).to(tl.float32)


@requires("bf16")
def test_bfloat16_reductions(apply):
    x, y, got = apply(reductions, torch.bfloat16, out=torch.float32)
    torch.testing.assert_close(got, x.float().sum() - y.min() + y.float().cumsum(0), rtol=0.02, atol=0)


@triton.jit
def _scatter_add(out_ptr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.atomic_add(out_ptr + lanes % 4, tl.full((BLOCK,), 0.5, tl.bfloat16), lanes < 30)


@requires("bf16")
def test_bfloat16_atomics_add_every_lane(target):
    out = torch.ones(4, dtype=torch.bfloat16, device=target.device)
    _scatter_add[(2,)](out, 32)
    assert out.tolist() == [9, 9, 8, 8]


@triton.jit
def with_scalars(x, y, scalar):
    total = x * scalar.to(tl.float32)
    for step in range(3):
        total += step.to(tl.float32) * y
    return tl.where((scalar > 0) & (x > 0), total, 0)


@pytest.mark.parametrize("scalar", [0.25, True])
def test_arguments_and_loop_counters_are_tensors(apply, scalar):
    x, y, got = apply(with_scalars, scalar=scalar)
    torch.testing.assert_close(got, x * scalar + 3 * y)


@triton.jit
def with_pythons_own_words(x, y, scalar):
    inside = (x > 1) and (y > 1) and not (x > 2)
    assert scalar < 0, "a GPU looks only when debugging"
    low, high = 0.5, 2.0
    return tl.where(inside or y < low.to(tl.float32), min(x, y), max(x, y, high)) + exp(x).sum() * 0


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_and_or_not_min_and_max_work_lane_by_lane(apply):
    x, y, got = apply(with_pythons_own_words)
    chosen = (x > 1) & (y > 1) & (x <= 2) | (y < 0.5)
    assert chosen.any() and got.equal(torch.where(chosen, x.minimum(y), x.maximum(y).clamp(min=2)))


@triton.jit
def _add(x, y):
    return x + y


@triton.jit
def _sum_three_ways(x_ptr, out_ptr, ROWS: tl.constexpr):
    columns = tl.arange(0, 2)
    x = tl.load(x_ptr + 2 * tl.arange(0, ROWS.value)[:, None] + columns)
    tl.store(out_ptr + columns, tl.sum(x, 0))
    tl.store(out_ptr + 2 + columns, tl.reduce(x, 0, _add))
    tl.store(out_ptr + 4 + columns, tl.max(tl.cumsum(x, 0), 0))


@pytest.mark.parametrize("dtype", [torch.float16, pytest.param(torch.bfloat16, marks=requires("bf16"))], ids=str)
def test_long_sums_do_not_stall(target, dtype):
    out = torch.zeros(6, device=target.device)
    _sum_three_ways[(1,)](torch.ones(4096, 2, dtype=dtype, device=target.device), out, 4096)
    assert out.tolist() == pytest.approx([4096] * 6, rel=0.05)


def test_floats_saturate_as_they_become_integers(cast):
    x = torch.tensor([float("inf"), -1e20, float("nan"), -2.75])
    assert cast(x, torch.int32).tolist() == [2**31 - 1, -(2**31), 0, -2]


def test_a_kernel_sees_its_closure(apply):
    factor = tl.constexpr(3)

    @triton.jit
    def scaled(x):
        return x * factor

    @triton.jit
    def outer(x, y, scalar):
        return scaled(x) + y

    x, y, got = apply(outer)
    torch.testing.assert_close(got, 3 * x + y)


@triton.jit
def library_functions(x, y, scalar):
    rounded = libdevice.llrint(x).to(tl.float32) + libdevice.round(y) + libdevice.isnan(x).to(tl.float32)
    return tanh(x) + libdevice.pow(x, y) + libdevice.log1p(y) * libdevice.rsqrt(scalar) + libdevice.erf(x) + rounded


def test_libdevice(apply):
    x, y, got = apply(library_functions, scalar=0.25)
    torch.testing.assert_close(got, x.tanh() + x**y + y.log1p() * 2 + x.erf() + x.round() + (y + 0.5).floor())


@triton.jit
def _copy(x_ptr, y_ptr, shift, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    tl.store(y_ptr + places, tl.load(x_ptr + places + shift))


@requires("cpu")
@pytest.mark.parametrize(
    ("x_size", "y_size", "shift", "said"),
    [
        (8, 7, 0, "_copy stores out of bounds: element 7 of y_ptr, whose storage has 7"),
        (8, 8, -1, "_copy loads out of bounds: element -1 of x_ptr"),
        (8, 8, 1 << 40, "_copy loads out of bounds"),
    ],
)
def test_a_stray_access_fails_and_changes_nothing(x_size, y_size, shift, said):
    y = torch.zeros(y_size)
    with pytest.raises(IndexError, match=said):
        _copy[(1,)](torch.ones(x_size), y, shift, 8)
    assert not y.any()


@triton.jit
def _through_a_table(table_ptr, y_ptr):
    tl.store(y_ptr, tl.load(tl.load(table_ptr).to(tl.pointer_type(tl.float32))))


def test_a_kernel_may_reach_beyond_a_view_and_through_a_table_of_pointers(target):
    x, y = torch.arange(16.0, device=target.device), torch.zeros(8, device=target.device)
    _copy[(1,)](x[:2], y, 8, 8)
    _through_a_table[(1,)](torch.tensor([x[3:].data_ptr()], device=target.device), y)
    assert y.tolist() == [3, 9, 10, 11, 12, 13, 14, 15]


@triton.jit
def _scaled_square(a_ptr, scale_ptr, c_ptr):
    rows = tl.arange(0, 32)[:, None]
    places = rows * 32 + tl.arange(0, 32)[None, :]
    a, scale = tl.load(a_ptr + places), tl.load(scale_ptr + rows)
    tl.store(c_ptr + places, tl.dot_scaled(a, scale, "e4m3", a, scale, "e4m3"))


@requires("cpu")
def test_a_scaled_dot_is_right_or_else_unsupported():
    a, c = torch.linspace(-2, 2, 1024).view(32, 32).to(torch.float8_e4m3fn), torch.zeros(32, 32)
    _scaled_square[(1,)](a, torch.full((32,), 128, dtype=torch.uint8), c)
    torch.testing.assert_close(c, 4 * a.float() @ a.float())
