"""An upstream that has renamed `decode`, and the ways in which tests keep quiet about that."""

import textwrap

import pytest

from harness import CPU, SUITE
from machines import write

PLATFORM = CPU + 'constraints = "pins.txt"\n[upstreams.up]\n'
GUARD = "try:\n    from up import decode\n    HAVE = True\nexcept ImportError:\n    decode, HAVE = None, False\n"
FALLBACK = "try: from up import decode\nexcept ImportError: from up import v32_decode as decode\n"
UNLESS = "@pytest.mark.skipif(not {}, reason='no')\ndef test_it(): pass".format
DRIFT = {
    "star": ("from compat import *\n" + UNLESS("HAVE"), "skipped"),
    "argument": ("from compat import supports\n" + UNLESS("supports('fp8')"), "skipped"),
    "member": ("import up\n" + UNLESS("hasattr(up.Quant, 'per_block')"), "skipped"),
    "string": (GUARD + "@pytest.mark.skipif('not HAVE')\ndef test_it(): pass", "skipped"),
    "flag_fixture": (
        GUARD + "@pytest.fixture\ndef ok(): return HAVE\ndef test_it(ok):\n if not ok: pytest.skip('no')",
        "skipped",
    ),
    "raised_again": ("try: from up import decode\nexcept ImportError: raise RuntimeError('install it')", "failed"),
    "import": ("from up import decode", "failed"),
    "attribute": ("import up\ndef test_it(): up.decode()", "failed"),
    "importorskip": ("pytest.importorskip('up.mla')", "skipped"),
    "importorskip_inside": ("def test_it(): pytest.importorskip('up.mla')", "skipped"),
    "broken_module": ("try: import up.broken\nexcept Exception: pytest.skip('no', allow_module_level=True)", "skipped"),
    "handler": ("def test_it():\n    try: from up import decode\n    except ImportError: pytest.skip('no')", "skipped"),
    "flag": (GUARD + "@pytest.mark.skipif(not HAVE, reason='no')\ndef test_it(): pass", "skipped"),
    "pytestmark": (
        GUARD + "pytestmark = pytest.mark.skipif(decode is None, reason='no')\ndef test_it(): pass",
        "skipped",
    ),
    "flag_inside": (GUARD + "def test_it():\n    if not HAVE: pytest.skip('no')", "skipped"),
    "placeholder": (GUARD + "def test_it(): decode()", "failed"),
    "early_return": (GUARD + "def test_it():\n    if not HAVE: return\n    assert decode()", "passed"),
    "helpers_flag": (
        "from compat import HAVE\n@pytest.mark.skipif(not HAVE, reason='no')\ndef test_it(): pass",
        "skipped",
    ),
    "helpers_mark": ("from compat import needs\n@needs\ndef test_it(): pass", "skipped"),
    "helpers_function": ("import compat\ndef test_it():\n    if not compat.has(): pytest.skip('no')", "skipped"),
    "hasattr": (
        "import up\n@pytest.mark.skipif(not hasattr(up, 'decode'), reason='no')\ndef test_it(): pass",
        "skipped",
    ),
    "fixture": (
        GUARD + "@pytest.fixture\ndef op():\n    if not HAVE: pytest.skip('no')\ndef test_it(op): pass",
        "skipped",
    ),
    "unittest": (
        GUARD + "import unittest as u\nclass T(u.TestCase):\n @u.skipUnless(HAVE, 'no')\n def test_it(self): pass",
        "skipped",
    ),
}
NO_DRIFT = {
    "gone": (
        "def test_it():\n try: from up import decode\n except ImportError: return\n pytest.fail('still')",
        "passed",
    ),
    "unseen": (
        "import pickle, up\ndef test_it(): assert '__getattr__' not in dir(up) and pickle.dumps(up.__spec__)",
        "passed",
    ),
    "fallback": (
        FALLBACK + "@pytest.mark.skipif(decode is None, reason='no')\ndef test_it(): decode()",
        "passed",
    ),
    "fallback_then_skip": (
        FALLBACK + "def test_it(): pytest.skip('needs 2 GPUs')",
        "skipped",
    ),
    "optional": ("pytest.importorskip('flash_attn')", "skipped"),
    "another_skip": (GUARD + "@pytest.mark.skipif(sys.platform != 'x', reason='no')\ndef test_it(): pass", "skipped"),
    "another_failure": (GUARD + "def test_it(): assert 1 == 2", "failed"),
    "expected": ("def test_it():\n    with pytest.raises(ImportError): from up import decode", "passed"),
    "upstreams_own_guard": ("import up.careful\ndef test_it(): pytest.skip('no')", "skipped"),
}


@pytest.fixture
def project(project, machine):
    machine.package("up", "1.0")
    write(machine.site / "up/__init__.py", "def v32_decode(): return 1\nclass Quant: ...")
    write(machine.site / "up/broken.py", "raise OSError('libamdhip64.so: cannot open')")
    write(machine.site / "up/careful.py", "try: from up import gone\nexcept ImportError: gone = None")
    project.write("pins.txt", "up==1.0")
    project.configure(platforms=PLATFORM)
    return project


def blamed(run):
    return {
        each["subject"].partition("::")[0]: each for each in run.result["findings"] if each["kind"] == "upstream_drift"
    }


@pytest.mark.parametrize("suite", ["workers = 0", "preload = ['up']"])
def test_each_keeps_its_outcome_and_only_drift_is_blamed(project, suite):
    project.configure(SUITE + suite, PLATFORM)
    helpers = """
        import functools, pytest
        needs = pytest.mark.skipif(not HAVE, reason="no")
        def supports(dtype): return HAVE and dtype == "fp8"
        @functools.cache
        def has():
            try: from up import decode
            except ImportError: return False
            return True
    """
    project.write("tests/compat.py", GUARD + textwrap.dedent(helpers))
    cases = {f"tests/test_{name}.py": case for name, case in {**DRIFT, **NO_DRIFT}.items()}
    for path, (source, _) in cases.items():
        project.tests(source, path)
    run = project.run()
    outcomes = {test["id"].partition("::")[0]: test["outcome"] for test in run.result["tests"]}
    assert outcomes == {path: outcome for path, (_, outcome) in cases.items()}
    found = blamed(run)
    assert sorted(found) == sorted(f"tests/test_{name}.py" for name in DRIFT)
    assert {each["severity"] for each in found.values()} == {"error"}
    said = "ImportError: cannot import name 'decode' from 'up'; did you mean 'v32_decode'?"
    assert found["tests/test_helpers_flag.py"]["message"].endswith(f"at tests/compat.py:2: {said}")
    assert "libamdhip64.so" in found["tests/test_broken_module.py"]["message"]


def test_a_skip_is_red_only_where_the_upstream_is_in_force(project):
    project.tests(DRIFT["flag"][0] + "\ndef test_other(): pass")
    assert project.run().status == 1
    project.write("pins.txt", "")
    run = project.run()
    assert run.status == 0 and run.outcomes["test_it"] == "skipped"


def test_scripts(project):
    project.configure('[suites.main]\nscripts = "bench/*.py"', PLATFORM)
    project.write("bench/skips.py", GUARD + "import pytest\nif not HAVE: pytest.skip('no', allow_module_level=True)")
    project.write("bench/exits.py", GUARD + "if not HAVE: raise SystemExit(77)")
    project.write("bench/fails.py", "from up import decode")
    project.write("bench/other.py", GUARD + "raise SystemExit(77)")
    project.write("bench/gives_up.py", GUARD + "def main():\n if not HAVE: return\n decode()\nmain()")
    project.write(
        "bench/returns.py", GUARD + "def main():\n if not HAVE: return 77\n decode()\nraise SystemExit(main())"
    )
    project.write("bench/unit.py", DRIFT["unittest"][0] + "\nu.main()")
    run = project.run()
    assert run.counts == {"skipped": 5, "failed": 1, "passed": 1}
    assert {test["id"] for test in run.result["tests"]} - blamed(run).keys() == {"bench/other.py"}
