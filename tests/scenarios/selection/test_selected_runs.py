"""`--record` and `--changed` with the rest of the product: summaries, shards, scripts, coverage and real frameworks."""

import json
import shutil

import jsonschema
import pytest

from harness import CPU, SUITE
from kernelmatrix import schemas

LIBRARY = "def one(): return 1\ndef two(): return 2\n"
TESTS = """
    import library

    @pytest.mark.parametrize("number", range(4))
    def test_one(number): assert library.one() == 1
    def test_two(): assert library.two() == 2
"""
ONES = {f"test_one[{number}]" for number in range(4)}


@pytest.fixture
def library(project):
    project.write("library.py", LIBRARY)
    project.write("conftest.py", "")
    project.tests(TESTS)
    return project


def edit(project, old, new, path="library.py"):
    file = project.root / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_selected_run_is_green_only_for_a_summary_or_a_plan_that_asks_for_it(library):
    library.write("noxfile.py", "import kernelmatrix.nox\nkernelmatrix.nox.register()")
    commit = library.commit()
    recorded = library.run("--record")
    jsonschema.validate(json.loads((recorded.folder / "test-map.json").read_text()), schemas.schema_for("test-map"))
    assert recorded.result["filters"] == []
    shutil.move(library.root / "results", library.root / "main")
    edit(library, "def two", "# A comment.\ndef two")

    run = library.run("--changed", "--map", "main")
    left_out = f"5 unchanged tests left out, which last passed on {commit[:10]}"
    assert (run.status, run.result["tests"], run.kinds) == (0, [], []) and left_out in run.output
    assert library.summary("--expect", "cpu").finding("missing_result")["message"].endswith("ran with --changed")
    summary = library.summary("--expect", "cpu", "--changed")
    assert summary.status == 0 and left_out in summary.result["headline"]

    library.command("matrix")
    assert library.summary().status == 4
    (job,) = library.command("matrix", "--changed", "--map", "main", "--json").json["jobs"]
    assert job["args"] == "-s cpu -- --changed --map main"
    edit(library, "return 2", "return 1 + 1")
    assert library.nox("--no-venv", *job["args"].split()).outcomes == {"test_two": "passed"}
    assert library.summary().status == 0


def test_the_maps_of_shards_merge_and_shards_split_the_selected_tests(library):
    for shard in ("1/2", "2/2"):
        library.run("--record", "--shard", shard, "-n0")
    maps = shutil.move(library.root / "results", library.scratch / "maps")
    edit(library, "return 1", "return +1")
    for shard in ("1/2", "2/2"):
        library.run("--changed", "--map", str(maps), "--shard", shard, "-n0")
    parts = [json.loads(path.read_text()) for path in library.root.glob("results/*/result.json")]
    assert [len(part["tests"]) for part in parts] == [2, 2]
    summary = library.summary("--expect", "cpu", "--changed")
    assert summary.status == 0 and summary.result["headline"].startswith("4 passed on cpu; 1 unchanged test left out")


def test_what_did_not_pass_or_cannot_be_traced_runs_again(library):
    library.tests(
        """
        import multiprocessing

        def test_fails(): assert False
        def test_skips(): pytest.skip("not here")
        def test_crashes(): os.abort()
        def test_subprocess(): subprocess.run([sys.executable, "library.py"], check=True)
        def test_harmless_program(): subprocess.run(["uname"], check=True)
        def test_own_tracer(): sys.settrace(None)

        def test_spawns():
            child = multiprocessing.get_context("spawn").Process(target=print)
            child.start()
            child.join()
        """,
        "tests/test_odd.py",
    )
    library.run("--record", "-n0")
    unpassed = {"test_fails", "test_skips", "test_crashes"}
    run = library.run("--changed", "-n0")
    assert set(run.outcomes) == unpassed
    assert run.test("test_crashes")["why_chosen"] == "its recorded outcome is crashed"

    edit(library, "return 2", "return +2")
    run = library.run("--changed", "-n0")
    assert set(run.outcomes) - {"test_own_tracer"} == {*unpassed, "test_two", "test_subprocess", "test_spawns"}
    assert run.test("test_spawns")["why_chosen"] == "it starts a subprocess from test_odd, and library.py has changed"


def test_a_map_that_is_missing_damaged_or_unfit_runs_everything_and_says_why(library):
    def why(*args, **env):
        run = library.run("--changed", "-n0", *args, **env)
        assert (run.status, run.counts["passed"]) == (0, 5)
        return run.finding("unusable_map")["message"]

    assert "results has no test map of cpu" in why()
    path = library.run("--record", "-n0").folder / "test-map.json"
    text = path.read_text()
    assert library.run("--changed", "-n0", "--", "-x", "-k", "one", "tests").result["unchanged"]["count"] == 4
    assert "pytest's options was none in the recorded run, and is -Werror here" in why("--", "-Werror")
    assert "$TRITON_DEBUG has changed" in why(TRITON_DEBUG="1")
    for broken, message in {
        text[:100]: "is damaged",
        json.dumps({**json.loads(text), "inputs": []}): "is damaged",
        text.replace('"format":1', '"format":2'): "has format 2",
        text.replace('"session":"cpu"', '"session":"cpu_emulated"'): "no test map of cpu, only of cpu_emulated",
        text.replace('"pytest":"', '"pytest":"0'): "pytest was 0",
    }.items():
        path.write_text(broken)
        assert message in why()
    for args in (["--changed", "--record"], ["--map", "results"], ["--changed", "--sample", "1"]):
        assert library.command("run", "cpu", *args).status == 2


def test_an_error_that_belongs_to_no_test_is_not_selected_away(library):
    fixture = "import pytest\n@pytest.fixture(scope='session', autouse=True)\ndef shared():\n    yield\n    1 / 0"
    library.write("conftest.py", fixture)
    assert library.run("--record", "-n0").status == 1
    run = library.run("--changed", "-n0")
    assert run.status == 1 and "the recorded run failed with teardown_failed" in run.finding("unusable_map")["message"]


def test_scripts_and_isolated_files_of_a_warm_start(library):
    library.configure(f'{SUITE}isolate = "file"\npreload = ["library"]\n[suites.scripts]\nscripts = ["bench/*"]')
    library.write("library.py", f"{LIBRARY}def set_up(): print()\nset_up()\n")
    prelude = "import sys\nsys.path.append('.')\nimport library\n"
    library.write("bench/one.py", f"{prelude}def main(): library.one()\nif __name__ == '__main__': main()")
    library.write("bench/two.py", f"{prelude}SIZE = 2\nassert library.two() == SIZE")
    library.write("bench/shell.sh", "true")
    assert library.run("--record").status == 0

    def chosen_after(old, new, path="library.py"):
        edit(library, old, new, path)
        chosen = set(library.run("--changed").outcomes)
        edit(library, new, old, path)
        return chosen - {"bench/shell.sh"}, "bench/shell.sh" in chosen

    assert chosen_after("return 1", "return +1") == ({*ONES, "bench/one.py"}, True)
    assert chosen_after("SIZE = 2", "SIZE = 3", "bench/two.py") == ({"bench/two.py"}, True)
    assert chosen_after("print()", "print(1)") == ({*ONES, "test_two", "bench/one.py", "bench/two.py"}, True)


def test_coverage_is_the_same_beside_a_recording(library):
    def covered(*args):
        library.run(*args, "--", "--cov=.", f"--cov-report=json:{library.scratch}/coverage.json")
        files = json.loads((library.scratch / "coverage.json").read_text())["files"]
        return {path: file["executed_lines"] for path, file in files.items()}

    assert covered() == covered("--record")
    edit(library, "return 2", "return +2")
    assert library.run("--changed").outcomes == {"test_two": "passed"}


def test_an_installed_copy_stands_for_its_source(library):
    library.write("src/package/__init__.py", LIBRARY)
    library.write("library.py", "from package import one, two")
    site = library.scratch / "site-packages"
    shutil.copytree(library.root / "src", site)
    assert library.run("--record", "-n0", PYTHONPATH=str(site)).status == 0
    edit(library, "return 2", "return +2", "src/package/__init__.py")
    shutil.copytree(library.root / "src", site, dirs_exist_ok=True)
    assert library.run("--changed", "-n0", PYTHONPATH=str(site)).outcomes == {"test_two": "passed"}


KERNELS = """
    import triton, triton.language as tl

    STEP = tl.constexpr(1)
    CONFIGS = [triton.Config({}, num_warps=warps) for warps in (1, 2)]

    @triton.jit
    def step(value): return value + STEP

    @triton.autotune(CONFIGS, key=[])
    @triton.jit
    def up(x): tl.store(x, step(tl.load(x)))

    @triton.jit
    def down(x): tl.store(x, tl.load(x) - 1)

    def move(x, is_up):
        if is_up:
            up[(1,)](x)
        else:
            down[(1,)](x)
        return x.item()
"""


def test_a_kernel_reaches_the_tests_that_launched_it_with_its_helpers_and_constants(real_project):
    real_project.configure(platforms=f'{CPU}[platforms.gpu]\ntarget = "sm_90"\nemulate = "cpu"\n')
    real_project.write("library.py", KERNELS)
    real_project.write("conftest.py", "")
    real_project.tests("""
        import torch, library

        @pytest.mark.parametrize("again", [1, 2])
        def test_up(again): assert library.move(torch.zeros(1, device="cuda"), True) == 1
        def test_down(): assert library.move(torch.zeros(1, device="cuda"), False) == -1
    """)
    assert real_project.emulate("--record", "-n0").status == 0
    edit(real_project, "constexpr(1)", "constexpr(2)")
    run = real_project.emulate("--changed", "-n0")
    assert run.outcomes == {"test_up[1]": "failed", "test_up[2]": "failed"}
    assert "2 chosen: library.py::STEP has changed" in run.output

    edit(real_project, "constexpr(2)", "constexpr(1)")
    edit(real_project, "- 1", "- 2")
    assert real_project.emulate("--changed", "-n0").outcomes == {"test_down": "failed"}


def test_a_function_that_jax_traces_once_reaches_every_test_that_uses_it(project, python_of):
    """This also covers `sys.monitoring`, which Python has from 3.12."""
    project.python = python_of("newest_jax")
    project.write("library.py", f"import jax\n{LIBRARY}@jax.jit\ndef plus_one(x): return x + one()")
    project.write("conftest.py", "")
    project.tests("""
        import library

        @pytest.mark.parametrize("again", [1, 2])
        def test_jitted(again): assert library.plus_one(1.0) == 2

        @pytest.mark.parametrize("name", ["one", "one", "two"])
        def test_by_name(name): assert sys.modules["library"].__dict__[name]()
    """)
    assert project.run("--record", "-n0").status == 0
    edit(project, "return 1", "return +1")
    chosen = set(project.run("--changed", "-n0").outcomes)
    assert chosen == {"test_jitted[1]", "test_jitted[2]", "test_by_name[one0]", "test_by_name[one1]"}
