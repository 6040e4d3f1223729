"""JSON Schemas, generated from the types that the files are written from."""

from __future__ import annotations

from typing import Any

import msgspec

from .audit import audit_file
from .audit.accepted import Baseline
from .bump import bump_file
from .kernels.kernels_file import KernelsFile
from .model.results import FORMAT
from .results import result_files
from .results.ci_plan import CiPlan
from .selection.map_file import TestMap
from .shards.durations import Durations
from .summary import summary_file

TYPES = {
    "result": result_files.ResultFile,
    "bench": result_files.BenchFile,
    "summary": summary_file.SummaryFile,
    "summary-bench": summary_file.SummaryBenchFile,
    "audit": audit_file.AuditFile,
    "audit-baseline": Baseline,
    "bump": bump_file.BumpFile,
    "ci-plan": CiPlan,
    "durations": Durations,
    "kernels": KernelsFile,
    "test-map": TestMap,
}


def schema_for(name: str) -> dict[str, Any]:
    """Return the schema of one of the files in `TYPES`."""
    definitions = msgspec.json.schema(TYPES[name])["$defs"]
    if definitions.pop("Kind", None):  # later releases add kinds, so the schema must not list them
        definitions["Finding"]["properties"]["kind"] = {"type": "string"}
    top = definitions.pop(TYPES[name].__name__)
    top["properties"]["format"] = {"const": FORMAT}
    top["required"] = list(dict.fromkeys(["format", *top["required"]]))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}
