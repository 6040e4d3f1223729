"""Made-up GPU and TPU machines, whose workers report what they see."""

import pytest

from harness import SUITE, Project, eventually
from machines import uuid

CUDA = '[platforms.gpu]\ntarget = "sm_90"\n'
ROCM = '[platforms.gpu]\ntarget = "gfx950"\n'
TPU = '[platforms.gpu]\ntarget = "v5e"\n'
REPORTING = """
    SEEN_AT_IMPORT = [os.environ.get(name) for name in os.environ["REPORT"].split()]
    @pytest.mark.parametrize("i", range(16))
    def test_it(i): note(" ".join(map(str, SEEN_AT_IMPORT)))
"""
# Each test keeps a file for each of its devices while it runs, and checks who else does.
SHARING = """
    import contextlib
    @contextlib.contextmanager
    def using_my_devices():
        devices = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
        scratch = pathlib.Path(os.environ["SCRATCH"])
        mine = {scratch / f"using-{device}-{os.getpid()}" for device in devices}
        for path in mine: path.touch()
        time.sleep(0.05)
        yield devices, {path for device in devices for path in scratch.glob(f"using-{device}-*")} - mine
        for path in mine: path.unlink()
"""


def test_an_absent_device_is_refused_with_what_was_found(project, machine):
    machine.amd("gfx942", "gfx942")
    project.configure(platforms=ROCM + 'install = [{ command = "touch installed" }]')
    project.tests("def test_it(): note('ran')")
    run = project.nox("-s", "gpu", session="gpu")
    assert run.status == 1 and run.result["exit_status"] == 3
    assert "needs gfx950, but found 2 x gfx942" in run.finding("no_device")["message"]
    assert (
        project.notes == [] and not (project.root / "installed").exists() and not (project.root / ".nox/gpu").exists()
    )
    assert project.run(platform="gpu").status == 3


def test_a_device_that_does_not_compute_runs_no_test(project, machine):
    machine.nvidia("9.0", "9.0")
    machine.torch()
    (machine.dead / uuid(1)).touch()
    project.configure(platforms=CUDA)
    project.tests("def test_it(): note('ran')")
    run = project.run(platform="gpu")
    assert run.status == 3 and project.notes == [] and run.result["proven"] == []
    assert f"{uuid(1)}: torch cannot compute on sm_90: RuntimeError" in run.finding("no_device")["message"]


def test_jax_that_falls_back_to_the_cpu_is_refused(real_project, machine):
    machine.nvidia("9.0")
    real_project.configure(platforms=CUDA + 'frameworks = "jax"')
    real_project.tests("def test_it(): note('ran')")
    run = real_project.run(platform="gpu", JAX_PLATFORMS="cpu")
    assert run.status == 3 and "it computes on cpu" in run.output and real_project.notes == []


def test_workers_stay_inside_the_inherited_mask(project, machine):
    machine.nvidia(*["9.0"] * 8)
    project.configure(platforms=CUDA + "workers-per-device = 2\nworkers = 64")
    project.tests(REPORTING)
    report = "CUDA_VISIBLE_DEVICES PYTEST_XDIST_WORKER XLA_PYTHON_CLIENT_PREALLOCATE"
    run = project.run(platform="gpu", CUDA_VISIBLE_DEVICES="2,3", REPORT=report)
    assert set(project.notes) == {"2 gw0 false", "3 gw1 false", "2 gw2 false", "3 gw3 false"}
    assert run.status == 0 and run.kinds == ["device_unproven"]


def test_each_of_eight_devices_gets_a_worker_by_uuid(project, machine):
    machine.nvidia(*["9.0"] * 8)
    project.configure(platforms=CUDA)
    project.tests(REPORTING)
    report = "CUDA_VISIBLE_DEVICES XLA_PYTHON_CLIENT_PREALLOCATE"
    assert project.run(platform="gpu", REPORT=report, XLA_PYTHON_CLIENT_PREALLOCATE="true").status == 0
    assert set(project.notes) == {f"{uuid(index)} true" for index in range(8)}


def test_hip_counts_inside_the_rocr_mask(project, machine):
    machine.amd(*["gfx950"] * 8)
    project.configure(platforms=ROCM)
    project.tests(REPORTING)
    report = "ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES"
    assert (
        project.run(platform="gpu", ROCR_VISIBLE_DEVICES="4,5,6", HIP_VISIBLE_DEVICES="1,2", REPORT=report).status == 0
    )
    assert set(project.notes) == {"4,5,6 1 1", "4,5,6 2 2"}


def test_a_tpu_chip_takes_one_process_whatever_is_asked(project, machine):
    machine.tpu("0x0063", "0x0063")
    project.configure(platforms=TPU + "workers-per-device = 4", rest='[tool.pytest.ini_options]\naddopts = "-n auto"')
    project.tests(REPORTING)
    project.tests("if 'PYTEST_XDIST_WORKER' not in os.environ: note(os.environ['JAX_PLATFORMS'])", "tests/conftest.py")
    report = "TPU_VISIBLE_CHIPS TPU_CHIPS_PER_PROCESS_BOUNDS TPU_PROCESS_BOUNDS PYTEST_XDIST_WORKER"
    assert project.run("-n", "56", platform="gpu", REPORT=report).status == 0
    assert set(project.notes) == {"cpu", "0 1,1,1 1,1,1 gw0", "1 1,1,1 1,1,1 gw1"}


def test_a_replacement_takes_over_the_lease(project, machine):
    machine.nvidia(*["9.0"] * 8)
    project.configure(platforms=CUDA)
    project.tests(
        SHARING
        + """
    @pytest.mark.parametrize("i", range(24))
    def test_it(i, worker_id):
        with using_my_devices() as (devices, others):
            note(f"{devices[0]} {worker_id}")
        assert not others
        if i % 6 == 1: os.abort()
    """
    )
    run = project.run(platform="gpu", CUDA_VISIBLE_DEVICES="5,7")
    assert run.counts == {"passed": 20, "crashed": 4}
    assert {note.split()[0] for note in project.notes} == {"5", "7"}
    assert len({note.split()[1] for note in project.notes}) > 2


def test_a_conftest_that_picks_a_device_by_worker_number_is_overruled(project, machine):
    machine.nvidia(*["9.0"] * 8)
    project.configure(platforms=CUDA)
    project.tests(
        "os.environ['CUDA_VISIBLE_DEVICES'] = os.environ.get('PYTEST_XDIST_WORKER', 'gw0')[2:]", "conftest.py"
    )
    project.tests(REPORTING)
    run = project.run(platform="gpu", CUDA_VISIBLE_DEVICES="2,3", REPORT="CUDA_VISIBLE_DEVICES")
    assert run.status == 0 and set(project.notes) == {"2", "3"} and "lease_broken" in run.kinds


def test_a_conftest_that_has_started_another_device_stops_the_run(project, machine):
    machine.nvidia(*["9.0"] * 8)
    machine.torch()
    project.configure(platforms=CUDA)
    project.tests("os.environ['CUDA_VISIBLE_DEVICES'] = '0'\nimport torch\ntorch.ones(1)", "conftest.py")
    project.tests("def test_it(): note('ran')")
    run = project.run(platform="gpu", CUDA_VISIBLE_DEVICES="2,3")
    assert run.status == 1 and project.notes == [] and run.finding("lease_broken")["severity"] == "error"


def test_tests_that_need_devices_to_themselves_get_them(project, machine):
    machine.nvidia(*["9.0"] * 8)
    project.configure(
        SUITE + '[suites.pairs]\npaths = "pairs"\ndevices = 2', CUDA + "workers-per-device = 2\nworkers = 4"
    )
    project.tests(
        SHARING
        + """
    def alone(count):
        with using_my_devices() as (devices, others):
            assert len(set(devices)) == count and not others
    @pytest.mark.parametrize("i", range(4))
    class TestAll:
        def test_shared(self, i):
            with using_my_devices(): pass
        @pytest.mark.requires(exclusive=True)
        def test_exclusive(self, i): alone(1)
        @pytest.mark.requires(devices=3)
        def test_three(self, i): alone(3)
    @pytest.mark.requires(devices=4)
    def test_too_many(): pass
    """
    )
    project.tests("def test_pair(): assert os.environ['CUDA_VISIBLE_DEVICES'] == '1,4'", "pairs/test_pairs.py")
    run = project.run(platform="gpu", CUDA_VISIBLE_DEVICES="1,4,6")
    assert run.counts == {"passed": 13, "unsupported": 1} and run.outcomes["test_too_many"] == "unsupported"


def test_leases_hold_between_two_checkouts(project, machine, tmp_path):
    machine.nvidia("9.0", "9.0")
    other = Project(tmp_path, machine, "other")
    for each in (project, other):
        each.configure(platforms=CUDA + "workers = 1")
        each.tests("""
            def test_one(): note(os.environ["CUDA_VISIBLE_DEVICES"]); hold()
            @pytest.mark.requires(devices=2)
            def test_both(): note("both")
        """)
    first = project.launch(platform="gpu")
    eventually(lambda: project.notes)
    second = other.launch(platform="gpu")
    other.release()
    eventually(lambda: "waiting for a device" in second.so_far())
    assert (project.notes, other.notes) == ([uuid(0)], [uuid(1)])
    project.release()
    assert first.status == second.status == 0 and other.notes[-1] == "both"
    other.close()


POISONING = """
    import torch
    @pytest.mark.parametrize("i", range(40))
    def test_it(i):
        note(i)
        torch.ones(1).item()
        if i == 7:
            %s
"""


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize(
    "fault",
    [
        "torch.launch_a_bad_kernel(); torch.cuda.synchronize()",
        "torch.launch_a_bad_kernel()",
        "torch.launch_a_bad_kernel('a message that nobody knows'); assert False",
    ],
    ids=["raises", "returns before the fault shows", "fails for another reason"],
)
def test_a_poisoned_worker_fails_one_test_and_is_replaced(project, machine, workers, fault):
    machine.nvidia("9.0")
    machine.torch()
    project.configure(platforms=CUDA)
    project.tests(POISONING % fault)
    run = project.run("-n", workers, platform="gpu")
    assert run.counts == {"passed": 39, "failed": 1} and run.outcomes["test_it[7]"] == "failed"
    assert run.kinds == [] and len(project.notes) == 40 and run.result["proven"] == ["torch"]


@pytest.mark.parametrize(
    "message", ["HIP error: an illegal memory access was encountered", "CUDA_ERROR_ILLEGAL_ADDRESS"]
)
def test_a_known_fatal_message_is_poison_in_any_framework(project, message):
    project.tests(f"""
        poisoned = []
        @pytest.fixture(scope="session", autouse=True)
        def shared():
            yield
            note("torn down")
        @pytest.mark.parametrize("i", range(6))
        def test_it(i):
            if i == 2 or poisoned:
                poisoned.append(i)
                raise ValueError("wrapped") from RuntimeError({message!r})
    """)
    run = project.run("-n", "1")
    assert run.counts == {"passed": 5, "failed": 1} and project.notes == ["torn down"] * 2


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_device_that_stays_dead_is_dropped_and_the_others_finish(project, machine, workers):
    machine.nvidia("9.0", "9.0")
    machine.torch()
    project.configure(platforms=CUDA)
    project.tests(POISONING % "torch.kill_the_device(); torch.cuda.synchronize()")
    run = project.run("-n", workers, platform="gpu")
    assert run.status == 1 and run.counts == {"passed": 39, "failed": 1} and len(project.notes) == 40
    (dead,) = machine.dead.iterdir()
    assert dead.name in run.finding("device_lost")["message"]


def test_with_the_only_device_dead_the_rest_are_not_run(project, machine):
    machine.nvidia("9.0")
    machine.torch()
    project.configure(SUITE + '[suites.later]\npaths = "later"', CUDA)
    project.tests(POISONING % "torch.kill_the_device(); os.abort()")
    project.tests("def test_later(): pass", "later/test_later.py")
    run = project.run("-n", "1", platform="gpu")
    assert run.counts == {"passed": 7, "crashed": 1, "not_run": 33}
    assert "no longer computes" in run.test("later/test_later.py")["reason"]
