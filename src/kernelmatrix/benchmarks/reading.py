"""Figures in a script's output, as records. One that cannot be told from another is refused, never guessed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from ..config.matrix import Metric
from ..model import units
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import Benchmark
from ..model.text import clip, plural
from . import tables, tool_json
from .raw import Raw, Unreadable, labelled, number

_MOST_SHOWN = 50
# Colours, and the cursor movements of progress bars.
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def read(metric: Metric, text: str, script: str) -> list[Benchmark]:
    text = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
    reader = {
        "pattern": _matches,
        "markdown": tables.markdown,
        "csv": tables.separated,
        "pytest-benchmark": tool_json.pytest_benchmark,
        "google-benchmark": tool_json.google_benchmark,
    }[metric.format]
    try:
        found = list(reader(metric, text))
        if found and metric.variants:
            found = _in_order(metric, found, script)
        records = [_record(metric, each, script) for each in found]
    except Unreadable as why:
        raise KernelmatrixError(Kind.UNREADABLE_METRIC, script, f"{metric.where}: {why}") from None
    sources = defaultdict(list)
    for raw, record in zip(found, records, strict=True):
        sources[record.label, record.metric].append(raw)
    if alike := [raw for group in sources.values() if len(group) > 1 for raw in group]:
        cure = "add a named group or `variants`" if metric.pattern else "name the columns that do in `parameters`"
        message = f"{metric.where} has {len(alike)} figures with nothing to tell them apart; {cure}"
        raise KernelmatrixError(Kind.AMBIGUOUS_METRIC, script, message + _shown(alike))
    return records


def _matches(metric: Metric, text: str) -> Iterator[Raw]:
    for match in re.finditer(metric.pattern, text, re.MULTILINE):
        groups = {name: value.strip() for name, value in match.groupdict().items() if value is not None}
        written, unit, name = groups.pop("value", ""), groups.pop("unit", metric.unit), groups.pop("metric", "")
        if (value := number(written)) is None:
            raise Unreadable(f"{written!r} is not a number, in {clip(match[0], 200)!r}")
        yield Raw(*labelled(groups), (value,), unit.rstrip(",;."), match[0], metric=name)


def _in_order(metric: Metric, found: list[Raw], script: str) -> list[Raw]:
    if len(found) != len(metric.variants):
        message = f"{metric.where} names {plural(len(metric.variants), 'variant')}, and its pattern has {len(found)}"
        raise KernelmatrixError(
            Kind.AMBIGUOUS_METRIC, script, f"{message} match{'es' * (len(found) > 1)}{_shown(found)}"
        )
    return [
        replace(raw, names={**raw.names, "variant": name}) for raw, name in zip(found, metric.variants, strict=True)
    ]


def _shown(found: list[Raw]) -> str:
    lines = [clip(" ".join(raw.text.split()), 200) for raw in found[:_MOST_SHOWN]]
    more = [f"and {len(found) - _MOST_SHOWN:,} more"] * (len(found) > _MOST_SHOWN)
    return "".join(f"\n{line}" for line in (*lines, *more))


def _record(metric: Metric, raw: Raw, script: str) -> Benchmark:
    unit = units.normalise(raw.unit) or units.Unit(raw.unit or "value", raw.unit, 1)
    better = metric.better or units.direction(raw.unit)
    if not better:
        raise Unreadable(f"{raw.unit!r} is not a unit that says which way is better; set `better`")
    return Benchmark.of(
        [each * unit.scale for each in raw.samples],
        **{"op": PurePosixPath(script).stem, "variant": "", "impl": "", **metric.labels.names, **raw.names},
        params={**metric.labels.params, **raw.params},
        metric="_".join(filter(None, (raw.metric or metric.metric or unit.metric, raw.quantile))),
        unit=unit.name,
        better=better,
        method=raw.method,
        test=script,
    )
