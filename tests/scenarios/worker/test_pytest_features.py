"""What pytest users rely on keeps working under supervision."""

import pytest

from harness import SUITE


def test_session_fixtures_are_set_up_and_torn_down_once_in_each_worker(project):
    project.tests("""
        @pytest.fixture(scope="session", autouse=True)
        def shared():
            note("up")
            yield
            note("down")
        @pytest.mark.parametrize("i", range(10))
        def test_it(i): pass
    """)
    assert project.run().status == 0
    assert sorted(project.notes) == ["down", "down", "up", "up"]


def test_unittest_classes_subtests_and_capture_fixtures(project):
    project.tests("""
        import logging, unittest
        class TestOld(unittest.TestCase):
            def test_plain(self): self.assertEqual(1, 1)
            @unittest.skip("old")
            def test_skipped(self): pass
            @unittest.expectedFailure
            def test_expected(self): self.fail()
            def test_one_bad_subtest(self):
                for i in range(3):
                    with self.subTest(i=i): self.assertNotEqual(i, 1)
        def test_bad_subtest(subtests):
            with subtests.test("first"): assert False
        def test_only_skipped_subtests(subtests):
            with subtests.test("only"): pytest.skip("no GPU")
        def test_skipped_subtest(subtests):
            with subtests.test("fine"): pass
            with subtests.test("first"): pytest.skip("just this one")
        def test_capture(capfd, caplog):
            os.write(1, b"out"); logging.warning("logged")
            assert capfd.readouterr().out == "out" and "logged" in caplog.text
        @pytest.mark.xfail(run=False, reason="would crash")
        def test_never_run(): pass
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
    """)
    run = project.run()
    assert run.kinds == []
    assert run.outcomes == {
        "test_plain": "passed",
        "test_skipped": "skipped",
        "test_expected": "known_gap",
        "test_one_bad_subtest": "failed",
        "test_bad_subtest": "failed",
        "test_only_skipped_subtests": "skipped",
        "test_skipped_subtest": "passed",
        "test_capture": "passed",
        "test_never_run": "skipped",
        "test_strict": "failed",
    }


def test_a_group_stays_on_one_worker_under_its_own_ids(project):
    project.tests("""
        @pytest.mark.parametrize("group", "ab")
        @pytest.mark.parametrize("i", range(6))
        def test_it(i, group, worker_id): note(group + worker_id)
    """)
    project.write(
        "tests/conftest.py",
        """
        import pytest
        def pytest_collection_modifyitems(items):
            for item in items: item.add_marker(pytest.mark.xdist_group(item.callspec.params["group"]))
        """,
    )
    run = project.run("--", "--dist", "loadgroup")
    assert run.counts == {"passed": 12} and "test_it[0-a]" in run.outcomes
    assert len(set(project.notes)) == 2


def test_the_platforms_worker_count_beats_addopts(project):
    project.configure(
        SUITE + 'args = "-n 57"',
        rest='[tool.pytest.ini_options]\naddopts = "-n 56 -p no:cacheprovider -W error --strict-config"',
    )
    project.tests("def test_it(): note(os.environ['PYTEST_XDIST_WORKER_COUNT'])")
    assert project.run().status == project.run("--", "-n3").status == 0
    assert project.notes == ["2", "3"]


def test_conftest_hooks_and_pytest_settings_apply(project):
    project.write("pytest.ini", "[pytest]\npython_files = check_*.py\naddopts = --doctest-glob=*.txt")
    project.write(
        "tests/conftest.py",
        """
        collect_ignore = ["check_ignored.py"]
        def pytest_generate_tests(metafunc): metafunc.parametrize("size", [1, 2])
        def pytest_terminal_summary(terminalreporter): terminalreporter.write_line("a word from the conftest")
        """,
    )
    project.tests("def test_it(size): pass", "tests/check_it.py")
    project.tests("assert False", "tests/check_ignored.py")
    project.write("tests/guide.txt", ">>> 1 + 1\n2\n")
    run = project.run()
    assert run.outcomes == {"test_it[1]": "passed", "test_it[2]": "passed", "guide.txt": "passed"}
    assert "a word from the conftest" in run.output


def test_a_hook_that_fails_the_session_fails_the_run(project):
    project.write("tests/conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    project.tests("def test_it(): pass")
    run = project.run()
    assert run.status == 1 and run.kinds == ["pytest_failed"]


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize(("fault", "outcome"), [("assert False", "failed"), ("os.abort()", "crashed")])
def test_x_stops_the_whole_run_at_the_first_failure(project, workers, fault, outcome):
    project.configure(SUITE + '[suites.later]\npaths = "later"')
    project.tests(f"def test_a(): pass\ndef test_b(): {fault}\ndef test_c(): pass")
    project.tests("def test_later(): pass", "later/test_later.py")
    run = project.run("-n", workers, "--", "-x")
    assert run.status == 1
    assert run.outcomes == {
        "test_a": "passed",
        "test_b": outcome,
        "test_c": "not_run",
        "later/test_later.py": "not_run",
    }


def test_lf_reruns_the_failures_and_crashes_of_every_suite_and_nothing_else(project):
    project.configure(SUITE + '[suites.fine]\npaths = "fine"')
    project.tests("""
        def test_passes(): pass
        def test_fails(): assert os.environ["MENDED"]
        def test_crashes(): os.environ["MENDED"] or os.abort()
    """)
    project.tests("assert os.environ['MENDED']\ndef test_imported(): pass", "tests/test_import.py")
    project.tests("def test_elsewhere(): pass", "fine/test_fine.py")
    assert project.run("-n", "0", MENDED="").status == 1
    again = project.run("--", "--lf", MENDED="yes")
    assert again.outcomes == dict.fromkeys(["test_fails", "test_crashes", "test_imported"], "passed")
    assert again.status == 0 and again.result["filters"] == ["--lf"]
    assert project.run("--", "--lf", MENDED="yes").counts == {"passed": 5}


def test_pdb_gets_the_terminal_and_no_deadline(project):
    project.configure(SUITE + "timeout = 0.001")
    project.tests("def test_it():\n    answer = 6 * 7\n    assert False")
    run = project.launch("-n", "0", "--", "--pdb").wait(typed="p answer + 1000\nc\n")
    assert "(Pdb) 1042" in run.output and run.outcomes == {"test_it": "failed"}


def test_pytest_timeout_acts_first_and_its_marker_can_allow_longer(project):
    project.configure(SUITE + "timeout = 3")
    project.tests("""
        @pytest.mark.timeout(0.2)
        def test_short(): time.sleep(1000)
        @pytest.mark.parametrize("_", [pytest.param(n, marks=pytest.mark.timeout(n)) for n in (0, 100)])
        def test_long(_): time.sleep(4)
    """)
    run = project.run()
    assert run.outcomes == {"test_short": "failed", "test_long[0]": "passed", "test_long[100]": "passed"}
    assert "Timeout" in run.test("test_short")["reason"]


@pytest.mark.parametrize("isolate", ["none", "file"])
def test_coverage_adds_up_over_batches_and_is_judged_once(project, isolate):
    project.configure(SUITE + f'isolate = "{isolate}"\n[suites.more]\npaths = "more"')
    project.write("library.py", "".join(f"def {name}():\n    return 1\n" for name in "abc"))
    for name, path in zip("abc", ["tests/test_a.py", "tests/test_b.py", "more/test_c.py"], strict=True):
        project.tests(f"import library\ndef test_{name}(): library.{name}()", path)
    whole = project.run("--", "--cov=library", "--cov-fail-under=100")
    assert whole.status == 0 and whole.output.count("TOTAL") == 1 and "100%" in whole.output
    part = project.run("--suite", "main", "--", "--cov=library", "--cov-fail-under=100")
    assert part.status == 1 and part.finding("coverage")["message"] == "83% is under the required 100%"


def test_parameters_from_a_set_run_under_one_recorded_hash_seed(project):
    project.tests("@pytest.mark.parametrize('name', set('abcdefghij'))\ndef test_it(name): pass")
    run = project.run(PYTHONHASHSEED="random")
    assert run.counts == {"passed": 10} and run.kinds == [] and run.result["hash_seed"] == "0"
    assert project.run(PYTHONHASHSEED="7").result["hash_seed"] == "7"


def test_parameters_that_differ_in_each_process_run_in_one(project):
    project.tests("@pytest.mark.parametrize('pid', [os.getpid(), 0])\ndef test_it(pid, bench): note(bench(list))")
    run = project.run()
    assert run.status == 0 and run.counts == {"passed": 2} and len(project.notes) == 2
    assert run.kinds == ["unstable_collection"]


@pytest.mark.parametrize("packaged", [False, True], ids=["plain folders", "packages of one name"])
def test_files_of_one_name_all_run_beside_their_own_helpers(project, packaged):
    for folder in "abc":
        home = f"tests/{folder}/checks" if packaged else f"tests/{folder}"
        project.write(f"{home}/helper.py", f"NAME = {folder!r}")
        importing = "from . import helper" if packaged else "import helper"
        project.tests(f"{importing}\ndef test_{folder}(): assert helper.NAME == {folder!r}", f"{home}/test_ops.py")
        if packaged:
            project.write(f"{home}/__init__.py", "")
    run = project.run()
    assert run.status == 0 and run.outcomes == {"test_a": "passed", "test_b": "passed", "test_c": "passed"}


def test_a_pytest_that_a_test_starts_is_no_part_of_the_run(project):
    project.tests("def test_inner(): assert False", "inner/test_inner.py")
    project.tests("def test_outer(): assert subprocess.call([sys.executable, '-m', 'pytest', 'inner']) == 1")
    run = project.run()
    assert run.status == 0 and run.outcomes == {"test_outer": "passed"}


def test_folders_with_a_clashing_file_or_package_conftest_are_kept_apart_whole(project):
    for folder in "ab":
        project.write(f"tests/{folder}/helper.py", f"NAME = {folder!r}")
        for name in ("own_" + folder, "shared"):
            body = f"import helper\ndef test_{name}_{folder}(): assert helper.NAME == {folder!r}"
            project.tests(body, f"tests/{folder}/test_{name}.py")
        project.write(f"{folder}/checks/__init__.py", "")
        project.tests(f"@pytest.fixture\ndef home(): return {folder!r}", f"{folder}/checks/conftest.py")
        project.tests(f"def test_in_{folder}(home): assert home == {folder!r}", f"{folder}/checks/test_it.py")
    project.configure('[suites.main]\npaths = ["tests", "*/checks"]')
    run = project.run()
    assert run.status == 0 and run.counts == {"passed": 6}


def test_wide_mocks_and_strict_warnings_do_not_reach_the_worker(project):
    project.configure(SUITE + "fail-patterns = 'failed!'", rest='[tool.pytest.ini_options]\nfilterwarnings = "error"')
    project.tests("""
        import logging
        from unittest import mock
        @pytest.fixture(scope="class")
        def mocked():
            with mock.patch("builtins.open", side_effect=OSError), mock.patch("os.write"), mock.patch("os.stat"):
                yield
        @pytest.mark.usefixtures("mocked")
        class TestMocked:
            def test_logs(self, target, tolerance): logging.warning("hello")
            def test_prints(self): print("failed!")
            def test_stdin(self):
                with pytest.raises(OSError, match="stdin"): input()
    """)
    run = project.run("-n", "1")
    assert run.outcomes == {"test_logs": "passed", "test_prints": "failed", "test_stdin": "passed"} and run.kinds == []


def test_a_conftest_that_refuses_an_empty_session_is_content(project):
    project.configure(SUITE + 'isolate = "file"')
    conftest = """
        def pytest_collection_modifyitems(items): assert items
        def pytest_sessionfinish(session, exitstatus): session.exitstatus = 1 if exitstatus == 5 else exitstatus
    """
    project.write("tests/conftest.py", conftest)
    project.tests("def test_it(bench): bench(list)")
    run = project.run()
    assert run.status == 0 and run.counts == {"passed": 1}


def test_junitxml_gets_the_whole_run(project):
    project.tests("def test_a(): pass\ndef test_b(): os.abort()\ndef test_c(): pass")
    run = project.run("-n", "0", "--", "--junitxml=reports/mine.xml")
    assert (project.root / "reports/mine.xml").read_text() == (run.folder / "junit.xml").read_text()


def test_a_listing_leaves_the_last_result_alone(project):
    project.tests("def test_it(): pass")
    passed = project.run().result
    listing = project.run("--", "--collect-only", "-q")
    assert listing.status == 4 and "tests/test_it.py::test_it" in listing.output and listing.result == passed


def test_a_plugin_can_ask_the_scheduler_for_its_config(project):
    project.write("tests/conftest.py", "def pytest_handlecrashitem(sched): sched.config.getoption('verbose')")
    project.tests("def test_a(): os.abort()\ndef test_b(): pass")
    run = project.run()
    assert run.counts == {"passed": 1, "crashed": 1} and run.kinds == []
