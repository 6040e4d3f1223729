"""Finding a project's root, and reading its `[tool.kernelmatrix]` table."""

from __future__ import annotations

import os
from pathlib import Path
from types import MappingProxyType
from typing import Any

from packaging.utils import canonicalize_name

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.needs import Vocabulary
from ..model.text import nearest
from ..system.toml_files import read_toml
from .benchmarks import read_compare_settings, read_floors, read_ops
from .matrix import HISTORY, Matrix
from .paths import normalise
from .platforms import read_platforms
from .suites import read_audit_settings, read_gaps, read_suites, read_tolerances
from .table import Table
from .target_tables import read_targets

_KEYS = (
    "results history durations reaches-no-test targets platforms upstreams suites gaps tolerances ops floors compare "
    "audit"
)


def find_root(start: Path) -> Path | None:
    """Return the nearest folder, from `start` upwards, whose pyproject.toml has `[tool.kernelmatrix]`, or None."""
    for folder in (start, *start.parents):
        if "kernelmatrix" in _tools(folder):
            return folder
    return None


def load(start: Path, *, for_audit: bool = False) -> Matrix:
    """Read the configuration of the project that holds `start`.

    A suite's path that matches nothing is an error. With `for_audit`, it is listed in `Matrix.dangling` instead.
    """
    root = find_root(start)
    if root is None:
        message = f"no [tool.kernelmatrix] table in {start} or a folder above it"
        if similar_name := nearest("kernelmatrix", _tools(start)):
            message += f"; is [tool.{similar_name}] a misspelling of it?"
        raise KernelmatrixError(Kind.BAD_CONFIG, "pyproject.toml", message)
    config = Table("tool.kernelmatrix", _tools(root)["kernelmatrix"], _KEYS)
    targets = read_targets(config)
    platforms = read_platforms(config, root, targets)
    vocabulary = Vocabulary.from_targets(targets.values(), platforms)
    results = Path(os.path.normpath(root / config.text("results", "results")))
    if root.is_relative_to(results):
        config.fail("results", "should be a folder of its own, not the project's or one above it")
    upstream_tables = dict(config.named("upstreams", "distribution checkout"))
    upstreams = {name: canonicalize_name(table.text("distribution", name)) for name, table in upstream_tables.items()}
    dangling: list[Finding] = []
    suites = read_suites(config, root, vocabulary, dangling if for_audit else None)
    return Matrix(
        root=root,
        results=results,
        platforms=MappingProxyType(platforms),
        suites=MappingProxyType(suites),
        upstreams=MappingProxyType(upstreams),
        checkouts=tuple(name for name, table in upstream_tables.items() if table.flag("checkout")),
        gaps=tuple(read_gaps(config, vocabulary.places)),
        tolerances=tuple(read_tolerances(config, vocabulary.places)),
        vocabulary=vocabulary,
        ops=read_ops(config, vocabulary.places),
        floors=tuple(read_floors(config, vocabulary.places)),
        compare_settings=read_compare_settings(config),
        history=root / config.text("history", HISTORY),
        durations=root / config.text("durations", "test-durations.json"),
        reaches_no_test=tuple(normalise(config, "reaches-no-test", path) for path in config.texts("reaches-no-test")),
        audit_settings=read_audit_settings(config, root),
        dangling=tuple(dangling),
    )


def _tools(folder: Path) -> dict[str, Any]:
    """Return the `tool` table of a folder's pyproject.toml. It is empty if there is none."""
    path = folder / "pyproject.toml"
    if not path.is_file():
        return {}
    tools = read_toml(path).get("tool")
    return tools if isinstance(tools, dict) else {}
