"""What tests written for a GPU take for granted. A real one and an emulated one are held to the same."""

import copy
import io
import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.requires("torch", "triton", "gpu")

CUDA = torch.device("cuda", 0)


def on_device(*tensors):
    return all(each.is_cuda and not each.is_cpu and each.device == CUDA and each.get_device() == 0 for each in tensors)


def on_host(*tensors):
    return all(each.is_cpu and not each.is_cuda and each.device.type == "cpu" for each in tensors)


def test_the_device_describes_itself(target):
    properties, amd = torch.cuda.get_device_properties(0), target.vendor == "amd"
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and torch.cuda.current_device() == 0
    assert torch.accelerator.is_available() and torch.accelerator.current_accelerator().type == "cuda"
    assert torch.cuda.get_device_capability() == (properties.major, properties.minor)
    assert (torch.version.hip is not None, torch.version.cuda is not None) == (amd, not amd)
    arch = properties.gcnArchName.partition(":")[0] if amd else f"sm_{properties.major}{properties.minor}"
    assert arch == target.arch and properties.warp_size == target.limits["wave"]
    assert torch.cuda.is_bf16_supported() and torch.cuda.get_device_name() == properties.name
    driver = triton.runtime.driver.active
    assert driver.get_current_target().backend == ("hip" if amd else "cuda")
    assert driver.get_active_torch_device() == CUDA
    assert driver.utils.get_device_properties(0)["max_shared_mem"] == target.limits["shared_memory"]
    assert driver.utils.get_device_properties(0)["multiprocessor_count"] == properties.multi_processor_count


@pytest.mark.parametrize("device", ["cuda", "cuda:0", CUDA, 0], ids=repr)
def test_each_way_onto_the_device(device):
    host = torch.ones(3)
    made = [torch.ones(3, device=device), torch.tensor([1.0, 1, 1], device=device), host.new_ones(3, device=device)]
    moved = [host.to(device), host.to(device=device), host.to(device, torch.float32), host.cuda(device)]
    alike = [torch.as_tensor(host, device=device), torch.ones_like(host, device=device), host.to(made[0])]
    assert on_device(*made, *moved, *alike, host.type_as(made[0])) and on_host(host)
    assert torch.stack([*made, *moved, *alike]).eq(1).all()


def test_results_stay_where_their_inputs_are():
    x = torch.arange(6.0, device="cuda")
    results = [x + 1, x[1:], x.view(2, 3).T, x.half(), x.new_zeros(1), torch.empty_like(x), *x.sort(), x.detach()]
    assert on_device(*results, x[torch.tensor([0])], x * torch.tensor(2.0), copy.deepcopy(x), torch.nn.Parameter(x))
    assert on_host(x.cpu(), x.to("cpu") + 1, torch.from_numpy(x.cpu().numpy()), torch.empty(6).copy_(x))
    assert torch.empty(1, device="meta").is_meta and x.to("meta").is_meta and on_device(x)


def test_a_move_is_a_copy_and_staying_is_not():
    host = torch.zeros(2)
    x = host.cuda()
    x += 1
    x.cpu().add_(1)
    assert host.tolist() == [0, 0] and x.tolist() == [1, 1]
    assert x.cuda() is x and x.to("cuda") is x and host.cpu() is host


def test_an_array_is_copied_to_the_device():
    array = np.zeros(2)
    torch.as_tensor(array, device="cuda").add_(1)
    assert not array.any()


def test_a_tensor_keeps_its_place_through_files_and_transforms():
    x, file = torch.ones(2, 2, device="cuda"), io.BytesIO()
    torch.save([x, x.cpu()], file)
    there, here = torch.load(io.BytesIO(file.getvalue()))
    assert on_device(there, torch.from_dlpack(x), torch.vmap(torch.sin)(x), torch.func.grad(torch.sum)(x))
    assert on_host(here, *torch.load(io.BytesIO(file.getvalue()), map_location="cpu"), torch.tensor([x[0, 0]]))


def test_pinned_memory():
    pinned = [torch.ones(2).pin_memory(), torch.ones(2, pin_memory=True), torch.ones(2, device="cpu", pin_memory=True)]
    assert all(each.is_pinned() for each in pinned) and on_host(*pinned) and not torch.ones(2).is_pinned()
    assert on_device(pinned[0].cuda(non_blocking=True))


def test_a_default_device():
    with torch.device("cuda"):
        x, layer, host = torch.ones(2), torch.nn.Linear(2, 2), torch.ones(2, device="cpu")
    assert on_device(x, layer.weight, layer(x)) and on_host(host, torch.ones(2))
    torch.set_default_device("cuda")
    try:
        assert on_device(torch.ones(2)) and torch.get_default_device() == CUDA
    finally:
        torch.set_default_device(None)


def test_a_module_moves_and_trains():
    layer = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)).to("cuda")
    optimiser, before = torch.optim.AdamW(layer.parameters()), layer[0].weight.clone()
    layer(torch.randn(3, 4).cuda()).pow(3).sum().backward()
    optimiser.step()
    assert on_device(*layer.parameters(), *layer.buffers(), layer[0].weight.grad) and not before.equal(layer[0].weight)
    assert on_host(*layer.cpu().parameters())


def test_pythons_own_types_are_dtypes():
    mask = torch.ones(2, dtype=bool, device="cuda")
    assert mask.is_cuda and torch.zeros_like(mask, dtype=float).dtype == torch.float64


def test_generators():
    def draw(generator=None):
        return torch.randn(4, device="cuda", generator=generator)

    own = torch.Generator(device="cuda").manual_seed(1)
    assert own.device.type == "cuda" and torch.Generator().device.type == "cpu"
    assert isinstance(own, torch.Generator) and isinstance(torch.default_generator, torch.Generator)
    assert draw(own).equal(draw(torch.Generator("cuda").manual_seed(1)))
    torch.cuda.manual_seed_all(2)
    state, first = torch.cuda.get_rng_state(), draw()
    torch.cuda.set_rng_state(state)
    with torch.random.fork_rng():
        assert draw().equal(first)
    assert draw().equal(first) and not draw().equal(first) and torch.cuda.initial_seed() == 2


def test_the_devices_generator_is_a_seed_and_an_offset_of_its_own():
    torch.manual_seed(3)
    on_the_host = torch.get_rng_state()
    generator = torch.cuda.default_generators[0]
    assert generator.get_state().view(torch.int64).tolist() == [3, 0]
    first = torch.rand(4, device="cuda")
    assert generator.get_offset() > 0 and torch.get_rng_state().equal(on_the_host)
    generator.set_offset(0)
    assert torch.rand(4, device="cuda").equal(first)


def test_streams_and_events():
    x, side = torch.ones(2, device="cuda"), torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    side.wait_stream(torch.cuda.current_stream())
    start.record()
    with torch.cuda.stream(side), torch.cuda.device(x.device), torch.cuda.nvtx.range("work"):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        y = x + 1
        x.record_stream(side)
    torch.cuda.current_stream().wait_event(side.record_event())
    end.record()
    torch.cuda.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream() and isinstance(side.cuda_stream, int)
    assert end.query() and start.elapsed_time(end) > 0 and y.tolist() == [2, 2]


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_follows_cudas_lists(half):
    x, layer = torch.randn(4, 4, device="cuda"), torch.nn.Linear(4, 4).cuda()
    with torch.autocast("cuda", half):
        y = layer(x)
        assert torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda") == half
        assert {each.dtype for each in (y, x @ x, torch.einsum("ij,jk", x, y), y.relu())} == {half}
        wide = (y.softmax(-1), y.sum(), functional.layer_norm(y, [4]), y**2, torch.addcmul(y, y, x), x.cpu() @ x.cpu())
        assert {each.dtype for each in wide} == {torch.float32}
    y.sum().backward()
    assert layer.weight.grad.dtype == layer(x).dtype == torch.float32


def test_half_precision_references_sum_in_float32():
    x, weight = torch.randn(1024, 8, device="cuda").bfloat16(), torch.ones(8, device="cuda").bfloat16()
    bias = torch.zeros_like(weight, requires_grad=True)
    functional.layer_norm(x, [8], weight, bias).sum().backward()
    assert bias.grad.tolist() == [1024] * 8


@triton.jit
def _double(x_ptr, y_ptr):
    places = tl.arange(0, 4)
    tl.store(y_ptr + places, 2 * tl.load(x_ptr + places))


def double(x):
    assert x.is_cuda
    y = torch.empty(4, dtype=x.dtype, device="cuda")
    _double[(1,)](x.contiguous(), y)
    return y


class Double(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(_, x):
        return double(x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(_, gradient):
        return double(gradient)


def test_a_custom_backward_is_on_the_device_too():
    host = torch.ones(4, requires_grad=True)
    x = host.cuda().half()
    with torch.autocast("cuda"):
        y = Double.apply(x)
    (gradient,) = torch.autograd.grad(y[1:].sum(), x, retain_graph=True)
    y.sum().backward()
    assert y.dtype == torch.float32 and on_device(gradient) and gradient.tolist() == [0, 2, 2, 2]
    assert on_host(host.grad) and host.grad.tolist() == [2] * 4


def test_gradients_cross_between_the_devices_and_through_checkpoints():
    host = torch.ones(4, requires_grad=True)
    Double.apply(host.cuda()).sum().backward()
    Double.apply(host.cuda()).cpu().sum().backward()
    checkpoint(lambda x: Double.apply(x * x), host.cuda(), use_reentrant=False).sum().backward()
    assert on_host(host.grad) and host.grad.tolist() == [8] * 4
    assert torch.autograd.gradcheck(Double.apply, host.detach().double().cuda().requires_grad_())


def test_a_custom_operator_has_its_cuda_kernel_called():
    @torch.library.custom_op("gpu_semantics::double", mutates_args=(), device_types="cuda")
    def operator(x: torch.Tensor) -> torch.Tensor:
        return double(x)

    operator.register_kernel("cpu")(lambda x: -x)
    y = torch.ops.gpu_semantics.double(torch.ones(4, device="cuda"))
    assert on_device(y) and y.tolist() == [2] * 4 and operator(torch.ones(1)).item() == -1


def test_another_thread_has_the_device_too():
    results = []
    thread = threading.Thread(target=lambda: results.append(double(torch.ones(4, device="cuda"))))
    thread.start()
    thread.join()
    assert results[0].tolist() == [2] * 4


def test_a_kernel_that_was_compiled_ahead_says_what_it_uses_and_can_be_launched():
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    kernel = _double.warmup(x, y, grid=(1,))
    assert not y.any()
    kernel[1, 1, 1](x, y)
    assert y.tolist() == [2] * 4 and kernel.n_regs > 0 and kernel.n_spills == kernel.metadata.shared == 0
