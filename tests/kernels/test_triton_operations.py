"""Triton's control flow and rarer operations, against torch. These hold on a GPU, and so must hold in emulation."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

pytestmark = pytest.mark.requires("torch", "triton", "gpu")
requires = pytest.mark.requires


@pytest.fixture
def randn(target):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(*shape, generator=generator).to(target.device)


@triton.jit
def _square(size: tl.constexpr):
    return tl.arange(0, size)[:, None] * size + tl.arange(0, size)[None, :]


@triton.jit(noinline=True)
def _divide(a, b):
    if b == 0:
        return a * 0, a
    return a // b, a % b


@triton.jit
def _gcd(pairs_ptr, out_ptr, count):
    pair = tl.program_id(0)
    if pair >= count:
        return
    a, b = tl.load(pairs_ptr + 2 * pair), tl.load(pairs_ptr + 2 * pair + 1)
    while b != 0:
        _, remainder = _divide(a, b)
        a, b = b, remainder
    tl.store(out_ptr + pair, a)


def test_while_a_call_and_early_returns(target):
    pairs = torch.tensor([[12, 18], [7, 0], [35, 49], [1, 1]], dtype=torch.int32, device=target.device)
    out = torch.zeros(4, dtype=torch.int32, device=target.device)
    _gcd[(4,)](pairs, out, 3)
    assert out.tolist() == [6, 7, 7, 0]


@triton.jit
def _swap_and_transpose(x_ptr, y_ptr, turns):
    x, y = tl.load(x_ptr + _square(16)), tl.load(y_ptr + _square(16))
    scale = 1.0
    for turn in range(turns, 0, -1):
        x, y, scale = y * scale, x.T + y, scale * -0.5
        y = y.T
        if turn % 2 == 0:
            x += 1
    tl.store(x_ptr + _square(16), x)
    tl.store(y_ptr + _square(16), y)


@pytest.mark.parametrize("turns", [0, 5])
def test_a_loop_updates_its_values_all_at_once(randn, turns):
    x, y = randn(16, 16), randn(16, 16)
    wanted_x, wanted_y, scale = x.clone(), y.clone(), 1.0
    for turn in range(turns, 0, -1):
        wanted_x, wanted_y, scale = wanted_y * scale + (turn % 2 == 0), wanted_x + wanted_y.T, scale * -0.5
    _swap_and_transpose[(1,)](x, y, turns)
    torch.testing.assert_close((x, y), (wanted_x, wanted_y))


@triton.jit
def _walk(a_ptr, b_ptr, out_ptr, rows, stride):
    lanes = tl.arange(0, 8)
    pointers, places = tl.where(lanes % 2 == 0, a_ptr, b_ptr) + lanes, lanes + (rows - 1) * 8
    for _ in range(rows):
        tl.store(out_ptr + places, tl.load(pointers))
        pointers += stride
        places += -8


@requires("nvidia")  # the AMD compiler of Triton 3.6 fails on it
def test_pointers_are_selected_and_moved(randn):
    a, b, out = randn(3, 11), randn(3, 11), randn(3, 8)
    _walk[(1,)](a, b, out, 3, 11)
    assert out.equal(torch.where(torch.arange(8, device=a.device) % 2 == 0, a[:, :8], b[:, :8]).flip(0))


@triton.jit
def _compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


@triton.jit
def _recurrence(scale_ptr, shift_ptr, out_ptr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    operands = tl.load(scale_ptr + _square(16)), tl.load(shift_ptr + _square(16))
    _, states = tl.associative_scan(operands, AXIS, _compose, reverse=REVERSE)
    tl.store(out_ptr + _square(16), states)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_keeps_the_order_of_its_operands(randn, axis, reverse):
    scale, shift, out = randn(16, 16).tanh(), randn(16, 16), randn(16, 16)
    _recurrence[(1,)](scale, shift, out, axis, reverse)
    state = 0
    for step in sorted(range(16), reverse=reverse):
        state = state * scale.select(axis, step) + shift.select(axis, step)
        torch.testing.assert_close(out.select(axis, step), state)


@triton.jit
def _shuffle(x_ptr, out_ptr, counts_ptr):
    lanes = tl.arange(0, 16)
    x = tl.load(x_ptr + _square(16))
    largest, where = tl.max(x, 1, return_indices=True)
    even, odd = tl.split(tl.reshape(x, (16, 8, 2)))
    tl.store(out_ptr + _square(16), tl.reshape(tl.join(odd, even), (16, 16)))
    tl.store(out_ptr + 256 + _square(16), tl.reshape(tl.permute(tl.reshape(x, (2, 8, 16)), (2, 0, 1)), (16, 16)))
    tl.store(out_ptr + 512 + lanes, tl.gather(largest, where, 0))
    tl.store(out_ptr + 528 + lanes, tl.sort(largest))
    tl.store(counts_ptr + lanes, tl.histogram(where, 16, mask=lanes < 10))


def test_operations_that_move_elements(randn):
    x, out, counts = randn(16, 16), randn(34, 16), randn(16).int()
    _shuffle[(1,)](x, out, counts)
    largest, where = x.max(1)
    swapped = x.view(16, 8, 2).flip(2).view(16, 16)
    assert out.equal(torch.vstack([swapped, x.T, largest[where], largest.sort().values]))
    assert counts.tolist() == where[:10].bincount(minlength=16).tolist()


@triton.jit
def _atomics(x_ptr, floats_ptr, integers_ptr):
    lanes = tl.program_id(0) * 32 + tl.arange(0, 32)
    x = tl.load(x_ptr + lanes)
    tl.atomic_max(floats_ptr + lanes * 0, x)
    tl.atomic_min(floats_ptr + 1 + lanes * 0, x, mask=lanes < 50)
    tl.atomic_or(integers_ptr + lanes * 0, 1 << (lanes % 5))
    ticket = tl.atomic_add(integers_ptr + 1, 1)
    tl.atomic_xchg(integers_ptr + 2 + ticket, ticket + 10)


def test_atomics(randn):
    x, floats, integers = randn(96), randn(2) * 0, randn(5).int() * 0
    _atomics[(3,)](x, floats, integers)
    assert floats.tolist() == [x.max().item(), x[:50].min().item()] and integers.tolist() == [31, 3, 10, 11, 12]


@triton.jit
def _barrier(values_ptr, out_ptr, arrived_ptr):
    program, programs = tl.program_id(0), tl.num_programs(0)
    tl.store(values_ptr + program, program * program)
    tl.atomic_add(arrived_ptr, 1)
    while tl.atomic_add(arrived_ptr, 0) < programs:
        pass
    tl.store(out_ptr + program, tl.load(values_ptr + (program + 1) % programs, volatile=True))


def test_programs_wait_for_one_another(randn):
    values, out, arrived = randn(3, 20).int() * 0
    _barrier[(20,)](values, out, arrived)
    assert out.tolist() == [number * number for number in [*range(1, 20), 0]]


@triton.jit
def _through_descriptors(given, out_ptr, rows, columns):
    made = tl.make_tensor_descriptor(out_ptr, [rows, columns], [columns, 1], [16, 16])
    row, column = tl.program_id(0) * 16, tl.program_id(1) * 16
    made.store([row, column], given.load([row + 4, column]) + 1)


def test_tensor_descriptors_pad_and_clip(randn):
    triton.set_allocator(lambda size, *_: randn(size).byte())
    x, out = randn(20, 24), randn(20, 24)
    _through_descriptors[(2, 2)](TensorDescriptor.from_tensor(x, [16, 16]), out, 20, 24)
    assert out.equal(torch.vstack([x[4:], x[:4] * 0]) + 1)


@triton.jit
def _product(a_ptr, b_ptr, c_ptr, M: tl.constexpr, N: tl.constexpr, PRECISION: tl.constexpr):
    batch, inner = tl.arange(0, 2)[:, None, None], tl.arange(0, 32)
    rows, columns = tl.arange(0, M)[None, :, None], tl.arange(0, N)[None, None, :]
    a = tl.load(a_ptr + (batch * M + rows) * 32 + inner[None, None, :])
    b = tl.load(b_ptr + (batch * 32 + inner[None, :, None]) * N + columns)
    tl.store(c_ptr + (batch * M + rows) * N + columns, tl.dot(a, b, input_precision=PRECISION))


@pytest.mark.parametrize(("dtype", "rows", "columns"), [(torch.float32, 32, 64), (torch.int8, 16, 16)], ids=str)
def test_a_batch_of_products(randn, dtype, rows, columns):
    a, b = ((randn(2, *shape) * 20).round().to(dtype) for shape in ((rows, 32), (32, columns)))
    c = randn(2, rows, columns)
    _product[(1,)](a, b, c, rows, columns, "ieee")
    assert c.equal((a.double() @ b.double()).float())


@requires("nvidia")
@pytest.mark.parametrize(("precision", "kept"), [("tf32", 2**-10), ("ieee", 2**-10 + 2**-12)])
def test_tf32_keeps_ten_bits(randn, precision, kept):
    a, b, c = randn(2, 16, 32) * 0 + (1 + 2**-10 + 2**-12), randn(2, 32, 16) * 0 + 1, randn(2, 16, 16)
    _product[(1,)](a, b, c, 16, 16, precision)
    assert c.unique().tolist() == [32 * (1 + kept)]


@triton.jit
def _scaled_product(a_ptr, b_ptr, scales_ptr, c_ptr):
    rows = tl.arange(0, 64)[:, None]
    a, b = tl.load(a_ptr + _square(64)), tl.load(b_ptr + rows * 32 + tl.arange(0, 32)[None, :])
    scales = scales_ptr + rows * 2 + tl.arange(0, 2)[None, :]
    tl.store(c_ptr + _square(64), tl.dot_scaled(a, tl.load(scales), "e4m3", b.T, tl.load(scales + 128), "e2m1"))


@requires("fp8_ocp", "sm_90", "sm_100", "gfx950")
def test_a_scaled_product_of_fp8_and_fp4(randn):
    a, codes = randn(64, 64).to(torch.float8_e4m3fn), (randn(64, 64) * 100).long() % 16
    exponents, c = (randn(2, 64, 2) * 100).long() % 3 - 1, randn(64, 64)
    _scaled_product[(1,)](a, (codes[:, ::2] + 16 * codes[:, 1::2]).byte(), (exponents + 127).byte(), c)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=c.device)
    b, scales = torch.cat([sizes, -sizes])[codes], (2.0**exponents).repeat_interleave(32, 2)
    torch.testing.assert_close(c, (a.float() * scales[0]) @ (b * scales[1]).T, atol=1e-3, rtol=1e-3)


@triton.jit
def _apply(x_ptr, y_ptr, FUNCTION: tl.constexpr):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y_ptr + places, FUNCTION(tl.load(x_ptr + places)))


@triton.jit
def _exp(x):
    return tl.exp(x)


@triton.jit
def _exp2(x):
    return tl.exp2(x)


@triton.jit
def _log(x):
    return tl.log(x)


@triton.jit
def _tanh(x):
    return libdevice.tanh(x)


@pytest.mark.parametrize(
    ("function", "reference"),
    [(_exp, torch.exp), (_exp2, torch.exp2), (_log, torch.log), (_tanh, torch.tanh)],
    ids=["exp", "exp2", "log", "tanh"],
)
def test_common_functions_over_all_of_float32(target, function, reference):
    x = (torch.arange(1 << 20) << 12).int().view(torch.float32).to(target.device)
    y = torch.empty_like(x)
    _apply[(1024,)](x, y, function)
    bound = 5e-7 if target.emulated else 1e-5  # a GPU's exponential is approximate
    torch.testing.assert_close(y, reference(x.double()).float(), rtol=bound, atol=2e-38, equal_nan=True)


def test_tanh_is_right_to_its_last_bit_near_one(target):
    x = torch.linspace(-12, -2, 1 << 16).to(target.device)
    y = torch.empty_like(x)
    _apply[(64,)](x, y, _tanh)
    last_bit = 2**-24
    assert (y.double() - x.double().tanh()).abs().max() < (0.6 if target.emulated else 2) * last_bit


@triton.jit
def _special_functions(x_ptr, y_ptr):
    lanes = tl.arange(0, 64)
    x = tl.load(x_ptr + lanes)
    tl.store(y_ptr + lanes, libdevice.erfinv(x))
    tl.store(y_ptr + 64 + lanes, libdevice.erfcx(8 * x * x * x + 32 * tl.maximum(x, 0)))
    tl.store(y_ptr + 128 + lanes, libdevice.cyl_bessel_i0(32 * x))
    tl.store(y_ptr + 192 + lanes, libdevice.cyl_bessel_i1(32 * x))


def test_special_functions(target):
    x = torch.linspace(-1, 1, 64, dtype=torch.float64)
    y = torch.empty(4, 64, dtype=torch.float64, device=target.device)
    _special_functions[(1,)](x.to(target.device), y)
    special = torch.special
    expected = [x.erfinv(), special.erfcx(8 * x**3 + 32 * x.relu()), special.i0(32 * x), special.i1(32 * x)]
    torch.testing.assert_close(y.cpu(), torch.stack(expected), rtol=1e-12, atol=0)


@triton.jit
def _directed_thirds(x_ptr, y_ptr):
    lanes = tl.arange(0, 4)
    x, three = tl.load(x_ptr + lanes), tl.full((4,), 3, tl.float32)
    tl.store(y_ptr + lanes, libdevice.div_rd(x, three))
    tl.store(y_ptr + 4 + lanes, libdevice.div_ru(x, three))
    tl.store(y_ptr + 8 + lanes, libdevice.div_rz(x, three))


@requires("nvidia")
def test_directed_division(target):
    y = torch.empty(3, 4, device=target.device)
    _directed_thirds[(1,)](torch.tensor([1.0, -1.0, 6.0, 0.0], device=target.device), y)
    low, high = float.fromhex("0x1.555554p-2"), float.fromhex("0x1.555556p-2")
    assert y.tolist() == [[low, -high, 2, 0], [high, -low, 2, 0], [low, -low, 2, 0]]


@triton.jit
def _approximate_tanh(x):
    return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


@triton.jit
def _leaky(x):
    code: tl.constexpr = "{ .reg .pred p; setp.lt.f32 p, $1, 0.; @!p mov.b32 $0, $1; @p mul.f32 $0, $1, 0f3E800000; }"
    return tl.inline_asm_elementwise(code, "=r,r", [x], tl.float32, True, 1)


@requires("nvidia")
def test_inline_assembly(randn):
    x, y, z = randn(3, 1024)
    _apply[(1,)](x, y, _approximate_tanh)
    _apply[(1,)](x, z, _leaky)
    torch.testing.assert_close((y, z), (x.tanh(), torch.where(x < 0, x / 4, x)), rtol=1e-3, atol=1e-3)


@triton.jit
def _random(out_ptr, scalars, FLAG: tl.constexpr):
    seed, scale, shift = scalars[0], scalars[1][0], scalars[1][1]
    places = tl.arange(0, 4096)
    tl.store(out_ptr + places, tl.rand(seed, places) * scale + shift + FLAG)


def test_tuples_of_arguments_and_random_numbers(randn):
    out = randn(4096)
    _random[(1,)](out, (1 << 40, (2.0, 1)), 10)
    assert 11 <= out.min() < 11.01 and 12.99 < out.max() <= 13 and abs(out.mean() - 12) < 0.05


@triton.jit
def _barrier_that_counts_its_turns(arrivals_ptr, turns_ptr):
    tl.atomic_add(arrivals_ptr, 1)
    while tl.atomic_add(arrivals_ptr, 0) < tl.num_programs(0):
        tl.atomic_add(turns_ptr, 1)


def test_a_wait_that_writes_lets_the_others_run(target):
    arrivals, turns = torch.zeros(2, 1, dtype=torch.int32, device=target.device)
    _barrier_that_counts_its_turns[(3,)](arrivals, turns)
    assert arrivals.item() == 3


@triton.jit
def _offsets_that_wrap_twice(x_ptr, y_ptr):
    lanes = tl.arange(0, 16)
    offsets = (lanes + 250).to(tl.uint8).to(tl.int32) - (lanes + 245).to(tl.uint8).to(tl.int32)
    tl.store(y_ptr + lanes, tl.load(x_ptr + 256 + offsets))


def test_narrow_offsets_wrap(target):
    x = torch.arange(512, device=target.device)
    _offsets_that_wrap_twice[(1,)](x, y := torch.empty_like(x[:16]))
    assert y.tolist() == [261] * 6 + [5] * 5 + [261] * 5
