"""Tables of a run's benchmark measurements, on the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.text import Text

from ..model.results import Benchmark
from ..model.units import RESOURCES
from .console import Console

_MAX_ROWS = 60


def show_measurements(console: Console, measurements: Sequence[Benchmark]) -> None:
    """Print a table of the kernels' resources, and then a table of timings."""
    timings = [measurement for measurement in measurements if not measurement.exact]
    show_rows(console, _resource_rows(measurements), "bench.json")
    show_rows(console, _timing_rows(timings), "bench.json")


def show_rows(console: Console, rows: Sequence[Sequence[Text]], rest: str) -> None:
    """Print the first rows of a table of numbers. `rest` says where the others are, such as `bench.json`."""
    console.print_table(rows[:_MAX_ROWS], right=True)
    if len(rows) > _MAX_ROWS:
        console.say(f"and {len(rows) - _MAX_ROWS:,} more in {rest}")
    if rows:
        console.say()


def peak_resources(measurements: Iterable[Benchmark]) -> dict[str, dict[str, float]]:
    """Return {kernel: {resource: amount}}, with the highest amount that any specialisation of the kernel uses."""
    peaks: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(RESOURCES, 0.0))
    for measurement in measurements:
        if measurement.exact:
            usage = peaks[measurement.op]
            usage[measurement.metric] = max(usage.get(measurement.metric, 0.0), measurement.value)
    return peaks


def _resource_rows(measurements: Iterable[Benchmark]) -> list[list[Text]]:
    peaks = peak_resources(measurements)
    if not peaks:
        return []
    rows = [[Text(title, "bold") for title in ("at most", "shared bytes", "registers", "spills")]]
    for kernel, usage in peaks.items():
        amounts = [Text(f"{usage[resource]:,.0f}") for resource in RESOURCES]
        rows.append([Text(kernel), *amounts])
    return rows


def _timing_rows(timings: Iterable[Benchmark]) -> list[list[Text]]:
    """Return a row for each benchmark, with its metrics side by side."""
    by_label = defaultdict(list)
    for timing in timings:
        by_label[timing.label].append(timing)
    value_columns = max(map(len, by_label.values()), default=0)

    rows = []
    for label, metrics in by_label.items():
        values = [metric.shown for metric in metrics]
        values += [""] * (value_columns - len(values))
        rows.append([Text(cell) for cell in (label, *values, *_remark_cells(metrics))])
    return rows


def _remark_cells(metrics: Sequence[Benchmark]) -> tuple[str, str, str]:
    """Return one benchmark's spread, share of the device's peak, and speed-up. An unknown one is empty."""
    first = metrics[0]
    spread = peak = speedup = ""
    if first.spread is not None:
        spread = f"±{first.spread:.1%}"
    if share := max(metric.peak_share or 0 for metric in metrics):
        peak = f"{share:.0%} of peak"
    if first.speedup:
        speedup = f"{first.speedup:.2f}x baseline"
    return spread, peak, speedup
