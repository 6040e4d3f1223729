"""Emulated GPUs, with the real compiler: each fault shows on just the targets that have it."""

import pytest

from harness import CPU, SUITE


def platforms(target):
    return f'{CPU}[platforms.gpu]\ntarget = "{target}"\nemulate = "cpu"\n'


KERNELS = """
    import torch, triton, triton.language as tl

    @triton.jit
    def fill(x_ptr, BLOCK: tl.constexpr = 4):
        tl.store(x_ptr + tl.arange(0, BLOCK), 1)

    @triton.jit
    def product(a_ptr, b_ptr, c_ptr, steps, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
        rows, columns, inner = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
        total = tl.zeros((M, N), tl.float32)
        for step in range(steps):
            a = tl.load(a_ptr + step * M * K + rows * K + inner[None, :])
            total = tl.dot(a, tl.load(b_ptr + step * K * N + inner[:, None] * N + columns), total)
        tl.store(c_ptr + rows * N + columns, total)

    def multiply(kernel=product, dtype=torch.bfloat16, **settings):
        a, b = torch.ones(2, 1 << 18, device="cuda").to(dtype)
        c = torch.zeros(1 << 18, device="cuda")
        kernel[(1,)](a, b, c, 2, **settings)
        return c[0].item()

    def ones(size=4):
        return torch.ones(size, device="cuda")
"""
FAULTS = """
    def test_96_kib_of_shared_memory(target):
        # AMD's pipeline keeps one buffer fewer.
        assert multiply(M=128, N=256, K=128, num_warps=8, num_stages=1 + (target.vendor == "amd")) == 256

    def test_an_amd_option(): fill[(1,)](ones(), waves_per_eu=2)
    def test_32_warps(): fill[(1,)](ones(), num_warps=32)
    def test_a_tall_grid(): fill[(1, 70_000)](ones())
    def test_three_lanes(): fill[(1,)](ones(), 3)
    def test_a_stray_store(): fill[(1,)](ones(3))

    def test_an_error_of_the_device_may_be_expected():
        with pytest.raises(triton.runtime.OutOfResources):
            fill[(1,)](ones(), num_warps=64)

    def test_autotuning(target):
        small = triton.Config(dict(M=32, N=32, K=32))
        too_wide, never_compiled = triton.Config(small.kwargs, num_warps=64), triton.Config(dict(M=3, N=3, K=3))
        tuned = triton.autotune([too_wide, small, never_compiled], key=[], cache_results=True)(product)
        assert multiply(tuned) == 64 and tuned.best_config == small

    def test_ocp_fp8(): assert multiply(dtype=torch.float8_e4m3fn, M=64, N=64, K=64) == 128

    @triton.jit
    def crowded(x_ptr):
        places = x_ptr + tl.arange(0, 1 << 16)
        x = tl.load(places)
        tl.store(places, x / tl.sum(x))

    def test_spilling(): crowded[(1,)](ones(1 << 16), num_warps=2 if torch.version.hip else 4)

    @triton.jit
    def scaled(x_ptr, y_ptr):
        rows = tl.arange(0, 128)[:, None]
        a, scale = tl.load(x_ptr + rows * 64 + tl.arange(0, 64)), tl.load(x_ptr + rows * 4 + tl.arange(0, 4))
        tl.store(y_ptr + rows * 128 + tl.arange(0, 128), tl.dot_scaled(a, scale, "e2m1", a.T, scale, "e2m1"))

    def test_mxfp4(): scaled.warmup(ones(8192).byte(), ones(16384), grid=(1,))._init_handles()
"""
EVERYWHERE = {"test_three_lanes", "test_a_stray_store"}


@pytest.mark.parametrize(
    ("target", "failing", "widened"),
    [
        ("gfx942", {"test_96_kib_of_shared_memory", "test_32_warps", "test_mxfp4"}, {"product"}),
        ("gfx950", {"test_32_warps"}, set()),
        ("sm_90", {"test_an_amd_option", "test_a_tall_grid"}, {"scaled"}),
    ],
)
def test_each_fault_shows_on_just_the_targets_that_have_it(real_project, target, failing, widened):
    real_project.configure(platforms=platforms(target))
    real_project.write("conftest.py", "import os; os.environ['TRITON_INTERPRET'] = '1'")
    real_project.tests(KERNELS + FAULTS)
    shared_cache = real_project.scratch / "triton-cache"
    run = real_project.emulate("-n", "2", TRITON_CACHE_DIR=str(shared_cache))

    assert {name for name, outcome in run.outcomes.items() if outcome != "passed"} == failing | EVERYWHERE
    reasons = {
        "test_96_kib_of_shared_memory": "product(M=128, N=256, K=128, num_warps=8, num_stages=2) needs 98304 bytes of"
        " shared memory, and gfx942 has 65536",
        "test_32_warps": f"needs 2048 threads, and {target} has 1024",
        "test_an_amd_option": "fill(waves_per_eu=2) does not compile for sm_90",
        "test_mxfp4": "PassManager::run failed: LLVM ERROR: Unsupported DotScaleOp",  # mended in Triton 3.9
        "test_a_tall_grid": "needs a grid of (1, 70000, 1), and sm_90 has 65535",
        "test_three_lanes": f"fill(BLOCK=3) does not compile for {target}: ValueError: arange's range must be a power",
        "test_a_stray_store": "fill stores out of bounds: element 3 of x_ptr",
    }
    for name in failing | EVERYWHERE:
        assert run.test(name)["outcome"] == "failed" and reasons[name] in run.test(name)["reason"]

    warned = {(each["kind"], each["subject"]) for each in run.result["findings"]}
    assert warned == {("spills", "crowded"), *(("slow_fallback", name) for name in widened)}
    figures = {(each["op"], each["metric"]): each["value"] for each in run.benchmarks}
    assert {metric for _, metric in figures} == {"shared_memory", "registers", "spills"}
    assert figures["crowded", "spills"] > figures["fill", "spills"] == 0 and figures["product", "shared_memory"] > 0
    identities = [(each["op"], each["variant"], str(each["params"]), each["metric"]) for each in run.benchmarks]
    assert len(set(identities)) == len(identities)
    assert not shared_cache.exists() and not list(real_project.scratch.rglob("*.autotune.json"))


def test_tensor_memory_and_every_configuration_on_request(real_project):
    smaller = "[targets.sm_100]\nlimits = { tensor-memory = 32768 }"
    real_project.configure(SUITE + 'emulation-autotune = "all"', platforms("sm_100") + smaller)
    real_project.tests(
        KERNELS
        + """
    def test_tensor_memory(): multiply(M=128, N=128, K=32)

    def test_the_second_configuration_strays():
        triton.autotune([triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 8})], key=[])(fill)[(1,)](ones())
    """
    )
    run = real_project.emulate("-n", "0")
    assert "65536 bytes of tensor memory, and sm_100 has 32768" in run.test("test_tensor_memory")["reason"]
    assert "out of bounds" in run.test("test_the_second_configuration_strays")["reason"]


SHORTFALLS = """
    import unittest

    @triton.jit
    def assembly(x_ptr):
        tl.store(x_ptr, tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [tl.load(x_ptr)], tl.float32, True, 1))

    @triton.jit
    def waits_for_another_launch(flag_ptr):
        while tl.load(flag_ptr, volatile=True) == 0:
            pass

    @pytest.fixture(scope="module")
    def shared():
        assembly[(1,)](x := ones())
        return x

    def test_compiled_assembly():
        assembly[(1,)](x := ones())
        assert x[0] == 7
        note("went on from garbage")

    def test_compiled_though_everything_is_caught():
        try:
            assembly[(1,)](x := ones())
            x.tolist()
        except BaseException: pass

    @pytest.mark.xfail
    def test_compiled_and_no_known_gap(): assembly[(1,)](ones()); assert False

    class TestUnittest(unittest.TestCase):
        def test_compiled_in_unittest(self): assembly[(1,)](ones())

        @unittest.expectedFailure
        def test_passed_despite_an_expected_failure(self): pass

    @pytest.mark.parametrize("user", [1, 2])
    def test_compiled_in_a_wider_fixture(shared, user): pass

    def test_compiled_a_huge_grid(): fill[(1 << 30,)](ones())
    def test_compiled_a_spin(): waits_for_another_launch[(2,)](ones(1).int() * 0)
    def test_compiled_a_benchmark(bench): bench(lambda: fill[(1,)](ones(2048), 2048))

    def test_failed_in_a_later_kernel():
        assembly[(1,)](ones())
        fill[(1,)](ones(), num_warps=64)

    def test_failed_before_any_shortfall(): assert ones().sum() == 5
    def test_failed_whatever_its_cleaning_up_needs():
        try: assert False
        finally: torch.cuda.memory_allocated()
    def test_failed_for_a_module_of_its_own(): import misspelt
    def test_failed_in_a_fallback():
        try: import aiter
        except ImportError: assert False

    def test_unsupported_upstream(): import aiter.ops
    def test_unsupported_upstream_that_skips(): pytest.importorskip("aiter")
    def test_unsupported_package_of_the_device(): import flash_attn
    try: from flash_attn import attention
    except ImportError: attention = None
    def test_unsupported_function_that_is_none(): attention()
    def test_unsupported_assertion_that_it_is_there(): assert attention is not None
    def test_unsupported_extension(): from torch import _C_cuda
    def test_unsupported_library(): ctypes.CDLL("libcublasLt.so.99")
    def test_unsupported_graph():
        with torch.cuda.graph(torch.cuda.CUDAGraph()): pass
    def test_unsupported_memory(): assert torch.cuda.max_memory_allocated() < 1 << 40
    def test_unsupported_tensor(): torch.zeros(1 << 20, 1 << 20, device="cuda")
    def test_unsupported_reference(): (x := ones(1).expand(1 << 16, 1 << 16)) @ x
    def test_unsupported_operation(): ones().to(torch.float8_e5m2).sort()
    def test_unsupported_do_bench(): triton.testing.do_bench(ones)
    def test_unsupported_elapsed_time(): assert torch.cuda.Event().elapsed_time(torch.cuda.Event()) < 1000
    def test_unsupported_though_everything_is_caught():
        try: torch.cuda.memory_allocated()
        except BaseException: pass

    def test_skipped_for_a_package_of_its_own(): pytest.importorskip("optional")

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_passed_behind_a_gate(): fill[(1,)](torch.zeros(4))

    @pytest.mark.known_gap("nvidia", reason="a bug in the driver")
    def test_passed_despite_a_gap_on_the_device(): pass

    @pytest.mark.xfail(strict=True)
    def test_passed_despite_a_strict_xfail(): pass

    def test_passed_beside_dynamo(): import torch._dynamo

    if __name__ == "__main__":
        assembly[(1,)](x := ones())
        sys.exit(0 if x[0] == 7 else 1)
"""


def test_what_emulation_cannot_do_never_passes_fails_or_hangs(real_project):
    suites = f'{SUITE}emulation-budget = 1\n[suites.scripts]\nscripts = ["tests/test_it.py", "*.py"]\n[upstreams.aiter]'
    real_project.configure(suites, platforms("sm_90") + 'install = { packages = "flash-attn" }')
    real_project.tests(KERNELS + SHORTFALLS)
    real_project.tests(
        """
        import torch
        def test_short(): torch.cuda.memory_allocated()
        def test_wrong(): assert False
        if __name__ == "__main__": pytest.main([__file__])
        """,
        "main.py",
    )
    real_project.tests(
        """
        def test_short(): __import__("torch").cuda.memory_allocated()
        def test_right(): pass
        if __name__ == "__main__":
            for name in ("short", "right"): pytest.main([__file__, "-k", name])
        """,
        "twice.py",
    )
    real_project.write("tests/test_upstream.py", "import aiter")
    real_project.write("tests/native/conftest.py", "import torch; torch.cuda.cudart()")
    real_project.write("tests/native/test_native.py", "def test_native(): pass")
    run = real_project.emulate("-n", "0")

    outcomes = run.outcomes
    whole_files = {name: outcomes.pop(name) for name in list(outcomes) if name.endswith(".py")}
    assert outcomes == {name: name.split("_")[1] for name in outcomes} and len(outcomes) == 35
    assert whole_files == {
        "tests/test_it.py": "compiled",
        "main.py": "failed",
        "twice.py": "unsupported",
        "tests/test_upstream.py": "unsupported",
        "tests/native/conftest.py": "unsupported",
    }
    assert "inline assembly" in run.test("test_compiled_assembly")["reason"] and real_project.notes == []
    assert run.test("test_compiled_a_huge_grid")["reason"] == "fill takes the test over its emulation budget of 1 s"
    assert run.kinds == ["host_tensor", "missing_package", "no_kernels"]
    assert "x_ptr is a CPU tensor" in run.finding("host_tensor")["message"]
    assert any(each["params"].get("BLOCK") == 2048 for each in run.benchmarks)
    assert {each["method"] for each in run.benchmarks} == {"compiler"}


def test_a_warm_start_emulates_too_and_a_slow_launch_ends_before_its_timeout(real_project):
    suite = f'{SUITE}preload = ["torch", "triton"]\ntimeout = 8\nemulation-budget = 1e9'
    real_project.configure(suite, platforms("gfx950"))
    real_project.tests(
        KERNELS + "\n    def test_slow(): fill[(1 << 30,)](ones())\n    def test_quick(): fill[(1,)](ones())"
    )
    run = real_project.emulate("-n", "2")
    assert run.outcomes == {"test_slow": "compiled", "test_quick": "passed"} and run.status == 0 and run.kinds == []


def test_a_triton_that_fails_the_self_check_runs_no_test(real_project):
    """As a later release might: it no longer loads a kernel by the method that we replace."""
    real_project.configure(platforms=platforms("gfx950"))
    real_project.write(
        "changed/sitecustomize.py",
        """
        from _kernelmatrix.worker.processes.import_hooks import when_imported
        when_imported("triton.compiler.compiler", lambda m: setattr(m.CompiledKernel, "run", lambda *_: None))
        """,
    )
    real_project.tests("def test_it(): note('ran')")
    run = real_project.emulate(PYTHONPATH="changed")
    assert run.status == 3 and real_project.notes == []
    assert "triton cannot compute on an emulated gfx950" in run.finding("no_device")["message"]


def test_cpu_pretends_to_no_gpu(real_project):
    real_project.configure(platforms=platforms("gfx950"))
    real_project.tests(
        "def test_it():\n    import torch\n    assert not torch.cuda.is_available() and not torch.version.hip"
    )
    assert real_project.run("-n", "0").outcomes == {"test_it": "passed"}
