"""One project is recorded once. Each case edits a copy of it, and checks exactly which tests `--changed` then runs."""

import os
import shutil

import pytest

from harness import Project
from machines import Machine

FILES = {
    "lib/__init__.py": """
        from .ops import add as plus

        __all__ = ["DOUBLE_BLOCK"]
        __all__.extend(["ops"])
    """,
    "lib/constants.py": """
        BLOCK = 4
        DOUBLE_BLOCK = 2 * BLOCK
        BY_NAME = 7
        SEED = 1
    """,
    "lib/ops.py": """
        import functools, json, pathlib
        from . import constants
        from .constants import DOUBLE_BLOCK

        def add(a, b): return a + b
        def subtract(a, b): return a - b
        def unused(): return 0
        def either(kind, a, b): return add(a, b) if kind == "add" else subtract(a, b)
        def blocks(size): return size // DOUBLE_BLOCK
        def largest(values): return max(values)

        def slow_square(number): return number * number
        @functools.cache
        def square(number): return slow_square(number)

        _CUBES = {}
        def slow_cube(number): return number ** 3
        def cube(number):
            if number not in _CUBES:
                _CUBES[number] = slow_cube(number)
            return _CUBES[number]

        @functools.cache
        def tuning(): return json.loads((pathlib.Path(__file__).parent / "tuning.json").read_text())

        def list_sizes(): return [size for size in (16, 32)]
        SIZES = list_sizes()
    """,
    "lib/registry.py": """
        import random
        from .constants import SEED

        random.seed(SEED)
        _BUILDERS, _BUILT = {}, {}

        def register(builder):
            _BUILDERS[builder.__name__] = builder
            return builder

        def get(name):
            if name not in _BUILT:
                _BUILT[name] = _BUILDERS[name]()
            return _BUILT[name]
    """,
    "lib/builders.py": """
        from .registry import register

        @register
        def build_table(): return [1, 2]
    """,
    "lib/lazy.py": "LIMIT = 3\ndef limit(): return LIMIT\n",
    "lib/tuning.json": '{"warps": 4}',
    "lib/unread.json": "{}",
    "tools/plot.py": "print(1)\n",
    "docs/index.md": "Words.\n",
    "setup.py": "NAME = 'lib'\n",
    "conftest.py": """
        import pytest

        def make_weights(): return [1.0]

        @pytest.fixture(scope="session")
        def weights(): return make_weights()

        @pytest.fixture
        def size(): return 16

        @pytest.fixture
        def tolerance(request): return getattr(request.module, "TOLERANCE", 0)
    """,
    "tests/a.txt": "a",
    "tests/b.txt": "b",
    "tests/test_ops.py": """
        import importlib, os, pathlib, threading
        import pytest
        import lib
        from lib import builders, ops, registry

        twice = pytest.mark.parametrize("again", [1, 2])

        def test_add(): assert ops.either("add", 1, 2) == 3
        def test_subtract(): assert ops.either("subtract", 1, 2) == -1
        def test_alias(): assert lib.plus(1, 1) == 2
        def test_blocks(size): assert ops.blocks(size) == 2
        def test_largest(): assert ops.largest([1, 2]) == 2
        def test_sizes(): assert ops.SIZES == [16, 32]
        def test_variable(): assert os.environ.get("BACKEND") != "broken"

        def test_thread():
            thread = threading.Thread(target=lambda: ops.largest([1]))
            thread.start()
            thread.join()

        def test_by_name(): assert getattr(importlib.import_module("lib.constants"), "BY" + "_NAME") == 7

        @twice
        def test_square(again): assert ops.square(3) == 9
        @twice
        def test_cube(again): assert ops.cube(2) == 8
        @twice
        def test_tuning(again): assert ops.tuning()["warps"] == 4
        @twice
        def test_registry(again): assert registry.get("build" + "_table") == [1, 2]
        @twice
        def test_weights(again, weights): assert weights == [1.0]

        @twice
        def test_lazy(again):
            from lib import lazy
            assert lazy.limit() == 3

        @pytest.mark.parametrize("name", "ab")
        def test_data(name): assert pathlib.Path(f"tests/{name}.txt").read_text() == name
    """,
    "lib/api.py": "from .ops import add as combine\n",
    "lib/backends.py": "from .cuda import ops as _cuda\nfrom .hip import ops as _hip\n",
    "lib/cuda/ops.py": "",
    "lib/hip/ops.py": "",
    "lib/table.json": "1",
    "lib/pooled.json": "1",
    "lib/shared.py": """
        import functools, json
        from concurrent.futures import ThreadPoolExecutor

        __all__ = ["norm"]

        def read_table(): return json.load(open("lib/table.json"))
        table = functools.cache(read_table)

        def read(path): return json.load(open(path))
        @functools.cache
        def pooled():
            with ThreadPoolExecutor() as pool:
                return list(pool.map(read, ["lib/pooled.json"]))

        def norm(x, *, eps=1): return x
    """,
    "tests/test_shared.py": """
        import os
        from unittest import mock
        import pytest
        from lib import backends, shared

        api = pytest.importorskip("lib.api")
        TOLERANCE = 5
        twice = pytest.mark.parametrize("again", [1, 2])

        @pytest.fixture(scope="module")
        def inner(): return 11

        @pytest.fixture(scope="module")
        def outer(request): return request.getfixturevalue("inner")

        def test_inner(inner, outer): assert outer == 11
        def test_outer(outer): assert outer == 11
        def test_api(): assert api.combine(1, 1) == 2
        def test_tolerance(tolerance): assert tolerance == 5
        def test_listing(): assert "MAX_TOKENS" in list(os.environ)
        def test_after_a_listing(): assert os.getenv("MAX_TOKENS") == "1"

        def test_refused_call():
            with pytest.raises(TypeError):
                shared.norm(1, 2)

        def test_patched_os():
            with mock.patch("os.lstat"), mock.patch("os.path.abspath"), mock.patch("os.getcwd") as getcwd:
                assert open("tests/a.txt").read() == "a"
            getcwd.assert_not_called()

        @twice
        def test_table(again): assert shared.table() == 1
        @twice
        def test_pooled(again): assert shared.pooled() == [1]
    """,
    "tests/caf\udce9.txt": "",
    "tests/test_classes.py": """
        class Base:
            def test_inherited(self): assert self.width > 0

        class TestNarrow(Base):
            width = 1
            def test_own(self): assert True

        class TestWide(Base):
            width = 64
    """,
}
ALL = "all"


def both(name):
    return f"test_{name}[1] test_{name}[2]"


NARROW = "TestNarrow::test_inherited TestNarrow::test_own"
# The file, the old text, the new text, and the tests that must run. With no old text, the new text is added at the end.
EDITS = {
    "comment": ("lib/ops.py", "def add(a, b):", "# Adds.\n\n\ndef add(a,   b):", ""),
    "moved function": ("lib/ops.py", "def unused(): return 0\n", "", ""),
    "comment in the build": ("setup.py", "", "# A comment.", ""),
    "declared file": ("docs/index.md", "", "More words.", ""),
    "file that nothing imports": ("tools/plot.py", "1", "2", ""),
    "function": ("lib/ops.py", "a + b", "b + a", "test_add test_alias test_api"),
    "other branch": ("lib/ops.py", "a - b", "-b + a", "test_subtract"),
    "renamed import": ("lib/__init__.py", "import add", "import subtract", "test_alias"),
    "constant behind a constant": ("lib/constants.py", "BLOCK = 4", "BLOCK = 5", "test_blocks"),
    "constant with a computed name": ("lib/constants.py", "= 7", "= 8", "test_by_name"),
    "new name that hides a builtin": ("lib/ops.py", "", "max = min", "test_largest test_thread"),
    "table from a pure function": ("lib/ops.py", "(16, 32)", "(16, 64)", "test_sizes"),
    "behind a cache": ("lib/ops.py", "number * number", "number ** 2", both("square")),
    "behind a dict": ("lib/ops.py", "number ** 3", "number ** 4", both("cube")),
    "behind a registry": ("lib/builders.py", "[1, 2]", "[1, 3]", both("registry")),
    "data behind a cache": ("lib/tuning.json", "4", "8", both("tuning")),
    "data of one case": ("tests/b.txt", "b", "c", "test_data[b]"),
    "behind a session fixture": ("conftest.py", "[1.0]", "[2.0]", both("weights")),
    "fixture": ("conftest.py", "return 16", "return 17", "test_blocks"),
    "overriding fixture": ("tests/test_classes.py", "", "def size(): pass", f"{NARROW} TestWide::test_inherited"),
    "marks of a file": ("tests/test_classes.py", "", "pytestmark = []", f"{NARROW} TestWide::test_inherited"),
    "late import": ("lib/lazy.py", "", "BROKEN = 1 / 0", both("lazy")),
    "attribute of a test class": ("tests/test_classes.py", "width = 1\n", "width = 0\n", NARROW),
    "one method": ("tests/test_classes.py", "assert True", "assert 1", "TestNarrow::test_own"),
    "new test": ("tests/test_ops.py", "", "def test_new(): ops.unused()", "test_new"),
    "new test file": ("tests/test_more.py", "", "from lib.ops import add\ndef test_more(): add(1, 1)", "test_more"),
    "import behind a module object": ("lib/api.py", "import add", "import subtract", "test_api"),
    "data behind a cache that a call makes": ("lib/table.json", "1", "2", both("table")),
    "data that a cache reads in a thread": ("lib/pooled.json", "1", "2", both("pooled")),
    "constant that a conftest reads": ("tests/test_shared.py", "TOLERANCE = 5", "TOLERANCE = 1", "test_tolerance"),
    "fixture that is asked for by name": ("tests/test_shared.py", "return 11", "return 12", "test_inner test_outer"),
    "signature": ("lib/shared.py", "*, eps", "eps", "test_refused_call test_by_name"),
    "exports, which only a computed name may read": ("lib/shared.py", '["norm"]', '["norm", "read"]', "test_by_name"),
    "one of two imports of the same name": ("lib/backends.py", "from .hip import ops as _hip", "", ALL),
    "order of imports": ("lib/backends.py", "from .cuda", "from .hip import ops\nfrom .cuda", ALL),
    "new setup function": ("tests/test_classes.py", "", "def setup_function(): pass", ALL),
    "constant in an effect": ("lib/constants.py", "SEED = 1", "SEED = 2", ALL),
    "function that an import calls": ("lib/registry.py", "return builder", "return builder or None", ALL),
    "new effect": ("tests/test_classes.py", "", "import os\nos.environ['A'] = '1'", ALL),
    "new autouse fixture": ("conftest.py", "", "@pytest.fixture(autouse=True)\ndef everywhere(): pass", ALL),
    "new hook": ("conftest.py", "", "def pytest_runtest_setup(): pass", ALL),
    "first import of a package": ("lib/lazy.py", "", "import execnet", ALL),
    "new conftest": ("tests/conftest.py", "", "", ALL),
    "file that no test read": ("lib/unread.json", "{}", "[]", ALL),
    "new native source": ("lib/kernel.cu", "", "int a;", ALL),
    "build": ("setup.py", "lib", "other", ALL),
    "configuration": ("pyproject.toml", "", "[tool.other]", ALL),
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    project = Project(folder, Machine(folder / "machine", os.environ["PATH"]))
    project.configure(rest='[tool.kernelmatrix]\nreaches-no-test = ["docs"]')
    for path, text in FILES.items():
        project.write(path, text)
    project.env["MAX_TOKENS"] = "1"
    # In one process, so that the second case of each test finds the work of the first.
    run = project.run("--record", "-n0")
    assert run.status == 0
    yield project
    project.close()


@pytest.fixture
def copy(project, recorded):
    shutil.copytree(recorded.root, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    project.env["MAX_TOKENS"] = "1"
    return project


def names(run):
    return {test["id"].partition("::")[2] for test in run.result["tests"]}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_selects_just_the_tests_that_it_reaches(copy, recorded, edit):
    path, old, new, expected = EDITS[edit]
    file = copy.root / path
    text = file.read_text() if file.exists() else ""
    assert old in text
    file.write_text(text.replace(old, new) if old else f"{text}\n{new}\n")
    if edit == "moved function":
        file.write_text(file.read_text() + old)

    run = copy.run("--changed", "-n0")
    everything = names(recorded.runs[0])
    assert names(run) == (everything if expected == ALL else set(expected.split()))
    assert run.result["unchanged"]["count"] == len(everything - names(run))
    assert all(path in test["why_chosen"] or edit.startswith("new test") for test in run.result["tests"])
    assert run.status == (1 if run.counts["failed"] else 0)


def test_a_variable_selects_the_tests_that_read_it(copy):
    run = copy.run("--changed", "-n0", BACKEND="broken", MAX_TOKENS="2", UNREAD="1")
    assert run.outcomes == {"test_variable": "failed", "test_after_a_listing": "failed"}
    assert "1 chosen: $BACKEND has changed" in run.output


def test_a_syntax_error_selects_everything_and_a_removed_test_file_nothing(copy):
    (copy.root / "tests/test_classes.py").unlink()
    assert names(copy.run("--changed", "-n0")) == set()
    copy.write("lib/lazy.py", "def limit(:")
    run = copy.run("--changed", "-n0")
    assert run.result["unchanged"]["count"] == 0 and run.counts["failed"] == 2
    assert "lib/lazy.py cannot be parsed" in run.test("test_add")["why_chosen"]
