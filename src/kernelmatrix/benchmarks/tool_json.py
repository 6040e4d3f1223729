"""Reading the JSON that pytest-benchmark and Google Benchmark write."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ..config.matrix import Metric
from ..model import units
from ..model.results import Scalar, benchmark_labels
from .raw import RawMeasurement, UnreadableError, split_labels

T = TypeVar("T")

_DOCUMENT_START = re.compile(r'^\{\s*"(context|machine_info|benchmarks)"', re.MULTILINE)
_GOOGLE_RATE_UNITS = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
# The parts of a Google Benchmark name that say how it was run, and not what was run.
_GOOGLE_RUN_SETTING = re.compile(r"(real|manual|process)_time|(min_time|min_warmup_time|iterations|repeats):.*")
# `size:1024`, but not `std::vector`.
_GOOGLE_NAMED_ARGUMENT = re.compile(r"(\w+):(?!:)(.*)", re.DOTALL)


class _PytestStats(msgspec.Struct):
    median: float
    data: list[float] = []


class _PytestEntry(msgspec.Struct):
    name: str
    stats: _PytestStats
    fullname: str = ""
    params: dict[str, Any] | None = None


class _GoogleEntry(msgspec.Struct):
    name: str
    run_name: str = ""
    aggregate_name: str = ""
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    time_unit: str = "ns"


def read_pytest_benchmark(_metric: Metric, text: str) -> Iterator[RawMeasurement]:
    """Yield the time of each benchmark in pytest-benchmark's JSON."""
    for entry, _ in _read_entries(text, _PytestEntry):
        names = benchmark_labels(entry.fullname.partition("::")[2] or entry.name, entry.params or {})
        params = names.pop("params")
        samples = entry.stats.data or [entry.stats.median]
        yield RawMeasurement(names, params, samples, "s", entry.name, method="pytest-benchmark")


def read_google_benchmark(_metric: Metric, text: str) -> Iterator[RawMeasurement]:
    """Yield the time and the rates of each benchmark in Google Benchmark's JSON.

    Each repetition is one sample. If the JSON has only a benchmark's aggregates (mean, median...), its median is used.
    """
    samples_by_run = _google_samples(text)
    for (name, aggregate), samples_by_unit in samples_by_run.items():
        names, params = _google_labels(name)
        if aggregate and (name, "") in samples_by_run:
            continue
        for unit, samples in samples_by_unit.items():
            yield RawMeasurement(names, params, samples, unit, name, method="google-benchmark")


def _google_samples(text: str) -> dict[tuple[str, str], dict[str, list[float]]]:
    """Return the samples by the benchmark's name and aggregate, and then by unit."""
    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for entry, fields in _read_entries(text, _GoogleEntry):
        if entry.error_occurred:
            raise UnreadableError(f"{entry.name} reports an error: {entry.error_message}")
        if entry.skipped or entry.aggregate_name not in ("", "median"):
            continue
        for field, value in fields.items():
            unit = _google_unit(field, entry)
            if unit and isinstance(value, (int, float)):
                samples[entry.run_name or entry.name, entry.aggregate_name][unit].append(value)
    return samples


def _google_unit(field: str, entry: _GoogleEntry) -> str | None:
    """Return the unit of an entry's field, or None if the field is not a measurement."""
    if field == "real_time":
        return entry.time_unit
    if field in _GOOGLE_RATE_UNITS:
        return _GOOGLE_RATE_UNITS[field]
    counter = units.normalise(field)  # the program's own counter may be named after a rate, such as FLOPS
    if counter and counter.name != "us":  # "us" is the stored unit of every time
        return field
    return None


def _google_labels(name: str) -> tuple[dict[str, str], dict[str, Scalar]]:
    """Return the labels and the parameters in a name such as `BM_gemm/m:1024/64/real_time`."""
    op, *arguments = (part for part in name.split("/") if not _GOOGLE_RUN_SETTING.fullmatch(part))
    fields = {}
    for position, argument in enumerate(arguments):
        if named := _GOOGLE_NAMED_ARGUMENT.fullmatch(argument):
            fields[named[1]] = named[2]
        else:
            fields[f"arg{position}"] = argument
    names, params = split_labels(fields)
    return {"op": op, **names}, params


def _read_entries(text: str, entry_type: type[T]) -> list[tuple[T, dict[str, Any]]]:
    """Return each entry of the document's `benchmarks`, both as this type and as a dict of all its fields.

    In a script's output, there may be other lines before and after the document.
    """
    start = _DOCUMENT_START.search(text) or re.match(r"\s*(?=\{)", text)
    if start is None:
        return []
    try:
        document, _ = json.JSONDecoder().raw_decode(text, text.index("{", start.start()))
        entries = msgspec.convert(document.get("benchmarks"), list[dict[str, Any]])
        return [(msgspec.convert(fields, entry_type), fields) for fields in entries]
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UnreadableError(f"is not that tool's JSON: {error}") from None
