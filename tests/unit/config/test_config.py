import dataclasses
import random

import pytest

from harness import CPU, REPOSITORY, SUITE, table
from kernelmatrix.config import load
from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.model.status import Status
from kernelmatrix.system import text_files
from machines import write

SCRIPTS = "[suites.a]\nscripts = 'tests/kernels/*.py'\n"
FLOOR = "[[tool.kernelmatrix.floors]]\nop = 'a'\nreason = 'b'\n"
GPU = "[platforms.a]\ntarget = 'sm_90'\n"


@pytest.mark.parametrize(
    ("text", "key", "said"),
    [
        ("[tool.kernelmatrix]\nplatform = {}", "platform", "did you mean 'platforms'?"),
        ("[tool.kernelmatrix]", "platforms", "is required"),
        ("[platforms.a]\npython = '3.12'", "platforms.a.target", "is required"),
        ("[platforms.a]\ntarget = 'gfx951'", "platforms.a.target", "did you mean 'gfx950'?"),
        ("[platforms.a]\ntarget = 90", "platforms.a.target", "should be a string or a list of strings, not 90"),
        ("[platforms.a]\ntarget = ['gfx950', 'sm_90']", "platforms.a.target", "mixes vendors"),
        ("[platforms.'../a b']\ntarget = 'cpu'", "platforms", "such as 'a_b'"),
        ("[platforms.summary]\ntarget = 'cpu'", "platforms.summary", "keeps for itself"),
        (CPU + "emulate = 'cpu'", "platforms.cpu.emulate", "cpu cannot be emulated"),
        (CPU + GPU + "emulate = true", "platforms.a.emulate", "should be a string"),
        (CPU + GPU + "emulate = 'cpus'", "platforms.a.emulate", "did you mean 'cpu'?"),
        (CPU + GPU + "emulate = 'a'", "platforms.a.emulate", "whose target is cpu"),
        (CPU + GPU + "emulate = 'cpu'\n[platforms.A_emulated]\ntarget = 'cpu'", "platforms.a.emulate", "has that name"),
        (
            CPU + "[targets.sm_110]\nvendor = 'nvidia'\n[platforms.a]\ntarget = 'sm_110'\nemulate = 'cpu'",
            "platforms.a.emulate",
            "needs the limits",
        ),
        (CPU + SUITE + "metrics = { format = 'csv' }", "suites.main.metrics", "has no meaning"),
        (CPU + SCRIPTS + "metrics = { op = 'a' }", "suites.a.metrics[0]", "needs either `pattern` or `format`"),
        (CPU + SCRIPTS + "metrics = { pattern = '(.*) ms' }", "suites.a.metrics[0].pattern", "a group called `value`"),
        (CPU + SCRIPTS + "metrics = { pattern = '(?P<value>.*)' }", "suites.a.metrics[0].pattern", "called `unit`"),
        (CPU + SCRIPTS + "metrics = { format = 'md', variants = 'a' }", "suites.a.metrics[0].format", "markdown"),
        (
            CPU + "[tool.kernelmatrix.ops.a]\nbaseline = 'eagre'\nimpls = { eager = 'torch' }",
            "ops.a.baseline",
            "'eager'?",
        ),
        (CPU + FLOOR + "metric = 'time'\nat-most = 5", "floors[0].at-most", "needs a unit"),
        (CPU + FLOOR + "at-least = '5 parsecs'", "floors[0].at-least", "unknown unit"),
        (CPU + FLOOR + "at-least = 0.8\nof = { op = 'b' }", "floors[0].metric", "is required"),
        (CPU + "[tool.kernelmatrix.compare]\nthreshold = 5", "compare.threshold", "between 0 and 1"),
        (CPU + SUITE + "emulation-budget = 0", "suites.main.emulation-budget", "above 0"),
        (CPU + SUITE + "emulation-autotune = 'al'", "suites.main.emulation-autotune", "did you mean 'all'?"),
        (CPU + "[platforms.CPU]\ntarget = 'cpu'", "platforms", "differ only in case"),
        (CPU + "[platforms.a]\nextends = 'cpuu'", "platforms.a.extends", "did you mean 'cpu'?"),
        (CPU + "[platforms.a]\nextends = ['cpu']", "platforms.a.extends", "should be a string"),
        (CPU + "extends = 'cpu'", "platforms.cpu.extends", "a cycle: cpu extends cpu"),
        (
            "[platforms.a]\nextends = 'b'\n[platforms.b]\nextends = 'c'\n[platforms.c]\nextends = 'a'",
            "platforms.a.extends",
            "a cycle: a extends b extends c extends a",
        ),
        ("[platforms.a]\nextends = 'cpu'\n" + CPU + "shards = 0", "platforms.cpu.shards", "should be from 1"),
        (CPU + SUITE + "timeout = { cpuu = 5 }", "suites.main.timeout", "did you mean 'cpu'?"),
        (CPU + SUITE + "timeout = { cpu = 0 }", "suites.main.timeout.cpu", "above 0"),
        (CPU + "[suites.a]\npaths = 'tests::test_it'", "suites.a.paths", "should be a file and a test in it"),
        (CPU + "[suites.a]\npaths = 'test_no.py::test_it'", "suites.a.paths", "matches nothing"),
        (CPU + "python = 3.10", "platforms.cpu.python", "not 3.1"),
        (CPU + "python = '>>3'", "platforms.cpu.python", "neither a version range"),
        (CPU + "constraints = 'pyproject.tml'", "platforms.cpu.constraints", "did you mean 'pyproject.toml'?"),
        (CPU + "install = ['torch']", "platforms.cpu.install[0]", "should be a table"),
        (CPU + "install = [{ package = 'a' }]", "platforms.cpu.install[0].package", "did you mean 'packages'?"),
        (CPU + "install = [{ packages = 'torch triton' }]", "platforms.cpu.install[0].packages", "not a requirement"),
        (CPU + "install = [{ command = 'make', no-deps = true }]", "platforms.cpu.install[0].no-deps", "goes with"),
        (CPU + "env = { A = true }", "platforms.cpu.env.A", "should be a string, not true"),
        (CPU + "workers_per_device = 0", "platforms.cpu.workers-per-device", "from 1"),
        (CPU + "[suites.a]\npaths = 'test/kernel'", "suites.a.paths", "did you mean 'tests/kernels'?"),
        (CPU + "[suites.a]\npaths = 'tests/*.cu'", "suites.a.paths", "'tests/*.cu' matches nothing"),
        (CPU + "[suites.a]\npaths = '../other'", "suites.a.paths", "outside the project"),
        (CPU + "[suites.a]\nscripts = 'tests'", "suites.a.scripts", "is a folder"),
        (CPU + "[suites.a]\ntimeout = 1", "suites.a", "needs either `paths`"),
        (CPU + SUITE + "timeout = '5m'", "suites.main.timeout", "number of seconds"),
        (CPU + SUITE + "timeout = nan", "suites.main.timeout", "number of seconds"),
        (CPU + SUITE + "platforms = 'cpus'", "suites.main.platforms", "did you mean 'cpu'?"),
        (CPU + SUITE + "platforms = []", "suites.main.platforms", "would run nowhere"),
        (CPU + SUITE + "requires = 'tritn'", "suites.main.requires", "did you mean 'triton'?"),
        (CPU + SUITE + "isolate = 'files'", "suites.main.isolate", "did you mean 'file'?"),
        (CPU + SUITE + "fail-patterns = '('", "suites.main.fail-patterns", "not a regular expression"),
        (CPU + SUITE + "exclude = [{ paths = 'tests' }]", "suites.main.exclude[0].reason", "is required"),
        (CPU + SUITE + "variants.'a/b' = {}", "suites.main.variants", "unsafe as a path"),
        (CPU + "[[gaps]]\ntests = 'tests'\nreason = ' '", "gaps[0].reason", "is required"),
        (CPU + "[targets.new]\nfeatures = 'x'", "targets.new.vendor", "is required"),
        (CPU + "[targets.sm_90]\nlimits.shared = 1", "targets.sm_90.limits.shared", "did you mean 'shared-memory'?"),
    ],
)
def test_a_mistake_names_its_key(resolve, text, key, said):
    with pytest.raises(KernelmatrixError) as refusal:
        resolve(text)
    finding = refusal.value.finding
    assert (finding.status, finding.subject) == (Status.WRONG_USAGE, f"tool.kernelmatrix.{key}")
    assert said in finding.message


@pytest.mark.parametrize(
    ("written", "name"), [("GFX950", "gfx950"), ("sm90", "sm_90"), ("SM-100", "sm_100"), ("TPU v5e", "v5e")]
)
def test_ordinary_spellings_of_a_target(resolve, written, name):
    assert resolve(f"[platforms.a]\ntarget = '{written}'").platforms["a"].targets[0].name == name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(resolve, tmp_path, encoding, newline):
    text = "# é\n" + CPU + SUITE
    clean = resolve(text)
    (tmp_path / "pyproject.toml").write_bytes(table(text).replace("\n", newline).encode(encoding))
    assert load(tmp_path / "tests/kernels") == clean


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"\n# caf\xe9", "pyproject.toml:2: is not UTF-8"),
        (b"[tool.kernelmatrix", "is not valid TOML"),
        (b"a = " + b"[" * 5000, "is not valid TOML"),
        (b"[tool.kernel-matrix]", r"is \[tool.kernel-matrix\] a misspelling"),
        (b"#" * (text_files.MAX_BYTES + 1), "over the limit of 16 MiB"),
    ],
    ids=["latin-1", "syntax", "nesting", "table", "size"],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, data, said):
    (tmp_path / "pyproject.toml").write_bytes(data)
    with pytest.raises(KernelmatrixError, match=said):
        load(tmp_path)


def test_one_string_stands_for_a_list_and_paths_are_tidied(resolve, tmp_path):
    write(tmp_path / "ops/[a].py", "")
    one = resolve(CPU + "install = { packages = 'jax', no_deps = true }\n[suites.a]\npaths = '.\\tests\\'")
    many = "install = [{ packages = ['jax'], no-deps = true }]\n[suites.a]\npaths = ['tests', 'tests/**/*.py']"
    assert one == resolve(CPU + many)
    assert resolve(CPU + "[suites.a]\nscripts = 'ops/[a].py'").suites["a"].paths == ("ops/[a].py",)


def test_a_glob_leaves_out_what_nobody_means_by_it(resolve, tmp_path):
    for name in ("data.json", "conftest.py", "__init__.py", "__pycache__/a.pyc", "test_b.py"):
        write(tmp_path / "tests" / name, "")
    assert resolve(CPU + "[suites.a]\npaths = 'tests/*'").suites["a"].paths == ("tests/kernels", "tests/test_b.py")


def test_a_target_can_be_amended_or_modelled_on_another(resolve):
    matrix = resolve("""
        [targets.GFX942]
        backends = ["torch", "flydsl"]
        limits.shared_memory = 1024
        [targets.sm_110]
        like = "sm_100"
        [platforms.amended]
        target = "gfx942"
        [platforms.modelled]
        target = "sm110"
    """)
    (amended,), (modelled,) = (platform.targets for platform in matrix.platforms.values())
    assert (amended.fp8, amended.limits["shared_memory"], amended.limits["wave"]) == ("float8_e4m3fnuz", 1024, 64)
    assert "flydsl" in matrix.vocabulary.needs and not amended.has("triton")
    assert (modelled.vendor, modelled.arch, modelled.has("mxfp4")) == ("nvidia", "sm_110", True)


def test_extending_a_platform_is_the_same_as_writing_its_keys_out(resolve):
    base = """
        [platforms.a]
        target = "sm_90"
        emulate = "cpu"
        runner = ["self-hosted", "h100"]
        install = { packages = "torch", no-deps = true }
        env = { KEPT = "a", CHANGED = "a" }
    """
    extended = """
        [platforms.c]
        extends = "b"
        emulate = ""
        install = { command = "make" }
        [platforms.b]
        extends = "a"
        target = "sm_100"
        runner = "b200"
        env = { CHANGED = "b" }
    """
    written_out = """
        [platforms.c]
        target = "sm_100"
        runner = "b200"
        install = { command = "make" }
        env = { KEPT = "a", CHANGED = "b" }
        [platforms.b]
        target = "sm_100"
        emulate = "cpu"
        runner = "b200"
        install = { packages = "torch", no-deps = true }
        env = { KEPT = "a", CHANGED = "b" }
    """
    matrix = resolve(CPU + extended + base)
    assert matrix == resolve(CPU + written_out + base)
    assert list(matrix.platforms) == ["cpu", "c", "b", "a", "b_emulated", "a_emulated"]


@pytest.mark.parametrize(
    ("timeout", "cpu", "native", "emulated"),
    [
        ("5", 5, 5, 5),
        ("{ nvidia = 7 }", 600, 7, 7),
        ("{ default = 5, emulated = 9, SM90 = 7 }", 5, 7, 9),
        ("{ a = 7, emulated = 9 }", 600, 7, 7),
    ],
)
def test_the_first_timeout_that_fits_a_platform_applies(resolve, timeout, cpu, native, emulated):
    matrix = resolve(CPU + GPU + "emulate = 'cpu'\n" + SUITE + f"timeout = {timeout}")
    sessions = matrix.platforms.values()
    timeouts = [matrix.suites["main"].timeout_on(session.native.name, session.targets[0]) for session in sessions]
    assert timeouts == [cpu, native, emulated]


def test_the_matrix_is_immutable_all_the_way_down():
    def check(value):
        if dataclasses.is_dataclass(value):
            with pytest.raises(dataclasses.FrozenInstanceError):
                value.anything = 1
            value = vars(value)
        else:
            assert not isinstance(value, (list, dict, set))
        for each in value.values() if hasattr(value, "values") else value if isinstance(value, tuple) else ():
            check(each)

    check(load(REPOSITORY))


def test_no_value_under_any_key_gives_a_traceback(resolve):
    chance = random.Random(0)
    values = ["''", "'x'", "'cpu'", "-1", "1.5", "true", "[]", "['']", "[1]", "[[]]", "{}", "{ a = 1 }", "[{}]"]
    values += ['"\\u0000"', "'/'", "'**'", "'\"'", "1979-05-27", "9" * 30, "'" + "a" * 5000 + "'"]
    sections = {
        "[tool.kernelmatrix]\n%s\n" + CPU: "results targets upstreams suites gaps tolerances",
        CPU + "%s": "extends python constraints inherit install install-project frameworks env tags emulate",
        CPU + SUITE + "%s": "platforms tiers requires devices exclude env args variants timeout retries preload",
        CPU + "[suites.a]\n%s": "paths scripts",
        CPU + "[targets.a]\nvendor = 'b'\n%s": "like arch device features backends limits detect mask",
        CPU + "[[gaps]]\nreason = 'r'\ntests = 't'\n%s": "platforms error outcome strict",
    }
    refused = 0
    for _ in range(1000):
        template, keys = chance.choice(list(sections.items()))
        try:
            resolve(template % f"{chance.choice(keys.split())} = {chance.choice(values)}")
        except KernelmatrixError as refusal:
            refused += refusal.finding.subject.startswith("tool.kernelmatrix")
    assert refused > 500
