"""Nothing is excused by accident: not by a neighbour's retry, a plugin's own retry, or a shared id."""

import pytest

from harness import SUITE

LEAK_CHECKS = {
    "module": "@pytest.fixture(scope='module', autouse=True)\ndef check():\n yield\n %s",
    "session": "@pytest.fixture(scope='session', autouse=True)\ndef check():\n yield\n %s",
    "class": "@pytest.fixture(scope='class', autouse=True)\ndef check():\n yield\n %s",
    "xunit": "def teardown_module():\n %s",
    "finalizer": "def end():\n %s\n@pytest.fixture(autouse=True)\ndef f(request): request.session.addfinalizer(end)",
}
IN_A_THREAD = "[thread := __import__('threading').Thread(target=lambda: 1 / 0), thread.start(), thread.join()]"
EXCUSES = {
    "retry": ("retries = 1", ""),
    "xfail": ("", "@pytest.mark.xfail(reason='r')"),
    "gap": ("", "@pytest.mark.known_gap(reason='r', strict=False)"),
}


def leaking(project, check, mark=""):
    tests = f"class TestAll:\n def test_leaks(self): live.append(1)\n {mark}\n def test_last(self): pass"
    project.tests(f"live = []\n{check}\n{tests}")


@pytest.mark.parametrize(
    ("scope", "excuse"), [*((scope, "retry") for scope in LEAK_CHECKS), ("module", "xfail"), ("class", "gap")]
)
def test_a_shared_fixtures_teardown_is_not_the_last_tests(project, scope, excuse):
    setting, mark = EXCUSES[excuse]
    project.configure(SUITE + setting)
    leaking(project, LEAK_CHECKS[scope] % "assert not live, 'leaked'", mark)
    run = project.run("-n", "1" if scope == "module" else "0")
    assert run.status == 1 and run.counts == {"passed": 2}
    assert "AssertionError: leaked" in run.finding("teardown_failed")["message"]


@pytest.mark.parametrize("fault", ["live and os.abort()", "live and print('LEAK')", f"live and {IN_A_THREAD}"])
def test_a_retry_does_not_excuse_a_teardown_that_fails_in_another_way(project, fault):
    project.configure(SUITE + "retries = 1\nfail-patterns = 'LEAK'\nargs = '-Werror'")
    leaking(project, LEAK_CHECKS["module"] % fault)
    run = project.run("-n", "0")
    assert run.status == 1 and run.finding("teardown_failed")["subject"] == "tests/test_it.py::check"


def test_several_failures_in_one_teardown_are_not_excused_in_a_script_either(project):
    project.configure(SUITE + "[suites.programs]\nscripts = 'tests/test_it.py'")
    project.tests("""
        @pytest.fixture(scope="module")
        def pool(request):
            for _ in range(2): request.addfinalizer(lambda: pytest.fail("leaked"))
        @pytest.mark.xfail(reason="r")
        def test_it(pool): assert 0
        if __name__ == "__main__": pytest.main([__file__])
    """)
    assert project.run("-n", "0").kinds == ["teardown_failed"] * 2


def test_the_teardown_of_one_parameter_is_not_the_next_tests(project):
    project.tests("""
        @pytest.fixture(scope="module", params="ab")
        def pool(request):
            yield
            assert request.param == "b"
        def test_it(pool): pass
    """)
    run = project.run("-n", "0")
    assert run.status == 1 and run.counts == {"passed": 2} and run.kinds == ["teardown_failed"]


RETRYING = {
    "protocol": """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            for _ in range(2):
                reports = runtestprotocol(item, log=False, nextitem=nextitem)
                if not any(report.failed for report in reports): break
            for report in reports: item.ihook.pytest_runtest_logreport(report=report)
            return True
    """,
    "call": """
        def pytest_runtest_call(item):
            try: item.runtest()
            except AssertionError: pass
    """,
    "report": """
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(item, call):
            report = yield
            if report.failed:
                call = pytest.CallInfo.from_call(lambda: item.ihook.pytest_runtest_call(item=item), "call")
                report = pytest.TestReport.from_item_and_call(item, call)
            return report
    """,
}


@pytest.mark.parametrize("plugin", RETRYING)
def test_a_test_that_any_plugin_has_retried_is_flaky(project, plugin):
    project.configure(SUITE + "forbid-flaky = true")
    project.write("tests/conftest.py", RETRYING[plugin])
    project.tests("""
        tries = []
        def test_steady(): pass
        def test_flaky(): tries.append("a"); assert tries.count("a") > 1, "cold cache"
        def test_then_skips(): tries.append("b"); assert tries.count("b") > 1; pytest.skip("no")
    """)
    run = project.run("-n", "0")
    assert run.outcomes == {"test_steady": "passed", "test_flaky": "flaky", "test_then_skips": "failed"}
    assert "cold cache" in run.finding("forbidden_flake")["message"]


REMOVING = {
    "in silence": "def pytest_collection_modifyitems(items): del items[0]",
    "in a wrapper": (
        "import pytest\n@pytest.hookimpl(hookwrapper=True, tryfirst=True)\n"
        "def pytest_collection_modifyitems(items):\n yield\n del items[0]"
    ),
    "by path": "def pytest_ignore_collect(collection_path): return collection_path.name == 'test_bad.py' or None",
    "by option": "def pytest_configure(config): config.option.keyword = 'good'",
    "by path, in a wrapper": (
        "import pytest\n@pytest.hookimpl(wrapper=True)\n"
        "def pytest_ignore_collect(collection_path): return (yield) or collection_path.name == 'test_bad.py' or None"
    ),
    "from a report": (
        "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_make_collect_report():\n"
        " report = (yield).get_result()\n report.result = [each for each in report.result if each.name != 'test_bad']"
    ),
    "by argument": "def pytest_sessionstart(session): session.config.args = ['tests/test_it.py']",
}


@pytest.fixture
def two_files(project):
    project.tests("def test_bad(): assert 0", "tests/test_bad.py")
    project.tests("def test_good(): pass")
    return project


@pytest.mark.parametrize("how", REMOVING)
def test_a_run_from_which_any_plugin_removed_tests_is_partial(two_files, how):
    (two_files.scratch / "picker.py").write_text(REMOVING[how])
    run = two_files.run(PYTHONPATH=str(two_files.scratch), PYTEST_PLUGINS="picker")
    assert run.counts == {"passed": 1} and "removed by" in run.result["filters"][0]
    assert two_files.summary("--expect", "cpu").status == 4


def test_the_project_defines_its_suites_and_an_option_of_its_own_narrows_them(two_files):
    two_files.configure(SUITE + "args = '-k \"not never\"'")
    two_files.tests("def test_never(): pass\ndef test_slow(): pass", "tests/test_more.py")
    two_files.write(
        "conftest.py",
        """
        def pytest_addoption(parser): parser.addoption("--drop", default="bad")
        def pytest_collection_modifyitems(config, items):
            items[:] = [item for item in reversed(items) if config.getoption("drop") not in item.name]
        """,
    )
    whole = two_files.run("--", "-v")
    assert whole.counts == {"passed": 2} and whole.result["filters"] == []
    assert two_files.run("--", "--drop=slow").result["filters"] == ["tests removed by conftest.py under --drop"]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_items_with_one_id_are_each_a_test(project, workers):
    project.configure(SUITE + "retries = 1")
    project.write(
        "tests/conftest.py",
        """
        import os, pytest
        class Case(pytest.Item):
            def runtest(self):
                {"skip": pytest.skip, "fail": pytest.fail, "crash": lambda _: os.abort(), "ok": print}[self.word]("x")
        class Cases(pytest.File):
            def collect(self):
                for word in self.path.read_text().split():
                    case = Case.from_parent(self, name="gemm")
                    case.word = word
                    yield case
        def pytest_collect_file(parent, file_path):
            return Cases.from_parent(parent, path=file_path) if file_path.suffix == ".cases" else None
        """,
    )
    project.write("tests/a.cases", "ok crash skip fail")
    wanted = {"gemm": "passed", "gemm[#2]": "crashed", "gemm[#3]": "skipped", "gemm[#4]": "failed"}
    assert project.run("-n", workers).outcomes == wanted
    assert project.run("--", "tests/a.cases::gemm[#3]").outcomes == {"gemm[#3]": "skipped"}


def test_a_unittest_script_is_judged_by_what_it_ran(project):
    classes = """
        import unittest
        class Empty(unittest.TestCase):
            def check(self): self.fail()
        class Passes(unittest.TestCase):
            def test(self): pass
        class Fails(unittest.TestCase):
            def test(self): self.fail()
        class NoDevice(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest("no device")
            def test(self): pass
        class Some(unittest.TestCase):
            def test(self):
                for n in range(3):
                    with self.subTest(n):
                        if n: self.skipTest("too large")
        class Outer(unittest.TestCase):
            def test(self):
                unittest.TextTestRunner().run(unittest.TestSuite([Passes("test"), Fails("test")]))
                self.skipTest("later")
        def main(*names): unittest.main(defaultTest=names, exit=False)
    """
    endings = {
        "none": ("main('Empty')", "skipped"),
        "class_skipped": ("main('NoDevice')", "skipped"),
        "one_of_two": ("main('Passes', 'NoDevice')", "passed"),
        "subtests": ("main('Some')", "passed"),
        "second_run": ("main('NoDevice'); main('Passes')", "passed"),
        "first_run": ("main('Fails'); main('Passes')", "failed"),
        "inner_test": ("main('Outer')", "skipped"),
        "runner": ("unittest.TextTestRunner().run(Fails('test'))", "failed"),
    }
    project.configure("[suites.main]\nscripts = '*.py'")
    for name, (ending, _) in endings.items():
        project.write(f"{name}.py", f"{classes}    {ending}")
    assert project.run().outcomes == {f"{name}.py": outcome for name, (_, outcome) in endings.items()}


def test_an_ordinary_error_after_a_launch_that_was_only_compiled_fails(real_project):
    platforms = '[platforms.cpu]\ntarget = "cpu"\n[platforms.gpu]\ntarget = "gfx942"\nemulate = "cpu"'
    real_project.configure(SUITE + "emulation-budget = 1", platforms)
    real_project.tests("""
        import torch, triton, triton.language as tl
        @triton.jit
        def fill(pointer): tl.store(pointer + tl.program_id(0) % 8, 0)
        @pytest.fixture
        def launch():
            def launch():
                indices = torch.full((8,), 99, device="cuda")
                fill[(1 << 30,)](indices)
                return indices
            return launch
        def test_typo(launch): launch(); undefined_name
        def test_shape(launch): assert launch().shape == (9,)
        def test_broadcast(launch): launch() + torch.ones(3, device="cuda")
        def test_types(launch): launch().float() @ torch.ones(8, device="cuda").half()
        def test_finally(launch):
            try: x = launch(); undefined_name
            finally: x.tolist()
        def test_size(launch): assert torch.arange(launch().sum()).shape == (0,)
        def test_counts(launch): x = launch(); assert torch.repeat_interleave(x, x, 0).shape == (0,)
        def test_value(launch): assert launch().sum() == 0
        def test_index(launch): torch.ones(8, device="cuda")[launch()]
        def test_mask(launch): x = launch(); assert x[x == 0].shape == (8,)
        def test_expects_an_error(launch):
            with pytest.raises(RuntimeError): launch()
    """)
    outcomes = real_project.emulate("-n", "0").outcomes
    failed = {name: outcome for name, outcome in outcomes.items() if outcome != "compiled"}
    assert failed == {f"test_{name}": "failed" for name in ("typo", "shape", "broadcast", "types", "finally")}
