"""The JSON that pytest-benchmark and Google Benchmark write."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from ..config.matrix import Metric
from ..model import units
from ..model.results import identity
from .raw import Raw, Unreadable, labelled

T = TypeVar("T")

_RATES = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
_RUN_SETTINGS = re.compile(r"(real|manual|process)_time|(min_time|min_warmup_time|iterations|repeats):.*")


class _Stats(msgspec.Struct):
    median: float
    data: list[float] = []


class _PytestCase(msgspec.Struct):
    name: str
    stats: _Stats
    fullname: str = ""
    params: dict[str, Any] | None = None


class _GoogleRow(msgspec.Struct):
    name: str
    run_name: str = ""
    aggregate_name: str = ""
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    time_unit: str = "ns"


def _cases(text: str, kind: type[T]) -> list[tuple[T, dict[str, Any]]]:
    """In a script's output, other lines may stand around the object."""
    start = re.search(r'^\{\s*"(context|machine_info|benchmarks)"', text, re.MULTILINE) or re.match(r"\s*(?=\{)", text)
    if start is None:
        return []
    try:
        document, _ = json.JSONDecoder().raw_decode(text, text.index("{", start.start()))
        rows = msgspec.convert(document.get("benchmarks"), list[dict[str, Any]])
        return [(msgspec.convert(row, kind), row) for row in rows]
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Unreadable(f"is not that tool's JSON: {error}") from None


def pytest_benchmark(_: Metric, text: str) -> Iterator[Raw]:
    for case, _fields in _cases(text, _PytestCase):
        names = identity(case.fullname.partition("::")[2] or case.name, case.params or {})
        params = names.pop("params")
        yield Raw(names, params, case.stats.data or [case.stats.median], "s", case.name, method="pytest-benchmark")


def google_benchmark(_: Metric, text: str) -> Iterator[Raw]:
    """Repetitions are samples. Of the aggregates only the median counts, and only if that is all there is."""
    runs: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, fields in _cases(text, _GoogleRow):
        if row.error_occurred:
            raise Unreadable(f"{row.name} reports an error: {row.error_message}")
        if not row.skipped and row.aggregate_name in ("", "median"):
            for name, value in fields.items():
                counter = units.normalise(name)  # the program's own, such as FLOPS
                unit = {"real_time": row.time_unit, **_RATES}.get(
                    name, name if counter and counter.name != "us" else ""
                )
                if unit and isinstance(value, (int, float)):
                    runs[row.run_name or row.name, row.aggregate_name][unit].append(value)
    for (name, aggregate), by_unit in runs.items():
        op, *arguments = (part for part in name.split("/") if not _RUN_SETTINGS.fullmatch(part))
        keyed = [re.fullmatch(r"(?:(\w+):(?!:))?(.*)", each, re.DOTALL) for each in arguments]
        names, params = labelled({match[1] or f"arg{i}": match[2] for i, match in enumerate(keyed) if match})
        for unit, samples in () if aggregate and (name, "") in runs else by_unit.items():
            yield Raw({"op": op, **names}, params, samples, unit, name, method="google-benchmark")
