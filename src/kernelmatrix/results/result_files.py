"""A session's result.json and bench.json, as types. Their schemas are generated from these, so only add to them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TypeVar

from ..model.results import Benchmark, Device, Evidence, Record, Result, Source, TestResult

T = TypeVar("T")


def from_fields(kind: type[T], *sources: object, **more: object) -> T:
    """A `kind`, with each field that is not given taken from the first source that has it."""
    names = (each.name for each in fields(kind) if each.name not in more)  # type: ignore[arg-type]
    found = {name: getattr(next(each for each in sources if hasattr(each, name)), name) for name in names}
    return kind(**found, **more)


@dataclass(frozen=True, kw_only=True)
class ResultFile(Record):
    """A session's result.json."""

    tests: tuple[TestResult, ...]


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


def result(run: Result) -> ResultFile:
    return from_fields(ResultFile, run)


def bench(run: Result) -> BenchFile:
    return from_fields(BenchFile, run)
