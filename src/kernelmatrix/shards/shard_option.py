"""Which shard this job is, and the recorded durations that all shards split by."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import MOST_SHARDS, Shard


def parse(text: str, environ: Mapping[str, str]) -> Shard:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", _from_the_ci(environ) if text == "auto" else text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        rule = f"should be 'auto' or I/N, as in 2/4, with I from 1 to N and N up to {MOST_SHARDS:,}"
        raise KernelmatrixError(Kind.BAD_USAGE, "--shard", f"{rule}, not {found[0] if found else text!r}")
    return Shard(int(found[1]), int(found[2]))


def _from_the_ci(environ: Mapping[str, str]) -> str:
    slurm = {name: environ.get(f"SLURM_ARRAY_TASK_{name}", "") for name in ("ID", "MIN", "MAX", "STEP", "COUNT")}
    # Slurm comes first: an array that a GitLab job submits inherits that job's variables.
    if slurm["ID"].isdecimal():
        numbers = {name: int(value) for name, value in slurm.items() if value.isdecimal()}
        first, step = numbers.get("MIN"), numbers.get("STEP") or 1
        if first is None:
            raise KernelmatrixError(
                Kind.BAD_USAGE, "--shard auto", "needs SLURM_ARRAY_TASK_MIN to tell whether the array starts at 0"
            )
        last = numbers.get("MAX", first + step * (numbers.get("COUNT", 0) - 1))
        count = (last - first) // step + 1
        if numbers.get("COUNT", count) != count or (numbers["ID"] - first) % step:
            raise KernelmatrixError(
                Kind.BAD_USAGE, "--shard auto", "cannot number a Slurm array with gaps; give --shard I/N"
            )
        return f"{(numbers['ID'] - first) // step + 1}/{count}"
    if total := environ.get("CI_NODE_TOTAL"):  # GitLab makes it 1, and sets no index, in a job without `parallel`
        return f"{environ.get('CI_NODE_INDEX') or ('1' if total == '1' else '?')}/{total}"
    raise KernelmatrixError(
        Kind.BAD_USAGE, "--shard auto", "finds neither GitLab's CI_NODE_TOTAL nor Slurm's SLURM_ARRAY_TASK_ID"
    )
