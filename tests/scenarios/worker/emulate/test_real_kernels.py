"""This repository's kernels, really interpreted, in a copy of the repository."""

import shutil

import pytest

from harness import CPU, REPOSITORY, SUITE


@pytest.fixture
def copy(real_project):
    for name in ("src/refkernels", "tests/kernels", "tests/bench", "tests/unit", "constraints"):
        shutil.copytree(REPOSITORY / name, real_project.root / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(REPOSITORY / "pyproject.toml", real_project.root)
    return real_project


def plant(path, right, wrong):
    text = path.read_text()
    assert text.count(right) == 1
    path.write_text(text.replace(right, wrong))


def test_a_bug_in_a_triton_kernel_and_one_in_a_pallas_kernel_each_show(copy):
    # Padding that leaks into the sum, and a total that is never cleared: only some shapes notice either.
    plant(copy.root / "src/refkernels/triton/rowwise.py", 'other=-float("inf")', "other=0.0")
    plant(copy.root / "src/refkernels/pallas/gemm.py", "total_ref[...] += ", "total_ref[...] = ")
    run = copy.run(
        "--suite",
        "kernels",
        "-n",
        "0",
        "--",
        "-k",
        "float32 and (3x7 or 5x128 or 257 or 64x64) and (softmax or matmul)",
    )
    assert {test["id"].partition("::")[2] for test in run.result["tests"] if test["outcome"] == "failed"} == {
        "test_softmax[triton-3x7-float32]",
        "test_matmul[pallas-130x257x70-float32]",
    }
    assert run.status == copy.summary().status == 1
    assert run.result["proven"] == ["torch", "triton", "jax"] and run.result["interpreted"] == ["triton", "pallas"]


def test_an_interpreted_kernel_is_never_timed_even_if_unmarked(copy):
    copy.tests(
        """
        def test_triton(bench):
            import torch, refkernels.triton
            bench(lambda: refkernels.triton.softmax(torch.ones(2, 2)))
        def test_pallas(bench):
            import jax, refkernels.pallas
            x = jax.numpy.ones((2, 2))
            refkernels.pallas.softmax(x)
            bench(lambda: refkernels.pallas.softmax(x))
        """,
        "tests/bench/test_unmarked.py",
    )
    run = copy.run("--suite", "bench", "--", "tests/bench/test_unmarked.py")
    assert run.counts == {"unsupported": 2} and run.benchmarks == []


def test_nor_is_one_timed_by_a_script_or_by_pytest_benchmark(real_project):
    scripts = "[suites.scripts]\nscripts = 'tests/test_it.py'\nmetrics = { pattern = '(?P<value>1) (?P<unit>ms)' }"
    real_project.configure(SUITE + scripts)
    real_project.tests("""
        import types, torch, triton, triton.language as tl
        @triton.jit
        def kernel(x_ptr): tl.store(x_ptr, 1)
        @pytest.fixture
        def benchmark():
            "As that plugin, which this environment lacks, leaves its fixture."
            return types.SimpleNamespace(stats=types.SimpleNamespace(stats=types.SimpleNamespace(data=[1])))
        def test_it(benchmark): kernel[(1,)](torch.ones(1))
        if __name__ == "__main__": test_it(print("1 ms"))
    """)
    run = real_project.run("-n", "0")
    assert run.counts == {"passed": 2} and run.benchmarks == [] and run.kinds == ["not_timed"] * 2


def test_references_in_torch_and_jax_are_held_to_their_own_size(real_project):
    real_project.tests("""
        import jax.numpy as jnp, torch
        small = torch.full((4,), 1e-6)
        def test_passed(bench): bench(lambda: small.bfloat16(), reference=small.double(), max_seconds=0.01)
        def test_passed_jax(bench): bench(lambda: {"y": jnp.ones(2)}, reference={"y": [1, 1]}, max_seconds=0.01)
        def test_failed_zeros(bench): bench(lambda: small * 0, reference=small)
        def test_failed_nan(bench): bench(lambda: jnp.ones(2) * jnp.nan, reference=jnp.ones(2))
        def test_failed_in_one_buffer(bench): bench(lambda: small.fill_(1), reference=lambda: small.fill_(2))
        def test_failed_complex(bench): bench(lambda: jnp.array([1 + 5j]), reference=jnp.array([1 - 9j]))
        def test_failed_shape(bench): bench(lambda: small, reference=small[:1])
    """)
    run = real_project.run("-n", "0")
    assert run.outcomes == {name: name.split("_")[1] for name in run.outcomes} and len(run.benchmarks) == 2
    assert all("its reference" in test["reason"] for test in run.result["tests"] if test["outcome"] == "failed")


ASSEMBLY = """
    import torch, triton, triton.language as tl
    @triton.jit
    def kernel(x_ptr):
        tl.store(x_ptr, tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [tl.load(x_ptr)], tl.float32, True, 1))
    def test_it():
        try: kernel[(1,)](torch.ones(1))
        except Exception: pass
    if __name__ == "__main__": test_it()
"""


def test_what_no_interpreter_can_run_is_unsupported_even_if_the_test_catches_errors(real_project):
    real_project.configure(SUITE + '[suites.scripts]\nscripts = "tests/test_it.py"')
    real_project.tests(ASSEMBLY)
    run = real_project.run("-n", "0")
    assert run.status == 4 and run.counts == {"unsupported": 2}
    assert {test["reason"] for test in run.result["tests"]} == {"Triton's interpreter cannot run inline assembly"}
    assert "the native engine does not know the inline assembly" in run.finding("slow_engine")["message"]


def test_an_interpreter_that_cannot_be_repaired_runs_no_test(real_project):
    real_project.configure(platforms=CPU + 'frameworks = "triton"')
    real_project.write("ml_dtypes.py", "raise ImportError('not installed')")
    real_project.tests("def test_it(): note('ran')")
    run = real_project.run()
    assert run.status == 3 and "cannot be repaired" in run.finding("no_device")["message"] and real_project.notes == []
