"""Emulated TPUs, with libtpu and without it."""

from pathlib import Path

import pytest

from harness import CPU, SUITE

KERNELS = """
    import jax, jax.numpy as jnp
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import tpu as pltpu

    def double(rows=8, steps=2, index=lambda step: (step % 2, 0), scratch_mib=0):
        def kernel(x_ref, y_ref, *scratch):
            for each in scratch:
                each[...] = jnp.ones_like(each)
                x_ref = each.at[pl.ds(pl.program_id(0) * rows, rows)]
            y_ref[...] = 2 * x_ref[...]

        x, block = jnp.ones((16, 128)), pl.BlockSpec((rows, 128), index)
        scratch = [pltpu.VMEM((scratch_mib << 11, 128), jnp.float32)] * bool(scratch_mib)
        call = pl.pallas_call(kernel, x, grid=(steps,), in_specs=[block], out_specs=block, scratch_shapes=scratch)
        assert (call(x) == 2).all()

    def test_a_bad_block_shape(): double(rows=3, steps=6, index=lambda step: (step, 0))
    def test_24_mib_of_vmem(): double(scratch_mib=24)
    def test_a_stray_block(): double(index=lambda step: (step + 1, 0))
    def test_a_huge_grid(): double(steps=1 << 20)

    def test_random_bits():
        def kernel(y_ref):
            pltpu.prng_seed(1)
            y_ref[...] = pltpu.prng_random_bits(y_ref.shape)
        pl.pallas_call(kernel, jnp.ones((8, 128), jnp.int32))()

    def test_a_missing_primitive_on_a_mesh_of_cores():
        def kernel(y_ref, scratch): scratch[...] = jnp.sort(scratch[...])
        mesh, scratch = pltpu.create_tensorcore_mesh("core"), [pltpu.VMEM((8, 128), jnp.float32)]
        pl.kernel(kernel, jnp.ones((8, 128)), mesh=mesh, scratch_types=scratch)()

    def test_a_long_loop():
        def kernel(y_ref):
            @pl.loop(0, 1 << 30)
            def _(step): y_ref[...] = jnp.zeros_like(y_ref)
        pl.pallas_call(kernel, jnp.ones((8, 128)))().block_until_ready()

    @pytest.mark.parametrize("when", ["early", "late"])
    def test_a_wait(when):
        def kernel(x_ref, y_ref, scratch, done):
            copy = pltpu.make_async_copy(x_ref, scratch.at[:8], done)
            copy.start()
            y_ref[...] = scratch[8::2]  # rows that the copy does not write
            if when == "early": copy.wait()
            y_ref[...] = scratch[:8]
            if when == "late": copy.wait()
        x, scratch = jnp.ones((8, 128)), [pltpu.VMEM((24, 128), jnp.float32), pltpu.SemaphoreType.DMA]
        in_hbm = [pl.BlockSpec(memory_space=pl.ANY)]
        pl.pallas_call(kernel, x, in_specs=in_hbm, scratch_shapes=scratch)(x).block_until_ready()

    @pytest.mark.parametrize("width", [200, 128])
    def test_a_copy_past_the_last_column(width):
        def kernel(x_ref, y_ref): pltpu.sync_copy(x_ref.at[:, pl.ds(pl.multiple_of(pl.program_id(0), 128), 256)], y_ref)
        in_hbm = [pl.BlockSpec(memory_space=pl.ANY)]
        y = pl.pallas_call(kernel, jnp.ones((8, 256)), grid=(1,), in_specs=in_hbm)(jnp.ones((8, width)))
        assert (y[:, :width] == 1).all()

    def test_a_reshaped_reference():
        def kernel(x_ref, y_ref): y_ref[...] = x_ref.reshape(16, 128)[...]
        pl.pallas_call(kernel, jnp.ones((16, 128)))(jnp.ones((2, 8, 128))).block_until_ready()

    def test_vmap_and_a_custom_derivative():
        def kernel(x_ref, y_ref): y_ref[...] = 2 * x_ref[...]
        params = pltpu.CompilerParams(dimension_semantics=["parallel"])
        call = pl.pallas_call(kernel, jnp.ones((8, 128)), grid=(1,), compiler_params=params)
        twice = jax.custom_vjp(lambda x: call(x))
        twice.defvjp(lambda x: (call(x), None), lambda _, gradient: (call(gradient),), optimize_remat=True)
        assert (jax.jit(jax.grad(lambda x: twice(x).sum()))(jnp.ones((8, 128))) == 2).all()
        assert (jax.vmap(call)(jnp.ones((2, 8, 128))) == 2).all()

    @pytest.mark.skipif(jax.default_backend() != "tpu" or jax.devices()[0].platform != "tpu", reason="needs a TPU")
    def test_behind_a_gate():
        note(f"{jax.devices('tpu')[0].device_kind}, generation {pltpu.get_tpu_info().generation}")
        double()
"""
WITHOUT_A_CHIP = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}


def platforms(target):
    return f'{CPU}[platforms.tpu]\ntarget = "{target}"\nemulate = "cpu"\n'


@pytest.mark.parametrize(
    ("target", "session", "vmem", "chip"),
    [
        ("v5e", "tpu_emulated", "failed", "TPU v5 lite, generation 5"),
        ("v6e", "tpu_emulated", "passed", "TPU v6 lite, generation 6"),
        ("v5e", "cpu", "passed", "TPU v5 lite, generation 5"),
        ("v6e", "newest_jax", "passed", "TPU v6 lite, generation 6"),
    ],
)
def test_each_fault_shows_on_just_the_chips_that_have_it(project, python_of, target, session, vmem, chip):
    project.python = python_of(session)
    libtpu = session == "tpu_emulated"
    if libtpu and not list(Path(project.python).parent.parent.glob("lib/*/site-packages/libtpu")):
        pytest.skip("libtpu has no wheel for this machine")
    project.configure(SUITE + "emulation-budget = 1", platforms(target))
    project.tests(KERNELS)
    run = project.emulate("-n", "0", platform="tpu")
    assert run.outcomes == {
        "test_a_bad_block_shape": "failed",
        "test_24_mib_of_vmem": vmem,
        "test_a_stray_block": "failed",
        "test_a_huge_grid": "compiled",
        "test_random_bits": "compiled",
        "test_a_missing_primitive_on_a_mesh_of_cores": "failed",
        "test_a_long_loop": "compiled",
        "test_a_wait[early]": "passed",
        "test_a_wait[late]": "passed",
        "test_a_copy_past_the_last_column[200]": "passed",
        "test_a_copy_past_the_last_column[128]": "failed",
        "test_a_reshaped_reference": "compiled",
        "test_vmap_and_a_custom_derivative": "passed",
        "test_behind_a_gate": "passed",
    }
    assert f"kernel does not compile for {target}" in run.test("test_a_bad_block_shape")["reason"]
    assert "Unimplemented primitive" in run.test("test_a_missing_primitive_on_a_mesh_of_cores")["reason"]
    assert run.test("test_a_stray_block")["reason"].startswith("JaxRuntimeError: IndexError: Out-of-bounds block")
    assert ("vmem" in run.test("test_24_mib_of_vmem")["reason"]) == (vmem == "failed")
    assert project.notes == [chip] and run.kinds == (["race"] if libtpu else ["not_compiled", "race"])
    assert ("KERNELS ONLY LOWERED" in run.output) != libtpu
    assert "writes [0:8, 0:128] of a buffer in vmem, which tests/test_it.py:" in run.finding("race")["message"]


def test_every_process_starts_with_the_settings_that_keep_libtpu_off_the_network(project):
    """Whatever the shell and the device's own configuration say. There is no libtpu here to load."""
    contrary = 'env = { JAX_PLATFORMS = "tpu", TPU_SKIP_MDS_QUERY = "0" }'
    suites = f'{SUITE}env = {{ TPU_WORKER_ID = "3" }}\n[suites.scripts]\nscripts = "tests/test_it.py"'
    project.configure(suites, platforms("v5e") + contrary)
    project.write(
        "site/sitecustomize.py",
        f"""
        import os, sys
        if "list_packages.py" not in " ".join(sys.orig_argv) and sys.orig_argv[1:3] != ["-m", "kernelmatrix"]:
            with open(os.environ["SCRATCH"] + "/notes", "a") as notes:
                print({{name: os.environ.get(name) for name in {list(WITHOUT_A_CHIP)}}}, file=notes)
        """,
    )
    project.tests("def test_it(): assert os.environ['TPU_LOG_DIR'].endswith('logs/tpu')")
    run = project.emulate(platform="tpu", PYTHONPATH="site", TPU_WORKER_HOSTNAMES="elsewhere")
    assert run.counts == {"passed": 2}
    assert len(project.notes) >= 4 and set(project.notes) == {str(WITHOUT_A_CHIP)}
