"""Describing the steps in a history, as findings and as JSON.

A step is a point at which a measurement moved to a new level. A measurement's siblings are the others that have the
same session, device and metric.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import Result
from ..model.text import first_few, plural
from .changepoints import Step

_MAX_SHOWN_SIBLINGS = 3


def findings(steps: Sequence[Step]) -> Iterator[Finding]:
    """Yield a finding for each step. Skip a rate, such as TB/s, if the benchmark's time has a step at that run."""
    time_steps = {(id(step.first_after), step.measurement.label) for step in steps if step.measurement.metric == "time"}
    for step in steps:
        run = step.first_after
        label = step.measurement.label
        if step.measurement.metric == "time" or (id(run), label) not in time_steps:
            kind = Kind.REGRESSION if step.worse else Kind.IMPROVEMENT
            yield Finding.of(kind, f"{run.session}: {label}", _message(step))


def _message(step: Step) -> str:
    before = replace(step.measurement, value=step.before).shown
    after = replace(step.measurement, value=step.after).shown
    headline = f"{step.measurement.metric} went from {before} to {after} {_location(step)}"
    if not step.confirmed:
        headline += "; only one run shows it so far"
    lines = [headline, *_sibling_lines(step)]
    if bumps := _version_changes(step.last_before, step.first_after):
        lines.append(f"these changed with it: {first_few(bumps)}")
    return "\n".join(lines)


def _location(step: Step) -> str:
    old = step.last_before.source
    new = step.first_after.source
    if step.gradual:
        return f"over several runs around {new}"
    if step.latest.source != new:
        return f"somewhere from {new} to {step.latest.source}, where the runs disagree"
    if old == new:
        return f"between two runs of {new}"
    return f"at {new}, after {old}"


def _sibling_lines(step: Step) -> Iterator[str]:
    groups = {"moved too": step.moved, "stayed flat": step.flat, "went the other way": step.opposite}
    for behaviour, siblings in groups.items():
        if not siblings.number:
            continue
        labels = list(siblings.labels[:_MAX_SHOWN_SIBLINGS])
        if siblings.number > _MAX_SHOWN_SIBLINGS:
            labels.append("...")
        yield f"{plural(siblings.number, 'sibling')} {behaviour}: {', '.join(labels)}"


def _version_changes(old: Result, new: Result) -> list[str]:
    """Describe each package that both runs had, but in different versions."""
    return [
        f"{name} {old_version} to {new.versions[name]}"
        for name, old_version in sorted(old.versions.items())
        if name in new.versions and new.versions[name] != old_version
    ]


def as_json(step: Step) -> dict[str, object]:
    measurement = step.measurement
    return {
        "session": step.first_after.session,
        "op": measurement.op,
        "variant": measurement.variant,
        "impl": measurement.impl,
        "params": measurement.params,
        "metric": measurement.metric,
        "unit": measurement.unit,
        "commit": step.first_after.source.commit,
        "previous_commit": step.last_before.source.commit,
        "before": step.before,
        "after": step.after,
        "worse": step.worse,
        "confirmed": step.confirmed,
        "gradual": step.gradual,
        "latest_commit": step.latest.source.commit,
        "siblings_moved": step.moved.labels,
        "siblings_flat": step.flat.labels,
        "siblings": {"moved": step.moved.number, "flat": step.flat.number, "opposite": step.opposite.number},
    }
