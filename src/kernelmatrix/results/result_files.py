"""The types of a session's result.json and bench.json. The schemas are generated from them, so only add to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TypeVar

from ..model.results import Benchmark, Device, Evidence, Record, Result, Source, TestResult

T = TypeVar("T")


def from_fields(kind: type[T], *sources: object, **more: object) -> T:
    """Make an instance of a dataclass. Each field that is not in `more` is copied from the first source that has it."""
    values = dict(more)
    for field in fields(kind):  # type: ignore[arg-type]
        if field.name not in more:
            source = next(source for source in sources if hasattr(source, field.name))
            values[field.name] = getattr(source, field.name)
    return kind(**values)


@dataclass(frozen=True, kw_only=True)
class ResultFile(Record):
    """A session's result.json."""

    tests: tuple[TestResult, ...]
    kernel_calls: Mapping[str, tuple[str, ...]] | None = None


@dataclass(frozen=True, kw_only=True)
class BenchFile:
    """A session's bench.json."""

    format: int
    session: str
    platform: str
    evidence: Evidence
    target: str
    source: Source
    devices: tuple[Device, ...]
    benchmarks: tuple[Benchmark, ...]


def result_file(run: Result) -> ResultFile:
    return from_fields(ResultFile, run)


def bench_file(run: Result) -> BenchFile:
    return from_fields(BenchFile, run)
