"""Finding a project, and resolving its table."""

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
from .benchmarks import read_comparing, read_floors, read_ops
from .matrix import HISTORY, Matrix
from .platforms import read_platforms, read_targets
from .suites import read_auditing, read_gaps, read_suites, read_tolerances
from .table import Table


def find_root(start: Path) -> Path | None:
    """The nearest folder, from `start` upwards, whose pyproject.toml has our table."""
    folders = (start, *start.parents)
    return next((folder for folder in folders if "kernelmatrix" in _tools(folder)), None)


def load(start: Path, *, for_audit: bool = False) -> Matrix:
    root = find_root(start)
    if root is None:
        close = nearest("kernelmatrix", _tools(start))
        hint = f"; is [tool.{close}] a misspelling of it?" if close else ""
        message = f"no [tool.kernelmatrix] table in {start} or a folder above it{hint}"
        raise KernelmatrixError(Kind.BAD_CONFIG, "pyproject.toml", message)
    keys = "results history durations targets platforms upstreams suites gaps tolerances ops floors compare audit"
    config = Table("tool.kernelmatrix", _tools(root)["kernelmatrix"], keys)
    targets = read_targets(config)
    platforms = read_platforms(config, root, targets)
    vocabulary = Vocabulary.of(targets.values(), platforms)
    results = Path(os.path.normpath(root / config.text("results", "results")))
    if root.is_relative_to(results):
        config.fail("results", "should be a folder of its own, not the project's or one above it")
    declared = dict(config.named("upstreams", "distribution checkout"))
    upstreams = {name: canonicalize_name(table.text("distribution", name)) for name, table in declared.items()}
    dangling: list[Finding] = []
    suites = read_suites(config, root, vocabulary, dangling if for_audit else None)
    return Matrix(
        root=root,
        results=results,
        platforms=MappingProxyType(platforms),
        suites=MappingProxyType(suites),
        upstreams=MappingProxyType(upstreams),
        checkouts=tuple(name for name, table in declared.items() if table.flag("checkout")),
        gaps=tuple(read_gaps(config, vocabulary.places)),
        tolerances=tuple(read_tolerances(config, vocabulary.places)),
        vocabulary=vocabulary,
        ops=read_ops(config, vocabulary.places),
        floors=tuple(read_floors(config, vocabulary.places)),
        comparing=read_comparing(config),
        history=root / config.text("history", HISTORY),
        durations=root / config.text("durations", "test-durations.json"),
        auditing=read_auditing(config, root),
        dangling=tuple(dangling),
    )


def _tools(folder: Path) -> dict[str, Any]:
    path = folder / "pyproject.toml"
    tools = read_toml(path).get("tool") if path.is_file() else None
    return tools if isinstance(tools, dict) else {}
