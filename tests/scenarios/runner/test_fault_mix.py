"""A seeded random mix of faults, in which every test must get exactly its planted outcome.

The long form:  ci/nox -s tests -- tests/scenarios/runner/test_fault_mix.py --fault-seeds=20 --fault-tests=1000
"""

import random
from collections import Counter

from harness import SUITE

# What a test does, its outcome, and its weight.
FAULTS = [
    ("pass", "passed", 900),
    ("assert False", "failed", 20),
    ("pytest.skip('planted')", "skipped", 15),
    ("pytest.xfail('planted')", "known_gap", 10),
    ("ctypes.string_at(0)", "crashed", 4),
    ("os.abort()", "crashed", 3),
    ("os._exit(0)", "crashed", 3),
    ("os.kill(os.getpid(), signal.SIGKILL)", "crashed", 2),
    ("hang() if not os.fork() else os.abort()", "crashed", 2),
    ("hang()", "timed_out", 2),
    ("torch.launch_a_bad_kernel(); torch.cuda.synchronize()", "failed", 3),
    ("torch.launch_a_bad_kernel()", "failed", 3),
    ("os.environ['LEAKED'] = '1'; os.chdir('/')", "passed", 10),
    ("subprocess.Popen(['sleep', '1000'], start_new_session=True)", "passed", 5),
    ("raise ValueError('\\0\\ud800')", "failed", 4),
    ("print('x' * 10**6)", "passed", 2),
]
AT_IMPORT = [("os.abort()", "crashed"), ("import renamed", "failed"), ("hang()", "timed_out")]
TESTS_IN_A_FILE = 20


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--fault-seeds")))


def plant(project, chance, count):
    """Every kind of fault at least once, among tests drawn by weight. Gives each id's outcome."""
    faults = FAULTS + chance.choices(FAULTS, [weight for _, _, weight in FAULTS], k=count - len(FAULTS))
    chance.shuffle(faults)
    planted = {}
    for start in range(0, count, TESTS_IN_A_FILE):
        file = start // TESTS_IN_A_FILE
        path = f"tests/part{file % 2}/test_{file // 2 if file < 4 else file}.py"  # the first names clash
        source = "import torch\n"
        for number, (body, outcome, _) in enumerate(faults[start : start + TESTS_IN_A_FILE], start):
            mark = chance.choices(["", "xdist_group('g')", "requires(devices=2)"], [90, 8, 2])[0]
            source += f"@pytest.mark.{mark}\n" * bool(mark) + f"def test_{number}():\n    note({number})\n"
            source += f"    assert 'LEAKED' not in os.environ and torch.ones(1).item()\n    {body}\n"
            planted[f"{path}::test_{number}"] = outcome
        project.tests(source, path)
    body, planted["tests/test_import.py"] = chance.choice(AT_IMPORT)
    project.tests(body, "tests/test_import.py")
    return planted


def test_every_test_gets_exactly_its_planted_outcome(project, machine, seed, request):
    chance, count = random.Random(seed), request.config.getoption("--fault-tests")
    machine.nvidia("9.0", "9.0")
    machine.torch()
    warm, isolated = seed % 2 == 0, seed % 5 == 2
    suite = SUITE + "timeout = 4\n" + 'preload = "torch"\n' * warm + 'isolate = "file"\n' * isolated
    project.configure(suite, '[platforms.cpu]\ntarget = "sm_90"')
    planted = plant(project, chance, count)
    run = project.run("-n", chance.choice("0234"), "--", "--dist", chance.choice(["load", "loadfile", "loadgroup"]))
    assert {test["id"]: test["outcome"] for test in run.result["tests"]} == planted
    assert len(run.result["tests"]) == len(run.junit.findall(".//testcase")) == len(planted)
    assert Counter(project.notes) == Counter(map(str, range(count)))
    assert run.status == 1 and set(run.kinds) == {"state_leak"} and project.processes() == []
