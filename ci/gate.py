"""How often the benchmark gate cries wolf, and how often it sees a real slowdown, beside two simpler rules.

python ci/gate.py simulated [TRIALS]
python ci/gate.py real FOLDER [RUNS]     measures this machine, unless FOLDER already has the runs
"""

import functools
import itertools
import math
import random
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from kernelmatrix.compare.compare_runs import compare
from kernelmatrix.config.matrix import CompareSettings
from kernelmatrix.model.results import Benchmark, Result
from kernelmatrix.results import artifacts

BENCHMARKS, SLOWED, ROUNDS, SAMPLES = 200, 10, 5, 10


def ours(old, new):
    return {each.measurement.op for each in compare(old, new, CompareSettings()).changes if each.verdict == "regressed"}


def _samples(runs):
    """Each benchmark's samples, over all the rounds."""
    pooled = {}
    for figure in (figure for run in runs for figure in run.benchmarks):
        pooled.setdefault(figure.op, []).extend(figure.samples)
    return pooled


def _ratios(old, new):
    before, after = _samples(old), _samples(new)
    return ((op, statistics.median(after[op]) / statistics.median(before[op]), before[op], after[op]) for op in before)


def threshold(old, new):
    return {op for op, ratio, _, _ in _ratios(old, new) if ratio > 1.05}


def asv(old, new):
    return {op for op, ratio, before, after in _ratios(old, new) if ratio > 1.1 and mann_whitney(before, after) < 0.002}


def mann_whitney(before, after):
    """The two-sided chance, by the normal approximation that asv uses for more than 20 samples."""
    ranked = sorted([(each, False) for each in before] + [(each, True) for each in after])
    m, n = len(before), len(after)
    u = sum(rank for rank, (_, later) in enumerate(ranked, 1) if later) - n * (n + 1) / 2
    return 2 * statistics.NormalDist().cdf(-abs(u - m * n / 2) / math.sqrt(m * n * (m + n + 1) / 12))


RULES = {"kernelmatrix": ours, "5% threshold": threshold, "asv": asv}


def student(rng, degrees=3):
    """With a variance of 1."""
    return rng.gauss(0, 1) / math.sqrt(rng.gammavariate(degrees / 2, 2) / (degrees - 2))


# Each gives the noise of every benchmark in every round.
MACHINES = {
    "2% noise": lambda rng: [[rng.gauss(0, 0.02) for _ in range(2 * ROUNDS)] for _ in range(BENCHMARKS)],
    "2%, and 25% in one of twenty": lambda rng: [
        [rng.gauss(0, 0.25 if index % 20 == 19 else 0.02) for _ in range(2 * ROUNDS)] for index in range(BENCHMARKS)
    ],
    "from 0.7% to 5%": lambda rng: [
        [rng.gauss(0, size) for _ in range(2 * ROUNDS)]
        for size in (0.02 * rng.lognormvariate(0, 0.5) for _ in range(BENCHMARKS))
    ],
    "2%, with heavy tails": lambda rng: [[0.02 * student(rng) for _ in range(2 * ROUNDS)] for _ in range(BENCHMARKS)],
    "2%, shared by a whole round": lambda rng: [[rng.gauss(0, 0.02) for _ in range(2 * ROUNDS)]] * BENCHMARKS,
}


def figure(op, samples):
    labels = {"op": op, "variant": "", "impl": "", "params": {}}
    return Benchmark.from_samples(samples, **labels, metric="time", unit="us", method="wall clock", test="")


def as_run(number, figures):
    return Result(session="cpu", platform="cpu", started=f"{number:04}", benchmarks=tuple(figures))


def simulated(machine, trials, seed=0):
    """Old rounds, new rounds of the same code, and the new rounds again with a few benchmarks 10% slower."""
    rng = random.Random(seed)
    for _ in range(trials):
        levels = MACHINES[machine](rng)
        samples = [[[math.exp(rng.gauss(level, 0.01)) for _ in range(SAMPLES)] for level in each] for each in levels]
        runs = [as_run(n, (figure(str(i), each[n]) for i, each in enumerate(samples))) for n in range(2 * ROUNDS)]
        slower = [
            as_run(
                n,
                [*(figure(str(i), [1.1 * x for x in samples[i][n]]) for i in range(SLOWED)), *run.benchmarks[SLOWED:]],
            )
            for n, run in enumerate(runs)
            if n % 2
        ]
        yield runs[0::2], runs[1::2], slower


WORKLOAD = f"""
import hashlib, json, zlib
import pytest

WORK = [
    lambda n: sum(i * i for i in range(n)),
    lambda n: [hashlib.sha256(b"x" * 4096).digest() for _ in range(n // 100)],
    lambda n: [zlib.crc32(bytes(16384)) for _ in range(n // 100)],
    lambda n: [json.dumps(list(range(100))) for _ in range(n // 100)],
    lambda n: [sorted(range(500, 0, -1)) for _ in range(n // 100)],
]
CASES = [(i, more) for i in range({BENCHMARKS}) for more in (False, True) if i < {SLOWED} or not more]

@pytest.mark.parametrize(("index", "more"), CASES)
def test_it(bench, index, more):
    size = (3 + index // 25) * (1100 if more else 1000)
    bench(lambda: WORK[index % 5](size), op=f"{{index}}{{'+' * more}}", params={{}}, max_seconds=0.03)
"""
PROJECT = """
[tool.kernelmatrix]
results = "runs/{number:03}"
platforms.cpu = {{ target = "cpu", workers = 0 }}
suites.bench.paths = "test_work.py"
"""


def real(folder, count):
    """Each run also measures a few benchmarks with 10% more work. Every window of ten runs is one comparison."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "test_work.py").write_text(WORKLOAD)
    for number in range(len(list(folder.glob("runs/*"))), count):
        (folder / "pyproject.toml").write_text(PROJECT.format(number=number))
        subprocess.run(
            [sys.executable, "-m", "kernelmatrix", "run", "cpu"], cwd=folder, capture_output=True, check=True
        )
    runs = sorted(artifacts.find_results([folder / "runs"], named=True)[0], key=lambda run: run.started)

    @functools.cache
    def view(number, slower):
        figures = {each.op: each for each in runs[number].benchmarks}
        chosen = ((op, figures.get(op + "+" * slower, figures[op])) for op in map(str, range(BENCHMARKS)))
        return as_run(number, (replace(each, op=op) for op, each in chosen))

    for start, first in itertools.product(range(len(runs) - 2 * ROUNDS + 1), (0, 1)):
        # As `compare --against` orders them, and the other way round.
        sides = [[start + n for n in range(2 * ROUNDS) if ((n + 1) // 2 + first) % 2 == side] for side in (0, 1)]
        yield [view(n, False) for n in sides[0]], *([view(n, slower) for n in sides[1]] for slower in (False, True))


def score(trials, rules=RULES):
    """For each rule: the share of unchanged comparisons with any alarm, and the share of slowdowns seen."""
    alarms, seen, count = Counter(), Counter(), 0
    for old, same, slower in trials:
        count += 1
        for name, rule in rules.items():
            alarms[name] += bool(rule(old, same))
            seen[name] += len(rule(old, slower) & set(map(str, range(SLOWED))))
    return {name: (alarms[name] / count, seen[name] / count / SLOWED) for name in rules}


def row(title, trials):
    cells = (f"{alarms:.1%} / {seen:.1%}" for alarms, seen in score(trials).values())
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main(mode="simulated", *args):
    print(f"| False alarms / slowdowns seen | {' | '.join(RULES)} |\n|---{'|---' * len(RULES)}|")
    if mode == "real":
        trials = list(real(Path(args[0]), int(args[1]) if args[1:] else 30))
        noise = statistics.median(
            each.noise for old, new, _ in trials for each in compare(old, new, CompareSettings()).changes
        )
        row(f"{len(trials)} comparisons on this machine, with a median noise of {noise:.1%}", trials)
    else:
        for machine in MACHINES:
            row(machine, simulated(machine, int(args[0]) if args else 1000))


if __name__ == "__main__":
    main(*sys.argv[1:])
