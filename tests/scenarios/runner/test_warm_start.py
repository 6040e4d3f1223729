"""`preload` and `isolate`: quicker starts, with the results of a cold one."""

import os
import signal
import sys

import pytest

from harness import SUITE, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux starts warm")

WARM = SUITE + 'preload = ["heavy"]\n'
HEAVY = """
    import os
    with open(os.environ["SCRATCH"] + "/imports", "a") as imports: imports.write("x")
    MODE = os.environ.get("HEAVY_MODE")
    os.environ["SET_BY_HEAVY"] = "1"
    dict(os.environ)
"""


@pytest.fixture
def imports(project):
    """How many times the preloaded module has been imported."""
    project.write("heavy.py", HEAVY)
    return lambda: len((project.scratch / "imports").read_text())


@pytest.mark.parametrize("workers", ["0", "2"])
def test_workers_and_replacements_share_one_import_and_get_cold_results(project, imports, workers):
    project.write("tests/conftest.py", "import os, heavy\nos.environ['UNRELATED'] = 'changed'")
    project.tests("""
        import atexit
        def test_environment(): assert os.environ["SET_BY_HEAVY"] and os.environ["UNRELATED"] == "changed"
        def test_crashes(): print("last words"); ctypes.string_at(0)
        def test_exits(): os._exit(3)
        def test_hangs(): hang()
        def test_children(): assert subprocess.call(["sh", "-c", "sleep 1000 & exit 5"]) == 5
        def test_fails(): assert 1 + 1 == 3
        def test_exit_handlers_run(): atexit.register(note, "at exit")
    """)

    def results(config):
        project.configure(config + "timeout = 3")
        run = project.run("-n", workers, UNRELATED="before")
        assert run.kinds == []
        return {test["id"]: (test["outcome"], test["reason"], test["output"]) for test in run.result["tests"]}

    warm = results(WARM)
    assert imports() == 1 and project.notes == ["at exit"]
    assert warm == results(SUITE) and len(warm) == 7


@pytest.mark.parametrize("name", ["HEAVY_MODE", "TRITON_INTERPRET"], ids=["seen to be read", "known to be read"])
@pytest.mark.parametrize("where", ["tests/conftest.py", "tests/test_a_first.py"])
def test_changing_a_variable_that_the_imports_read_starts_cold(project, imports, name, where):
    project.configure(WARM)
    project.tests(f"os.environ[{name!r}] = 'fast'", where)
    project.tests("import heavy\ndef test_it(): note(heavy.MODE)")
    run = project.run()
    assert run.status == 0 and project.notes == ["fast" if name == "HEAVY_MODE" else "None"]
    assert run.kinds == ["cold_start"] and f"collection changes {name}" in run.output


def test_imports_that_start_the_device_start_cold(project, machine):
    machine.nvidia("9.0")
    machine.torch()
    project.configure(WARM, '[platforms.cpu]\ntarget = "sm_90"')
    project.write("heavy.py", "import torch\ntorch.ones(1)")
    project.tests("def test_it(): assert 'heavy' not in sys.modules")
    run = project.run()
    assert run.status == 0 and "start a device" in run.finding("cold_start")["message"]


def test_warm_workers_get_their_own_leases(project, machine, imports):
    machine.nvidia(*["9.0"] * 8)
    project.configure(WARM, '[platforms.cpu]\ntarget = "sm_90"')
    project.tests("@pytest.mark.parametrize('i', range(6))\ndef test_it(i): note(os.environ['CUDA_VISIBLE_DEVICES'])")
    assert project.run(CUDA_VISIBLE_DEVICES="3,4,6").status == 0
    assert set(project.notes) == {"3", "4", "6"} and imports() == 1


@pytest.mark.parametrize("body", ["import no_such_module", "import os; os.abort()"])
def test_a_preload_that_fails_starts_cold(project, body):
    project.configure(WARM)
    project.write("heavy.py", body)
    project.tests("def test_it(): pass")
    run = project.run()
    assert run.status == 0 and run.kinds == ["cold_start"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_ending_a_warm_run_leaves_no_process(project, imports, number):
    project.configure(WARM)
    project.tests("def test_it(): subprocess.Popen(['sleep', '1000'], start_new_session=True); note('stuck'); hang()")
    run = project.launch()
    eventually(lambda: project.notes)
    os.kill(run.process.pid, number)
    run.wait()
    eventually(lambda: not project.processes())
    assert project.summary().result["counts"] == {"not_run": 1}


@pytest.mark.parametrize("config", [SUITE, WARM], ids=["cold", "warm"])
def test_each_isolated_file_is_imported_once_in_a_process_of_its_own(project, imports, config):
    project.configure(config + 'isolate = "file"')
    project.write("tests/conftest.py", "collect_ignore = ['test_ignored.py']")
    project.tests("assert False", "tests/test_ignored.py")
    for index in range(5):
        body = f"""
            note(os.getpid())
            assert not hasattr(sys, "visited")
            sys.visited = True
            def test_a{index}(): pass
            def test_b{index}(): assert {index} != 2
        """
        project.tests(body, f"tests/test_{index}.py")
    run = project.run()
    assert run.counts == {"passed": 9, "failed": 1} and run.kinds == []
    assert len(project.notes) == len(set(project.notes)) == 5


def test_real_frameworks_work_after_the_fork_with_their_own_random_streams(real_project):
    real_project.configure(SUITE + 'preload = ["torch", "triton", "jax", "numpy.random"]\nisolate = "file"')
    for name in "ab":
        body = f"""
            import random, jax, numpy, torch
            def test_{name}():
                assert (torch.ones(200, 200) @ torch.ones(200, 200)).mean() == 200 == jax.numpy.ones(200).sum()
                for value in (random.random(), numpy.random.rand(), torch.rand(1).item()): note(value)
        """
        real_project.tests(body, f"tests/test_{name}.py")
    run = real_project.run()
    assert run.counts == {"passed": 2} and run.kinds == [] and len(set(real_project.notes)) == 6


@pytest.mark.parametrize("preload", ["[]", "['json']"])
def test_a_plugin_in_the_controller_gets_every_report_and_loses_nothing_at_exit(project, preload):
    project.configure(f'[suites.main]\npaths = "tests"\npreload = {preload}')
    conftest = """
        import os
        class Log:
            def __init__(self): self.me, self.file = self, open(os.environ["SCRATCH"] + "/notes", "a")
            def __del__(self): self.file.close()
            def pytest_runtest_logreport(self, report): print(report.when, report.user_properties, file=self.file)
        def pytest_configure(config):
            if not hasattr(config, "workerinput"): config.pluginmanager.register(Log())
    """
    project.write("tests/conftest.py", conftest)
    project.tests("def test_it(record_property): record_property('error', 0.5)")
    assert project.run().status == 0
    assert project.notes == ["setup []", "call [('error', 0.5)]", "teardown [('error', 0.5)]"]
