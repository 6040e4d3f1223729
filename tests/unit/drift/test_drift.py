"""Uses of `up`, held against its source."""

import textwrap

import pytest

from kernelmatrix.drift import project_uses
from kernelmatrix.drift.api import Api
from kernelmatrix.drift.use_checker import Checker
from machines import write

UPSTREAM = {
    "__init__": """
        import os
        from .ops import *
        if os.environ.get("X"):
            from .gated import *
        try:
            from .tried import *
        except ImportError:
            pass
        from . import lazy
    """,
    "ops": """
        from .deep import *
        def v32_decode(q, k, *, scale=1.0): ...
        def anything(*args, **kwargs): ...
        def _private(): ...
        class Cache:
            SIZE = 1
            def __init__(self, pages): ...
            def put(self, key): ...
        @some_decorator
        def wrapped(a): ...
    """,
    "deep": "__all__ = ['gemm']\ndef gemm(a, b): ...\ndef unlisted(): ...",
    "gated": "def gated_op(): ...",
    "tried": "def tried_op(): ...",
    "lazy": "def __getattr__(name): ...",
    "foreign": "from torch import *",
    "jit/core": "def compile_ops(): ...",
}


@pytest.fixture
def check(tmp_path):
    def check(source, upstream=UPSTREAM, old=None, **others):
        for side, modules in (("new", upstream), ("old", old or {})):
            for name, text in modules.items():
                write(tmp_path / side / f"up/{name}.py", textwrap.dedent(text))
        files = {f"{name}.py": text for name, text in {"main": source, **others}.items()}
        for name, text in files.items():
            write(tmp_path / "project" / name, text)
        uses, unreadable = project_uses.find_uses("up", tmp_path / "project", list(files))
        checker = Checker(Api(tmp_path / "new", "up"), old and Api(tmp_path / "old", "up"))
        return [*unreadable, *checker.findings(uses, "v2")]

    return check


@pytest.mark.parametrize(
    "source",
    [
        "import up\nup.v32_decode(1, 2, scale=3); up.gemm(a=1, b=2); up.gated_op(); up.tried_op()",
        "from up.jit.core import compile_ops\nimport up.jit.core as core\ncore.compile_ops()",
        "import up\nup.v32_decode(*args); up.v32_decode(**kwargs); up.anything(1, x=2)",
        "from up import Cache\nCache(1).put(2); Cache.SIZE",
        "import up\ndef f(up): up.gone()",
        "import up\nup = object()\nup.gone",
        "import upper, other.up\nupper.gone; other.up.gone; 'up.gone'",
        "from .up import gone",
        "import up\nup.extra = 1\nup.extra",
        "config.patch('up.setting', True); mock.patch('up.new', create=True)",
        "import up\nwith pytest.raises(TypeError): up.gemm()",
    ],
)
def test_a_sound_use_gives_nothing(check, source):
    assert check(source) == []


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("\nfrom up import decode", "up has no 'decode'; did you mean 'v32_decode'?"),
        ("\nimport up.mla", "there is no module up.mla"),
        ("import up as u\nu.ops.decode", "up.ops has no 'decode'"),
        ("import pytest; m = pytest.importorskip('up.ops')\nm.decode()", "up.ops has no 'decode'"),
        ("import pytest\npytest.importorskip('up.opz')", "did you mean 'ops'?"),
        ("import up\ndef f(): return getattr(up, 'decode')", "has no 'decode'"),
        ("import up\nup.unlisted()", "did you mean 'up.deep.unlisted'?"),
        ("import up\nup._private()", "has no '_private'"),
        ("import up\nup.gemm(1, 2, out=3)", "takes no keyword 'out'"),
        ("from up import v32_decode as f\nf(1, 2, scal=3)", "did you mean 'scale'?"),
        ("import up; f = up.gemm\nf(1)", "requires 'b'"),
        ("import up\nup.gemm(1, 2, 3)", "takes 2 arguments by position"),
        ("from up import Cache\nCache(1).put()", "requires 'key'"),
        ("try:\n    from up import decode\nexcept ImportError:\n    decode = None", "has no 'decode'"),
        ("if torch.version.hip:\n    from up import decode\nelse:\n    from flash import decode", "has no 'decode'"),
        ("try:\n import up; from up import decode; t = up.Cache\nexcept ImportError: t = torch.x", "has no 'decode'"),
        ("\nmock.patch('up.decode', return_value=1)", "has no 'decode'"),
        ("import up\nmonkeypatch.setattr(up, 'decode', 1)", "has no 'decode'"),
        ("import up; key = lambda: 1\nup.decode(1).shape", "has no 'decode'"),
        ("import up\nfunctools.partial(up.gemm, out=1)", "takes no keyword 'out'"),
        ("\ndef test(op): op.decode()\n@fixture\ndef op(): return importorskip('up')", "has no 'decode'"),
        ("up = None\ndef use(): up.decode()\ndef load():\n global up\n import up", "has no 'decode'"),
    ],
)
def test_a_broken_use_is_named_with_its_line(check, source, said):
    (finding,) = check(source)
    assert (str(finding.kind), finding.severity, finding.subject) == ("upstream_drift", "error", "main.py:2")
    assert said in finding.message


@pytest.mark.parametrize(
    "source",
    [
        "import up\nup.lazy.anything",
        "from up.foreign import zeros",
        "import up\ngetattr(up, name)",
        "import up\nup.wrapped(b=1)",
        "from up._C import kernel",
        "import up\ndef f():\n if not hasattr(up, 'decode'): return up.v32_decode(1, 2)\n return up.decode()",
        "import up\nNEW = UP_VERSION > '1'\nif NEW: up.v32_decode(1, 2)\nelse: up.decode()",
        "import up\ntry: up.gemm(1, c=2)\nexcept TypeError: up.gemm(1, b=2)",
        "try:\n    from up import decode\nexcept ImportError:\n    from up import v32_decode as decode\ndecode(1, 2)",
    ],
)
def test_what_only_a_run_could_tell_and_a_fallback_are_notes(check, tmp_path, source):
    write(tmp_path / "new/up/_C.cpp", "")
    assert {each.severity for each in check(source)} == {"note"}


def test_a_reordering_shows_against_the_old_source_and_a_renaming_is_harmless(check):
    old = {"__init__": "def f(q, k): ...\ndef g(q, k): ..."}
    new = {"__init__": "def f(k, q): ...\ndef g(query, key): ..."}
    (finding,) = check("import up\nup.f(1, 2)\nup.f(q=1, k=2)\nup.g(1, 2)", new, old)
    assert finding.subject == "main.py:2" and "argument 1 was 'q', and is now 'k'" in finding.message


@pytest.mark.parametrize(
    "source", ["from compat import ops\nops", "import compat as c\nc.ops", "from compat import *\nops"]
)
def test_a_name_is_followed_through_the_projects_own_modules(check, source):
    (finding,) = check(f"{source}.decode()", compat="import up.ops as ops")
    assert finding.subject == "main.py:2"


def test_star_imports_may_go_round_and_go_deep(check):
    chain = {f"m{index}": f"from .m{index + 1} import *" for index in range(1500)}
    upstream = {"__init__": "from .m0 import *", **chain, "m1500": "from .m0 import *\ndef last(): ..."}
    assert [each.subject for each in check("import up\nup.last()\nup.lost()", upstream)] == ["main.py:3"]


def test_a_file_that_cannot_be_parsed_is_told_of(check):
    (finding,) = check("import up\ndef (")
    assert finding.severity == "warning" and "cannot be parsed" in finding.message
