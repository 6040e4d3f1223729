"""Signals, rival runs and full disks: the result stays true, and no process is left."""

import os
import shlex
import shutil
import signal
import subprocess

import pytest

from harness import SUITE, eventually

STUCK = """
    @pytest.fixture(scope="session")
    def server():
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        yield
        note("torn down")
    def test_first(): pass
    def test_stuck(server): note("stuck"); hold()
    def test_last(): pass
"""


@pytest.fixture
def stuck(project):
    project.configure(SUITE + '[suites.later]\npaths = "later"', '[platforms.cpu]\ntarget = "cpu"\nworkers = 1')
    project.tests(STUCK)
    project.tests("def test_later(): pass", "later/test_later.py")
    return project


def assert_interrupted(run):
    assert run.result["exit_status"] == 4 and run.kinds == ["interrupted"]
    assert run.outcomes == {
        "test_first": "passed",
        "test_stuck": "not_run",
        "test_last": "not_run",
        "later/test_later.py": "not_run",
    }
    assert len(run.junit.findall(".//error[@type='not_run']")) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
@pytest.mark.parametrize("through_nox", [False, True], ids=["run", "nox"])
def test_a_signal_gives_true_files_and_leaves_nothing(stuck, number, through_nox):
    run = stuck.launch_nox("--no-venv") if through_nox else stuck.launch()
    eventually(lambda: stuck.notes)
    run.process.send_signal(number)
    assert run.status == 4 and stuck.processes() == []
    assert_interrupted(run)


def test_ctrl_c_reaches_the_whole_group_and_blames_no_test(stuck):
    run = stuck.launch("-n", "0")
    eventually(lambda: stuck.notes)
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.status == 4
    assert_interrupted(run)


def test_sigterm_to_a_parallel_nox_ends_its_sessions_too(stuck):
    run = stuck.launch_nox("--no-venv", "-j", "2")
    eventually(lambda: stuck.notes)
    run.process.terminate()
    run.wait()
    eventually(lambda: not stuck.processes())
    assert_interrupted(run)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_after_sigkill_the_summary_reads_the_journal(stuck, kill):
    stuck.release()
    assert stuck.run().status == 0
    (stuck.scratch / "go").unlink()
    stuck.forget_notes()
    run = stuck.launch()
    eventually(lambda: stuck.notes)
    kill(run.process.pid, signal.SIGKILL)
    run.wait()
    eventually(lambda: not stuck.processes())
    assert run.result["finished"] is False and run.junit.find(".//error") is not None
    summary = stuck.summary()
    assert summary.status == 4 and summary.kinds == ["unfinished"]
    assert summary.result["counts"] == {"passed": 1, "not_run": 3}


def test_a_test_that_stops_pytest_leaves_the_rest_not_run(project):
    project.tests("def test_a(): pass\ndef test_b(): pytest.exit('no more', returncode=0)\ndef test_c(): pass")
    run = project.run("-n", "1")
    assert run.status == 4 and "no more" in run.finding("stopped")["message"]
    assert run.outcomes == {"test_a": "passed", "test_b": "not_run", "test_c": "not_run"}


def test_a_second_run_of_one_session_waits_its_turn(project):
    project.tests("def test_it(): note(os.environ['WHO']); hold(); note(os.environ['WHO'])")
    first = project.launch(WHO="first")
    eventually(lambda: project.notes)
    second = project.launch(WHO="second")
    eventually(lambda: "waiting for another run of cpu" in second.so_far())
    project.release()
    assert first.status == second.status == 0
    assert project.notes == ["first", "first", "second", "second"]
    assert second.outcomes == {"test_it": "passed"}


def test_a_full_disk_is_a_clear_error_and_never_green(project):
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.call([*unshare, "mount -t tmpfs tmpfs /mnt"]):
        pytest.skip("needs a mount namespace, for a small disk")
    project.tests("def test_it(): print('x' * 10**7 * int(os.environ['FLOOD']))")
    command = f"{shlex.quote(project.python)} -m kernelmatrix"
    script = f"""
        mkdir results && mount -t tmpfs -o size=1m tmpfs results
        FLOOD=0 {command} run cpu; echo "first: $?"
        FLOOD=1 {command} run cpu; echo "second: $?"
        {command} summary; echo "summary: $?"
    """
    output = project.start([*unshare, script]).output
    assert "first: 0" in output and "second: 3" in output and "summary: 3" in output
    assert "No space left on device" in output and "Traceback" not in output
