"""Differences between platforms that a project declares, each with its reason."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .finding_kinds import Kind
from .findings import Finding
from .ids import matches
from .needs import hardware_names
from .results import Outcome, TestResult
from .targets import EMULATED, Target, emulated_name

GAP_OUTCOMES = tuple(outcome.value for outcome in Outcome if outcome.fails)
_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "half": "float16", "fp32": "float32", "fp64": "float64"}


@dataclass(frozen=True, kw_only=True)
class Declaration:
    tests: tuple[str, ...]
    platforms: tuple[str, ...]  # platforms, targets, vendors or kinds of device; none means all
    reason: str

    def holds_on(self, platform: str, target: Target) -> bool:
        """What is declared for a platform holds for its emulation too."""
        names = {platform, *hardware_names(target), *((EMULATED, emulated_name(platform)) if target.emulated else ())}
        return not self.platforms or not names.isdisjoint(self.platforms)

    def covers(self, test_id: str) -> bool:
        return matches(self.tests, test_id)


@dataclass(frozen=True, kw_only=True)
class Exclusion(Declaration):
    """These tests are `unsupported`, and their files are not imported."""


@dataclass(frozen=True, kw_only=True)
class Gap(Declaration):
    """These tests run, and are expected to fail in this way."""

    error: str = ""
    outcomes: tuple[str, ...] = ("failed",)
    strict: bool = True

    def explains(self, outcome: Outcome, error: str) -> bool:
        return outcome.value in self.outcomes and re.search(self.error, error) is not None


@dataclass(frozen=True, kw_only=True)
class Tolerance(Declaration):
    """These tests get other bounds from the `tolerance` fixture."""

    dtypes: tuple[str, ...]
    values: Mapping[str, float]


def dtype_name(dtype: object) -> str:
    """One spelling for `torch.bfloat16`, `jnp.bfloat16` and `"bf16"`."""
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2].lower()
    return _DTYPES.get(name, name)


def why_excluded(exclusions: Iterable[Exclusion], test_id: str) -> str | None:
    return next((f"excluded: {each.reason}" for each in exclusions if each.covers(test_id)), None)


def judge(test: TestResult, gaps: Sequence[Gap], target: Target) -> tuple[TestResult, list[Finding]]:
    """Hold a test's outcome against the gaps that cover it."""
    if test.outcome is Outcome.PASSED:
        # That a test passes in emulation says nothing of a gap on the device.
        stale = (gap for gap in gaps if not target.emulated or any(each.endswith(EMULATED) for each in gap.platforms))
        return test, [stale_gap(test.id, gap.reason, strict=gap.strict) for gap in stale]
    if not gaps or not test.outcome.fails:
        return test, []
    for gap in gaps:
        if gap.explains(test.outcome, test.reason):
            detail = test.detail or test.reason
            return replace(test, outcome=Outcome.KNOWN_GAP, reason=gap.reason, detail=detail), []
    return replace(test, reason=f"{test.reason} (not the known gap: {gaps[0].reason})"), []


def stale_gap(test_id: str, reason: str, *, strict: bool) -> Finding:
    message = f"passed, though it is declared a known gap ({reason}); remove the declaration"
    return Finding.of(Kind.STALE_GAP, test_id, message, severity="error" if strict else "warning")
