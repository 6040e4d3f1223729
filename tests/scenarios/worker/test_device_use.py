"""Each test process confirms its own device. These tests assert what that process saw."""

import pytest

from harness import SUITE
from machines import uuid

TPU = '[platforms.gpu]\ntarget = "v5e"\n'
CUDA = '[platforms.gpu]\ntarget = "sm_90"\n'
WAYS = {
    "xdist": "",
    "one process": "workers = 0",
    "preload": "preload = 'jax'",
    "isolate": "isolate = 'file'",
}
ON_CPU = "lambda monkeypatch: monkeypatch.setattr(jax.config, 'jax_default_device', 'cpu')"
COMPUTING = """
    import jax
    @pytest.mark.parametrize("n", range(6))
    def test_it(n): note(jax.default_backend())
"""


@pytest.fixture
def tpus(project, machine):
    machine.tpu("0x0063", "0x0063")
    machine.jax()
    project.configure(platforms=TPU)
    return project


@pytest.fixture
def gpus(project, machine):
    machine.nvidia("9.0", "9.0")
    machine.torch()
    project.configure(platforms=CUDA)
    return project


def uses(run):
    return {(use["framework"], use["backend"], use["device"]) for use in run.result["used"]}


@pytest.mark.parametrize("way", WAYS)
def test_every_process_computes_on_the_tpu_also_a_replacement_and_a_retry(tpus, way):
    tpus.configure(SUITE + f"retries = 1\n{WAYS[way]}", TPU)
    tpus.tests(
        COMPUTING
        + """
    def test_crashes_once():
        note(jax.default_backend())
        if not os.path.exists(mark := os.environ["SCRATCH"] + "/crashed"): open(mark, "w"); os.abort()
    def test_after(): note(jax.default_backend())
    """
    )
    run = tpus.run(platform="gpu")
    assert tpus.notes == ["tpu"] * 9 and run.counts == {"passed": 7, "flaky": 1} and run.kinds == []
    assert uses(run) == {("jax", "tpu", "TPU v5 lite")} and "native, used by jax" in run.output


@pytest.mark.parametrize("way", WAYS)
def test_a_process_that_computes_on_the_cpu_passes_no_test(tpus, way):
    tpus.configure(SUITE + f"env = {{ JAX_PLATFORMS = 'cpu' }}\n{WAYS[way]}", TPU)
    tpus.tests(COMPUTING)
    run = tpus.run(platform="gpu")
    assert tpus.notes == ["cpu"] * 6 and run.status == 3 and run.counts == {"not_run": 6}
    assert set(run.kinds) == {"wrong_device"} and "jax computed on cpu, and not on v5e" in run.output


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("os.environ['JAX_PLATFORMS'] = 'cpu'", "JAX_PLATFORMS is cpu"),
        ("import jax; jax.config.jax_default_device = 'cpu'", "jax_default_device is the CPU"),
        (f"import jax; on_cpu = pytest.fixture(autouse=True)({ON_CPU})", "jax_default_device is the CPU"),
        ("os.environ['CHIP'] = 'TPU v4'", "computed on v4"),
    ],
)
def test_the_one_worker_that_is_wrong_is_named(tpus, setting, said):
    tpus.tests(f"if os.environ.get('PYTEST_XDIST_WORKER') == 'gw1': {setting}", "tests/conftest.py")
    tpus.tests(COMPUTING)
    run = tpus.run(platform="gpu")
    finding = run.finding("wrong_device")
    assert run.status == 3 and finding["subject"].startswith("gw1 ") and said in finding["message"]
    assert run.counts.keys() == {"passed", "not_run"}


def test_a_script_confirms_its_device_too(tpus):
    tpus.configure("[suites.main]\nscripts = '*.py'", TPU)
    tpus.write("right.py", "import jax; jax.devices()")
    tpus.write("wrong.py", "import os; os.environ['JAX_PLATFORMS'] = 'cpu'\nimport jax; jax.devices(); os._exit(0)")
    run = tpus.run(platform="gpu")
    assert run.status == 3 and run.outcomes == {"right.py": "passed", "wrong.py": "not_run"}


def test_no_framework_is_started_to_ask_it(tpus, machine):
    machine.torch()
    tpus.tests("""
        import atexit, jax, torch
        atexit.register(lambda: note(jax._src.xla_bridge.started or torch.state.started))
        def test_it(): pass
    """)
    run = tpus.run("-n", "0", platform="gpu")
    assert run.status == 0 and tpus.notes == ["False"] and "no test was seen to use it" in run.output


def test_a_framework_that_need_not_prove_the_device_only_warns(gpus, machine):
    machine.jax()
    gpus.configure(SUITE + "env = { JAX_PLATFORMS = 'cpu' }", CUDA + "frameworks = 'torch'")
    gpus.tests("import jax, torch\ndef test_it(): jax.devices(); torch.ones(1)")
    run = gpus.run("-n", "0", platform="gpu")
    assert run.status == 0 and run.finding("wrong_device")["severity"] == "warning"
    assert uses(run) == {("jax", "cpu", ""), ("torch", "cuda", "sm_90")}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("os.environ['MAJOR'] = '8'\ndef test_it(): torch.ones(1)", "torch computed on sm_80, and not on sm_90"),
        ("os.environ['NO_DRIVER'] = ''\ndef test_it(): pass", "torch.cuda.is_available() is False"),
        (
            f"def test_it(monkeypatch): monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '{uuid(1)}'); torch.ones(1)",
            f"torch computed on {uuid(1)}, and not on the {uuid(0)}",
        ),
    ],
    ids=["another architecture", "no device", "another's device"],
)
def test_torch_must_be_on_the_leased_gpu(gpus, body, said):
    gpus.tests(f"import torch\n{body}")
    run = gpus.run("-n", "0", platform="gpu")
    assert run.status == 3 and said in run.finding("wrong_device")["message"]


def test_a_test_may_pretend_to_be_on_another_gpu(gpus):
    gpus.tests("""
        import torch, unittest.mock
        @pytest.fixture(scope="module", autouse=True)
        def an_a100():
            with unittest.mock.patch.object(torch.cuda, "get_device_properties") as properties:
                properties.return_value.major = 8
                yield
        @pytest.mark.parametrize("n", range(2))
        def test_it(n): torch.ones(1)
    """)
    run = gpus.run("-n", "0", platform="gpu")
    assert run.status == 0 and uses(run) == {("torch", "cuda", "sm_90")}


KERNEL = """
    def launch():
        import torch, triton, triton.language as tl
        globals()["tl"] = tl
        @triton.jit
        def one(pointer): tl.store(pointer, 1)
        globals()["kernel"] = one
        one[(1,)](torch.zeros(1))
"""


def test_real_frameworks_on_the_cpu_of_a_gpu_session(real_project, machine):
    machine.nvidia("9.0")
    real_project.configure(SUITE + "isolate = 'file'\nenv = { JAX_PLATFORMS = 'cpu' }", CUDA + "frameworks = []")
    real_project.tests("import jax\ndef test_jax(): jax.numpy.ones(1)", "tests/test_jax.py")
    real_project.tests(KERNEL + "\n    os.environ['TRITON_INTERPRET'] = '1'\n    def test_triton(): launch()")
    own = "\n    def test_interpreter(monkeypatch): monkeypatch.setenv('TRITON_INTERPRET', '1'); launch()"
    own += "\n    def test_innocent(): kernel[(1,)](sys.modules['torch'].zeros(1))"
    real_project.tests(KERNEL + own, "tests/test_own.py")
    run = real_project.run(platform="gpu")
    assert {name for name, outcome in run.outcomes.items() if outcome != "not_run"} == {"test_interpreter"}
    assert run.finding("interpreted")["subject"] == "tests/test_own.py::test_interpreter"
    assert "TRITON_INTERPRET is set" in run.output and "torch.cuda.is_available() is False" in run.output


def test_an_emulated_session_records_what_stood_in_for_the_device(real_project):
    real_project.configure(platforms='[platforms.cpu]\ntarget = "cpu"\n' + CUDA + 'emulate = "cpu"')
    real_project.tests(KERNEL + "\n    def test_it(): launch()")
    run = real_project.emulate("-n", "0")
    assert run.status == 0 and uses(run) == {("torch", "cpu", "as sm_90"), ("triton", "interpreter", "")}
    real_project.tests("os.environ['TRITON_OVERRIDE_ARCH'] = 'sm80'", "tests/conftest.py")
    run = real_project.emulate("-n", "0")
    assert run.status == 3 and "compiled for sm_80, and not for sm_90" in run.finding("wrong_device")["message"]
