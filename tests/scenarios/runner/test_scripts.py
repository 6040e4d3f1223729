"""Suites of plain programs."""

import socket

import pytest

from harness import SUITE

SCRIPTS = '[suites.ops]\nscripts = ["ops/*"]\n'
SKIPPING_UNITTEST = """
    import unittest
    class Case(unittest.TestCase):
        def test_it(self): self.skipTest("no GPU")
    unittest.main()
"""


def test_a_scripts_outcome_comes_from_how_it_ends_and_not_from_what_it_prints(project):
    project.configure(SCRIPTS + "timeout = 8\nfail-patterns = ['failed!$']")
    scripts = {
        "passes.py": ("print('Skipped: only a word')", "passed"),
        "pytest_skip.py": ("pytest.skip('needs >=2 GPUs')", "skipped"),
        "importorskip.py": ("pytest.importorskip('no_such_module')", "skipped"),
        "unittest_skip.py": ("import unittest; raise unittest.SkipTest('no device')", "skipped"),
        "exit_77.py": ("sys.exit(77)", "skipped"),
        "says_skipped.py": ("print('Skipped: no GPU'); raise ValueError('wrong')", "failed"),
        "exits.py": ("sys.exit(3)", "failed"),
        "logs_failure.py": ("print('checkAllclose \\x1b[31mfailed!\\x1b[0m')", "failed"),
        "forks.py": ("assert os.fork(), 'in the child'\nassert os.wait()[1] == 0", "failed"),
        "bare_main.py": ("def test_it(): assert False\nif __name__ == '__main__': pytest.main([__file__])", "failed"),
        "good_main.py": ("def test_it(): pass\nif __name__ == '__main__': sys.exit(pytest.main([__file__]))", "passed"),
        "idle_main.py": ("def test_it(): pytest.skip()\nif __name__ == '__main__': pytest.main([__file__])", "skipped"),
        "idle_unittest.py": (SKIPPING_UNITTEST, "skipped"),
        "crashes.py": ("print('Skipped: no GPU'); ctypes.string_at(0)", "crashed"),
        "skips_then_crashes.py": ("import atexit; atexit.register(os.abort); pytest.skip('x')", "crashed"),
        "hangs.py": ("subprocess.Popen(['sleep', '1000']); hang()", "timed_out"),
    }
    for name, (body, _) in scripts.items():
        project.tests(body, f"ops/{name}")
    project.write("ops/shell.sh", "exit 77")
    run = project.run()
    assert run.status == 1 and run.kinds == []
    assert run.outcomes == {"ops/shell.sh": "skipped"} | {f"ops/{name}": each[1] for name, each in scripts.items()}
    assert run.test("ops/pytest_skip.py")["reason"] == "needs >=2 GPUs"
    assert run.test("ops/says_skipped.py")["reason"] == "ValueError: wrong"
    assert "in hang" in run.test("ops/hangs.py")["detail"]


def test_a_script_runs_as_python_would_run_it(project):
    project.configure('[suites.ops]\nscripts = "ops/main.py"\nargs = "--size \'4 4\'"\nenv = { MODE = 1 }')
    project.write("ops/helper.py", "")
    project.tests(
        """
        import multiprocessing, helper
        def double(value): return 2 * value
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                note((sys.argv, os.environ["MODE"], pool.map(double, [21])))
        """,
        "ops/main.py",
    )
    assert project.run().status == 0
    assert project.notes == ["(['ops/main.py', '--size', '4 4'], '1', [42])"]


def test_scripts_run_side_by_side_on_their_own_leases(project, machine):
    machine.amd(*["gfx942"] * 8)
    project.configure(SCRIPTS + "devices = 2", '[platforms.cpu]\ntarget = "gfx942"')
    for mine, theirs in ("ab", "ba"):
        meeting = f"open(os.environ['SCRATCH'] + '/{mine}', 'w'); hold('{theirs}')"
        project.tests(f"note(os.environ['HIP_VISIBLE_DEVICES']); {meeting}", f"ops/{mine}.py")
    assert project.run(HIP_VISIBLE_DEVICES="4,5,6,7").status == 0
    assert sorted(project.notes) == ["4,5", "6,7"]


@pytest.mark.parametrize("suites", [SCRIPTS, SUITE + SCRIPTS], ids=["alone", "beside pytest"])
def test_a_script_is_selected_by_its_path(project, suites):
    project.configure(suites)
    project.tests("def test_it(): pass")
    project.write("ops/a.py", "")
    project.write("ops/b.py", "assert False")
    run = project.run("--", "ops/a.py")
    assert run.status == 0 and run.outcomes == {"ops/a.py": "passed"} and run.result["filters"]


def test_output_patterns_fail_a_pytest_test_too(project):
    project.configure(SUITE + "fail-patterns = 'failed!'")
    project.tests("""
        import logging
        def test_prints(): print("allclose failed!")
        def test_logs(): logging.getLogger("helper").warning("allclose failed!")
        def test_native(): ctypes.CDLL(None).puts(b"allclose failed!")
        def test_reopens(): print("allclose failed!"); os.system("echo done > /dev/stderr")
        def test_innocent(): print("allclose passed~")
        def test_swaps_stdout(): import io; sys.stdout = io.StringIO()
        def test_after_the_swap(): print("allclose failed!")
    """)
    project.tests("print('allclose failed!')\ndef test_never(): pass", "tests/test_at_import.py")
    run = project.run("-n", "1")
    assert run.counts == {"failed": 6, "passed": 2}
    assert run.outcomes["test_innocent"] == run.outcomes["test_swaps_stdout"] == "passed"


def test_torchrun_with_two_ranks(real_project):
    launcher = "torchrun --nproc-per-node=2 --master-addr=127.0.0.1"
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    real_project.configure(
        SCRIPTS + f'launcher = "{launcher} --master-port={port}"\nworkers = 1\nenv.GLOO_SOCKET_IFNAME = "lo"'
    )
    real_project.tests(
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        total = torch.tensor(dist.get_rank() + 1)
        dist.all_reduce(total)
        note(total.item())
        dist.destroy_process_group()
        """,
        "ops/all_reduce.py",
    )
    real_project.tests("pytest.skip('needs 8 ranks')", "ops/skips.py")
    real_project.tests("assert os.environ['RANK'] == '0', 'rank 1'\npytest.skip('rank 0')", "ops/one_rank_fails.py")
    run = real_project.run()
    assert run.outcomes == {"ops/all_reduce.py": "passed", "ops/skips.py": "skipped", "ops/one_rank_fails.py": "failed"}
    assert real_project.notes == ["3", "3"] and run.test("ops/one_rank_fails.py")["reason"] == "AssertionError: rank 1"
