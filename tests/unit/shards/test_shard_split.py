import random

import pytest

from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.model.results import Shard
from kernelmatrix.model.shard_split import Share
from kernelmatrix.shards import shard_option


@pytest.mark.parametrize("seed", range(30))
def test_shares_partition_the_tests_evenly_in_any_order_of_collection(seed):
    chance = random.Random(seed)
    count, names = chance.randint(1, 7), [f"a.py::t{n}" for n in range(chance.randint(0, 60))]
    units = {name: chance.choice([name, name, name, "@group"]) for name in names}
    durations = {name: chance.uniform(0.01, 9) for name in names}
    shares = [
        Share(index, count, seed).select(dict(chance.sample(list(units.items()), len(units))), durations)
        for index in range(1, count + 1)
    ]
    assert sorted(name for share in shares for name in share) == sorted(names)
    group = {name for name in names if units[name] == "@group"}
    assert any(group <= share for share in shares)
    loads = [sum(map(durations.get, share)) for share in shares]
    assert max(loads) - min(loads) <= max(9, sum(map(durations.get, group))) + 1e-9


def slurm(**numbers):
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in numbers.items()}


@pytest.mark.parametrize(
    ("environ", "shard"),
    [
        ({"CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "4"}, Shard(2, 4)),
        ({"CI_NODE_TOTAL": "1"}, Shard(1, 1)),
        (slurm(ID=0, MIN=0, MAX=3, COUNT=4), Shard(1, 4)),
        (slurm(ID=4, MIN=1, MAX=4, COUNT=4) | {"CI_NODE_TOTAL": "1"}, Shard(4, 4)),
        (slurm(ID=5, MIN=1, MAX=7, STEP=2, COUNT=4), Shard(3, 4)),
    ],
)
def test_auto(environ, shard):
    assert shard_option.parse("auto", environ) == shard


@pytest.mark.parametrize(
    ("text", "environ"),
    [
        ("0/2", {}),
        ("3/2", {}),
        ("1", {}),
        ("", {}),
        ("1/99999", {}),
        ("auto", {}),
        ("auto", slurm(ID=1, MIN=1, MAX=9, COUNT=3)),
    ],
)
def test_a_shard_that_cannot_be_is_refused(text, environ):
    with pytest.raises(KernelmatrixError, match="--shard"):
        shard_option.parse(text, environ)
