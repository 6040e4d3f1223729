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
    """Something that a project declares about some tests on some platforms."""

    tests: tuple[str, ...]
    platforms: tuple[str, ...]  # platforms, targets, vendors or kinds of device; none means all
    reason: str

    def applies_to(self, platform: str, target: Target) -> bool:
        """Whether this applies to a platform. What is declared for a platform applies to its emulation too."""
        names = {platform, *hardware_names(target)}
        if target.emulated:
            names |= {EMULATED, emulated_name(platform)}
        return not self.platforms or not names.isdisjoint(self.platforms)

    def covers(self, test_id: str) -> bool:
        return matches(self.tests, test_id)


@dataclass(frozen=True, kw_only=True)
class Exclusion(Declaration):
    """Tests that are `unsupported`. Their files are not imported."""


@dataclass(frozen=True, kw_only=True)
class Gap(Declaration):
    """Tests that run, and are expected to fail in a certain way."""

    error: str = ""
    outcomes: tuple[str, ...] = ("failed",)
    strict: bool = True

    def explains(self, outcome: Outcome, error: str) -> bool:
        return outcome.value in self.outcomes and re.search(self.error, error) is not None


@dataclass(frozen=True, kw_only=True)
class Tolerance(Declaration):
    """Tests that get other bounds from the `tolerance` fixture."""

    dtypes: tuple[str, ...]
    values: Mapping[str, float]


def dtype_name(dtype: object) -> str:
    """Return one spelling for `torch.bfloat16`, `jnp.bfloat16` and `"bf16"`."""
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2].lower()
    return _DTYPES.get(name, name)


def why_excluded(exclusions: Iterable[Exclusion], test_id: str) -> str | None:
    """Return the reason why a test is excluded, or None if it is not."""
    for exclusion in exclusions:
        if exclusion.covers(test_id):
            return f"excluded: {exclusion.reason}"
    return None


def apply_gaps(test: TestResult, gaps: Sequence[Gap], target: Target) -> tuple[TestResult, list[Finding]]:
    """Check a test's outcome against the gaps that cover it. Return the final outcome, and any stale gaps."""
    if test.outcome is Outcome.PASSED:
        if target.emulated:  # a pass in emulation says nothing about a gap on the device
            gaps = [gap for gap in gaps if any(name.endswith(EMULATED) for name in gap.platforms)]
        return test, [stale_gap(test.id, gap.reason, strict=gap.strict) for gap in gaps]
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
