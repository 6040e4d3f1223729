"""Reading a suite's `metrics` from each of its scripts that has passed."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..benchmarks import plausibility, reading
from ..config.matrix import Metric
from ..model.events import Event, Found, Measured, log_of
from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError, not_timed
from ..model.plan import Plan
from ..model.results import Benchmark
from ..system.text_files import read_text
from .batch import Batch

MAX_OUTPUT_BYTES = 256 << 20


class Metrics:
    def __init__(self, metrics: Sequence[Metric], plan: Plan) -> None:
        self._metrics = () if plan.platform.target.emulated else metrics  # which never yields a timing
        self._plan = plan
        self._found: set[str] = set()
        self._read: set[str] = set()
        self._stale: dict[Path, int] = {}

    def __bool__(self) -> bool:
        return bool(self._metrics)

    def before_script(self) -> None:
        """A file that the script does not write again is from some earlier run."""
        self._stale = {path: path.stat().st_ctime_ns for metric in self._metrics for path in self._files(metric)}

    def after_script(self, batch: Batch) -> Iterator[Event]:
        script = batch.plan.paths[0]
        if batch.interpreted:
            yield Found(not_timed(script, batch.interpreted))
            return
        self._read.add(script)
        metrics = [each for each in self._metrics if script in (each.scripts or [script])]
        silent = []
        for metric in metrics:
            try:
                figures = self._figures(metric, batch)
            except KernelmatrixError as refusal:
                figures = []
                yield Found(refusal.finding)
            else:
                if not figures:
                    silent.append(metric)
                    continue
            self._found.add(metric.where)
            figures, impossible = plausibility.possible(
                figures, device=""
            )  # now, because the journal cannot hold a NaN
            yield from map(Found, impossible)
            yield Measured(
                tuple(replace(each, suite=batch.plan.suite, suite_variant=batch.plan.variant) for each in figures)
            )
        # An entry that names no scripts may be meant for another, as long as one of the entries is for this.
        for metric in silent if len(silent) == len(metrics) else (each for each in silent if each.scripts):
            self._found.add(metric.where)
            where = f"a new {metric.file}" if metric.file else log_of(batch.main)
            yield Found(Finding.of(Kind.MISSING_METRIC, script, f"passed, and {metric.where} finds nothing in {where}"))

    def unused(self, scripts: Sequence[str]) -> Iterator[Event]:
        """Entries that no script has answered, if every script has had its say."""
        for metric in self._metrics if self._read.issuperset(scripts) else ():
            if metric.where not in self._found and not metric.scripts:
                yield Found(Finding.of(Kind.MISSING_METRIC, metric.where, "finds nothing from any of the scripts"))

    def _files(self, metric: Metric) -> list[Path]:
        root = Path(self._plan.root)
        names = glob.glob(metric.file, root_dir=root, recursive=True) if metric.file else []
        return [root / name for name in sorted({*names, metric.file}) if (root / name).is_file()]

    def _figures(self, metric: Metric, batch: Batch) -> list[Benchmark]:
        script = batch.plan.paths[0]
        if not metric.file:
            log = Path(self._plan.results, log_of(batch.main))
            if os.path.getsize(log) > MAX_OUTPUT_BYTES:
                advice = "have it write its figures to a `file`"
                raise KernelmatrixError(
                    Kind.UNREADABLE_METRIC, script, f"printed over {MAX_OUTPUT_BYTES >> 20} MiB; {advice}"
                )
            return reading.read(metric, log.read_text("utf-8", "replace"), script)
        fresh = (path for path in self._files(metric) if path.stat().st_ctime_ns != self._stale.get(path))
        texts = (read_text(path, kind=Kind.UNREADABLE_METRIC, limit=MAX_OUTPUT_BYTES) for path in fresh)
        return [figure for text in texts for figure in reading.read(metric, text, script)]
