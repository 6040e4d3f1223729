"""State that one test leaves behind does not reach the next."""

from harness import SUITE

LEAKY = """
    def test_leaks(tmp_path):
        os.environ["ADDED"] = "a secret"
        os.environ["CHANGED"] = "after"
        del os.environ["REMOVED"]
        os.chdir(tmp_path)
    def test_innocent(request):
        assert [os.environ.get(name) for name in ("ADDED", "CHANGED", "REMOVED")] == [None, "before", "before"]
        assert pathlib.Path.cwd() == request.config.rootpath
"""


def test_a_leak_is_undone_and_named(project):
    project.tests(LEAKY)
    run = project.run("-n", "1", CHANGED="before", REMOVED="before")
    assert run.status == 0 and run.counts == {"passed": 2}
    leak = run.finding("state_leak")
    assert (leak["severity"], leak["subject"]) == ("warning", "tests/test_it.py::test_leaks")
    for said in ("set $ADDED", "changed $CHANGED", "removed $REMOVED", "the working folder"):
        assert said in leak["message"]
    assert "a secret" not in run.output


def test_a_suite_can_turn_the_undoing_off(project):
    project.configure(SUITE + "undo-leaks = false")
    project.tests(LEAKY)
    run = project.run("-n", "1", CHANGED="before", REMOVED="before")
    assert run.outcomes["test_innocent"] == "failed" and "left as it is" in run.finding("state_leak")["message"]


def test_what_a_wider_fixture_or_an_import_sets_is_no_leak(project):
    project.write("tests/library.py", "import os\nos.environ['BY_IMPORT'] = '1'")
    project.tests("""
        @pytest.fixture(scope="class")
        def wide():
            os.environ["BY_FIXTURE"] = "1"
            yield
            del os.environ["BY_FIXTURE"]
            os.environ["BY_TEARDOWN"] = "1"
        class TestWide:
            def test_first(self, wide, monkeypatch):
                monkeypatch.setenv("TIDY", "1")
                import library
            def test_second(self, wide): assert os.environ["BY_FIXTURE"] and os.environ["BY_IMPORT"]
        def test_after(): assert "BY_FIXTURE" not in os.environ and os.environ["BY_TEARDOWN"]
    """)
    run = project.run("-n", "1")
    assert run.status == 0 and run.counts == {"passed": 3} and run.kinds == []


def test_the_frameworks_defaults_are_put_back(real_project):
    real_project.tests("""
        def test_leaks():
            import jax, torch
            torch.set_default_dtype(torch.float64)
            torch.set_default_device("meta")
            torch.set_grad_enabled(False)
            torch.set_float32_matmul_precision("medium")
            jax.config.update("jax_enable_x64", True)
        def test_innocent():
            import jax, torch
            ones = torch.ones(1)
            assert (ones.dtype, ones.device.type, torch.is_grad_enabled()) == (torch.float32, "cpu", True)
            assert torch.get_float32_matmul_precision() == "highest" and jax.numpy.ones(1).dtype == "float32"
    """)
    run = real_project.run("-n", "0")
    assert run.status == 0 and run.counts == {"passed": 2}
    assert run.finding("state_leak")["message"].count("changed") == 5


def test_an_import_that_builds_on_a_temporary_value_does_not_make_it_last(project):
    project.write("tests/library.py", "import os\nos.environ['FLAGS'] += ' --more'")
    project.tests("""
        def test_first(monkeypatch): monkeypatch.setenv("FLAGS", "--for-now"); import library
        def test_second(): assert "FLAGS" not in os.environ
    """)
    run = project.run("-n", "0")
    assert run.counts == {"passed": 2} and run.kinds == []
