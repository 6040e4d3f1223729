"""The `suites`, `gaps` and `tolerances` tables."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from types import MappingProxyType

from ..model.declared import GAP_OUTCOMES, Exclusion, Gap, Tolerance, dtype_name
from ..model.finding_kinds import AUDIT_WARNINGS
from ..model.findings import Finding
from ..model.needs import DeviceRequest, Need, Vocabulary
from ..model.results import Outcome
from ..model.targets import Effort, emulated_name
from .benchmarks import read_metrics
from .matrix import AUDIT_BASELINE, Auditing, Suite, Variant
from .paths import expand, normalise
from .table import Table

_KEYS = """
    paths scripts platforms tiers requires devices exclusive exclude env args variants launcher workers
    timeout retries isolate preload fail-patterns forbid-skips forbid-flaky undo-leaks core-dumps
    emulation-budget emulation-autotune metrics
"""
_DEFAULT_TIMEOUT = 600


def read_suites(config: Table, root: Path, vocabulary: Vocabulary, dangling: list[Finding] | None) -> dict[str, Suite]:
    return {name: _suite(name, table, root, vocabulary, dangling) for name, table in config.named("suites", _KEYS)}


def _suite(name: str, table: Table, root: Path, vocabulary: Vocabulary, dangling: list[Finding] | None) -> Suite:
    if ("paths" in table) == ("scripts" in table):
        table.fail("", "needs either `paths` (for pytest) or `scripts` (for plain programs)")
    scripts = "scripts" in table
    key = "scripts" if scripts else "paths"
    table.require(key)
    paths = expand(table, key, root, dangling)
    if scripts and (folder := next((path for path in paths if os.path.isdir(root / path)), None)):
        table.fail(key, f"{folder!r} is a folder; name its scripts, as in '{folder}/*.py'")
    for other in ("isolate", "preload", "undo-leaks") if scripts else ("launcher", "metrics"):
        if other in table:
            table.fail(other, f"has no meaning in a suite with `{key}`")
    if "platforms" in table and not table.texts("platforms"):
        table.fail("platforms", "is empty, so the suite would run nowhere; leave the key out for all")
    seat = DeviceRequest(table.integer("devices", 1, least=1), table.flag("exclusive"))
    named = table.choices("platforms", "platform", vocabulary.platforms, vocabulary.platforms)
    forbidden = {"forbid-skips": Outcome.SKIPPED, "forbid-flaky": Outcome.FLAKY}
    return Suite(
        name=name,
        kind="scripts" if scripts else "pytest",
        paths=paths,
        platforms=tuple(each for each in vocabulary.platforms if each in (*named, *map(emulated_name, named))),
        tiers=table.texts("tiers"),
        need=Need(table.choices("requires", "requirement", vocabulary.needs), DeviceRequest().joined(seat)),
        exclusions=tuple(_exclusions(table, vocabulary.places)),
        variants=tuple(_variants(table)),
        launcher=table.words("launcher"),
        workers=table.count("workers", least=0),
        timeout=table.seconds("timeout", _DEFAULT_TIMEOUT),
        retries=table.integer("retries", 0, least=0, most=100),
        isolate="file" if table.choice("isolate", ("none", "file"), "none") == "file" else "none",
        preload=table.texts("preload"),
        fail_patterns=table.patterns("fail-patterns"),
        forbidden=tuple(outcome for key, outcome in forbidden.items() if table.flag(key)),
        undo_leaks=table.flag("undo-leaks", default=True),
        core_dumps=table.flag("core-dumps"),
        metrics=tuple(read_metrics(table, root, paths)),
        effort=Effort(
            budget=table.seconds("emulation-budget", Effort.budget),
            all_configurations=table.choice("emulation-autotune", ("first", "all"), "first") == "all",
        ),
    )


def _variants(suite: Table) -> Iterator[Variant]:
    env, args = suite.variables("env"), suite.words("args")
    declared = list(suite.named("variants", "env args"))
    if not declared:
        yield Variant("", env, args)
    for name, table in declared:
        yield Variant(name, MappingProxyType({**env, **table.variables("env")}), args + table.words("args"))


def _ids(table: Table, key: str) -> tuple[str, ...]:
    table.require(key, "reason")
    split = (written.partition("::") for written in table.texts(key))
    ids = (normalise(table, key, path) + colons + name for path, colons, name in split)
    return tuple("**" if each == "." else each for each in ids)


def _exclusions(suite: Table, places: Collection[str]) -> Iterator[Exclusion]:
    for table in suite.listed("exclude", "paths platforms reason"):
        yield Exclusion(
            tests=_ids(table, "paths"),
            platforms=table.choices("platforms", "platform", places),
            reason=table.text("reason"),
        )


def read_auditing(config: Table, root: Path) -> Auditing:
    table = config.table("audit", "baseline exclude fail-on")
    listed = table.listed("exclude", "paths reason")
    return Auditing(
        baseline=root / table.text("baseline", AUDIT_BASELINE),
        exclusions=tuple(
            Exclusion(tests=_ids(each, "paths"), platforms=(), reason=each.text("reason")) for each in listed
        ),
        fail_on=table.kinds("fail-on", AUDIT_WARNINGS),
    )


def read_gaps(config: Table, places: Collection[str]) -> Iterator[Gap]:
    for table in config.listed("gaps", "tests platforms reason error outcome strict"):
        table.patterns("error")
        yield Gap(
            tests=_ids(table, "tests"),
            platforms=table.choices("platforms", "platform", places),
            reason=table.text("reason"),
            error=table.text("error"),
            outcomes=table.choices("outcome", "outcome", GAP_OUTCOMES, ["failed"]),
            strict=table.flag("strict", default=True),
        )


def read_tolerances(config: Table, places: Collection[str]) -> Iterator[Tolerance]:
    for table in config.listed("tolerances", "tests platforms dtypes values reason"):
        table.require("values", "reason")
        yield Tolerance(
            tests=_ids(table, "tests") if "tests" in table else ("**",),
            platforms=table.choices("platforms", "platform", places),
            reason=table.text("reason"),
            dtypes=tuple(map(dtype_name, table.texts("dtypes"))),
            values=table.numbers("values"),
        )
