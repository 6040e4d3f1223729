"""Processes that die or hang, at every stage. The rest always run, once."""

import pytest

from harness import SUITE

each_mode = pytest.mark.parametrize("workers", ["0", "2"])
AROUND = """
    @pytest.mark.parametrize("i", range(3))
    def test_before(i): note(f"before {i}")
    def test_culprit():
        note("culprit")
        print("its last words")
        %s
    @pytest.mark.parametrize("i", range(3))
    def test_after(i): note(f"after {i}")
"""


def assert_the_rest_ran_once(project, run, outcome):
    assert run.status == 1 and run.kinds == []
    assert run.counts == {"passed": 6, outcome: 1} and run.outcomes["test_culprit"] == outcome
    assert len(project.notes) == len(set(project.notes)) == 7
    assert len(run.junit.findall(".//testcase")) == 7


@each_mode
@pytest.mark.parametrize(("fault", "signal"), [("ctypes.string_at(0)", "SIGSEGV"), ("os.abort()", "SIGABRT")])
def test_a_crash_has_its_signal_its_stack_and_its_last_output(project, workers, fault, signal):
    project.tests(AROUND % fault)
    run = project.run("-n", workers)
    assert_the_rest_ran_once(project, run, "crashed")
    culprit = run.test("test_culprit")
    assert signal in culprit["reason"] and "in test_culprit" in culprit["detail"]
    assert culprit["output"] == "its last words\n"


@each_mode
@pytest.mark.parametrize(
    ("fault", "reason"), [("os._exit(0)", "exited with status 0"), ("os.killpg(0, signal.SIGKILL)", "SIGKILL")]
)
def test_leaving_without_a_word_is_a_crash(project, workers, fault, reason):
    project.tests(AROUND % fault)
    run = project.run("-n", workers)
    assert_the_rest_ran_once(project, run, "crashed")
    assert reason in run.test("test_culprit")["reason"]


def test_twenty_crashes_in_a_hundred_tests(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(100))
        def test_it(i):
            note(i)
            if i % 5 == 0: os.abort()
    """)
    run = project.run()
    assert run.outcomes == {f"test_it[{i}]": "passed" if i % 5 else "crashed" for i in range(100)}
    assert sorted(map(int, project.notes)) == list(range(100))


@pytest.mark.parametrize("dist", ["loadfile", "loadgroup", "loadscope", "worksteal", "each"])
def test_a_crash_in_a_group_runs_once(project, dist):
    project.configure(rest=f'[tool.pytest.ini_options]\naddopts = "--dist {dist}"')
    project.tests(AROUND % "os.abort()" + "    pytestmark = pytest.mark.xdist_group('all')")
    assert_the_rest_ran_once(project, project.run(), "crashed")


@each_mode
def test_a_hang_that_holds_the_gil_times_out_with_a_stack(project, workers):
    project.configure(SUITE + "timeout = { default = 600, cpu = 3 }")
    project.tests(AROUND % "hang()")
    run = project.run("-n", workers)
    assert_the_rest_ran_once(project, run, "timed_out")
    assert "in hang" in run.test("test_culprit")["detail"]


def test_a_deadline_that_lands_on_the_next_test_does_not_blame_it(project):
    """The first test outlasts its deadline and survives the abort, so the kill that follows hits the second."""
    project.configure(SUITE + "timeout = 3")
    project.tests("""
        aborted = []
        def test_just_late():
            signal.signal(signal.SIGABRT, lambda *_: aborted.append(True))
            while not aborted: time.sleep(0.01)
        def test_innocent():
            if aborted: hang()
    """)
    run = project.run("-n", "1")
    assert run.outcomes == {"test_just_late": "passed", "test_innocent": "passed"} and run.kinds == []


def test_a_hang_that_blocks_every_signal_is_still_ended(project):
    project.configure(SUITE + "timeout = 3")
    project.tests(AROUND % "signal.signal(signal.SIGABRT, signal.SIG_IGN); hang()")
    assert_the_rest_ran_once(project, project.run(), "timed_out")


@each_mode
@pytest.mark.parametrize(("fault", "outcome"), [("os.abort()", "crashed"), ("hang()", "timed_out")])
def test_a_file_that_dies_at_import_is_set_aside(project, workers, fault, outcome):
    project.configure(SUITE + "timeout = 3")
    project.tests("def test_a(): note('a')", "tests/test_a.py")
    project.tests(fault, "tests/test_b.py")
    project.tests("def test_c(): note('c')", "tests/test_c.py")
    run = project.run("-n", workers)
    assert run.status == 1 and run.kinds == []
    assert run.outcomes == {"test_a": "passed", "tests/test_b.py": outcome, "test_c": "passed"}
    assert sorted(project.notes) == ["a", "c"]


@each_mode
@pytest.mark.parametrize(
    ("fault", "said"),
    [("os.abort", "SIGABRT"), ("hang", "still running after 3 s"), ("lambda: os._exit(9)", "status 9")],
)
def test_a_death_at_exit_keeps_the_outcomes_and_names_the_suspect(project, workers, fault, said):
    project.configure(SUITE + "timeout = 3")
    project.tests(f"""
        import atexit
        def test_suspect(): atexit.register({fault})
        @pytest.mark.parametrize("i", range(9))
        def test_innocent(i): pass
    """)
    run = project.run("-n", workers)
    assert run.status == 1 and run.counts == {"passed": 10}
    headline = run.finding("exit_crash")["message"].partition("\n")[0]
    assert said in headline and "test_suspect" in headline and "test_innocent" not in headline


def test_a_leaked_variable_that_aborts_the_process_at_exit_is_the_suspect(project):
    project.configure(SUITE + "undo-leaks = false")
    project.tests("""
        import atexit
        atexit.register(lambda: "XLA_FLAGS" in os.environ and os.abort())
        def test_leaks(): os.environ["XLA_FLAGS"] = "--xla_unknown"
        def test_innocent(): pass
    """)
    run = project.run()
    assert run.status == 1 and run.counts == {"passed": 2}
    assert "test_leaks (set $XLA_FLAGS)" in run.finding("exit_crash")["message"]


def test_a_controller_that_dies_loses_no_test(project):
    project.write(
        "tests/conftest.py",
        """
        import os
        def pytest_runtest_logreport(report):
            if hasattr(report, "node") and report.when == "teardown" and report.nodeid.endswith("[3]"):
                os.abort()
        """,
    )
    project.tests("@pytest.mark.parametrize('i', range(12))\ndef test_it(i): time.sleep(0.05)")
    run = project.run()
    assert run.status == 1 and run.counts == {"passed": 12}
    assert "SIGABRT" in run.finding("process_crash")["message"]


@each_mode
def test_an_error_in_a_hook_is_red_and_says_why(project, workers):
    project.write("tests/conftest.py", "def pytest_collection_modifyitems(): raise KeyError('a broken hook')")
    project.tests("def test_it(): pass")
    run = project.run("-n", workers)
    assert run.status == 1 and run.outcomes == {"tests/test_it.py": "not_run"}
    assert "a broken hook" in run.output


@each_mode
@pytest.mark.parametrize(
    "leaving",
    [
        "subprocess.Popen(['sleep', '1000'])",
        "subprocess.Popen(['sleep', '1000'], start_new_session=True)",
        "import multiprocessing; multiprocessing.get_context('fork').Process(target=hang).start()",
    ],
    ids=["child", "daemon", "multiprocessing"],
)
def test_a_process_that_a_test_leaves_is_ended(project, workers, leaving):
    project.tests(f"def test_it(): {leaving}")
    run = project.run("-n", workers)
    assert run.status == 0 and project.processes() == []


@each_mode
def test_a_fork_and_then_a_crash_does_not_hang_the_run(project, workers):
    project.tests(AROUND % "hang() if not os.fork() else os.abort()")
    assert_the_rest_ran_once(project, project.run("-n", workers), "crashed")


@each_mode
def test_a_forked_child_that_returns_does_not_run_the_suite_again(project, workers):
    project.tests(AROUND % "os.fork() and os.wait()")
    run = project.run("-n", workers)
    assert run.status == 0 and run.counts == {"passed": 7} and len(project.notes) == 7


@each_mode
def test_control_characters_and_surrogates_give_valid_files(project, workers):
    project.tests("""
        @pytest.mark.parametrize("text", ["<b>&\\x00]]>"])
        def test_it(text):
            os.write(1, b"\\xff\\x1b]0;title\\x07\\n::error::planted\\n")
            raise ValueError("bell \\x07 null \\x00 lone \\ud800 [bold] ]]> \\uffff")
        def test_skip(): pytest.skip("lone \\udcff")
    """)
    run = project.run("-n", workers)
    assert run.status == 1 and run.counts == {"failed": 1, "skipped": 1} and run.kinds == []
    assert (
        run.junit.find(".//failure").get("message") == r"ValueError: bell \x07 null \x00 lone \ud800 [bold] ]]> \uffff"
    )
    assert "\x1b" not in run.output and "\n::error" not in run.output


def test_a_flood_of_output_goes_to_the_log_and_not_to_the_reports(project):
    project.tests("""
        def test_it():
            for _ in range(100): print("x" * 2**20)
            print("the end")
            assert False
    """)
    run = project.run()
    assert len(run.output) < 50_000 and "the end" in run.output
    assert max((run.folder / name).stat().st_size for name in ("result.json", "junit.xml", "journal.jsonl")) < 50_000
    log = run.folder / run.test("test_it")["log"]
    assert log.stat().st_size > 100 * 2**20
    log.unlink()


def test_core_dumps_are_off_unless_asked_for(project):
    project.configure(SUITE + '[suites.cores]\npaths = "tests"\ncore-dumps = true')
    project.tests("import resource\ndef test_it(): note(resource.getrlimit(resource.RLIMIT_CORE))")
    command = f'ulimit -S -c "$(ulimit -H -c)"; exec "{project.python}" -m kernelmatrix run cpu'
    assert project.start(["bash", "-c", command]).status == 0
    (off, _), (on, most) = map(eval, project.notes)
    assert off == 0 and on == most


def test_caches_and_profiles_go_elsewhere_and_what_a_test_drops_is_named(project):
    project.tests("""
        def test_it():
            for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "ROCPROF_OUTPUT_PATH", "TPU_LOG_DIR"):
                pathlib.Path(os.environ[name]).mkdir(parents=True)
                pathlib.Path(os.environ[name], "file").touch()
            pathlib.Path("trace.json").touch()
    """)
    project.commit()
    run = project.run()
    assert run.status == 0 and run.finding("stray_files")["message"].endswith("during the run: trace.json")


@each_mode
def test_a_forked_child_that_fails_or_exits_has_that_status(project, workers):
    project.tests("""
        @pytest.mark.parametrize(("ending", "status"), [("assert False", 1), ("sys.exit(7)", 7), ("sys.exit()", 0)])
        def test_it(ending, status):
            if not os.fork(): exec(ending)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == status
    """)
    run = project.run("-n", workers)
    assert run.status == 0 and run.counts == {"passed": 3}


def test_many_deaths_at_import_do_not_import_the_other_files_again_and_again(project):
    project.write("tests/conftest.py", "def pytest_ignore_collect(collection_path): return False")
    for index in range(6):
        project.tests(f"note({index})\ndef test_{index}(): pass", f"tests/test_{index}_fine.py")
        project.tests("os.abort()", f"tests/test_{index}_fatal.py" if index else "tests/test_last.py")
    run = project.run("-n", "0")
    assert run.counts == {"passed": 6, "crashed": 6} and max(map(project.notes.count, project.notes)) <= 3


def test_a_test_whose_id_is_lost_with_its_process_says_so(project):
    project.tests("def test_a(): os.abort()\n@pytest.mark.parametrize('pid', [os.getpid()])\ndef test_b(pid): pass")
    run = project.run("-n", "0")
    assert run.counts == {"crashed": 1, "not_run": 1} and "did not collect it again" in run.output
