"""Checking one project's uses of one upstream against any version of that upstream."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Platform
from ..envs.pin_files import Pin
from ..model.findings import Finding
from ..system.programs import Programs
from . import project_uses, upstream_source
from .api import Api
from .use_checker import Checker


class UpstreamUses:
    """A project's uses of the upstream `module`. They are found once, and can be checked against many versions."""

    def __init__(self, matrix: Matrix, module: str, files: Sequence[str], programs: Programs) -> None:
        self._matrix = matrix
        self._module = module
        self._programs = programs
        self.uses, self.unreadable = project_uses.find_uses(module, matrix.root, files)

    def check(self, platform: Platform, new: Pin | Path, old: Pin | None = None) -> list[Finding]:
        """Check the uses against a pin or a folder. `old` is the pin that the project was written for."""
        old_api = self._api(platform, old) if old else None
        return Checker(self._api(platform, new), old_api).findings(self.uses, self._label(new))

    def check_move(self, platform: Platform, new: Pin, old: Pin | None) -> list[Finding]:
        """Check the uses against the new pin. An error that the old pin has too becomes a warning."""
        old_errors = set()
        if old:
            # Use the new pin's label here too, so that the same problem has the same message at both pins.
            old_findings = Checker(self._api(platform, old)).findings(self.uses, self._label(new))
            old_errors = {_identity(finding) for finding in old_findings if finding.severity == "error"}

        findings = []
        for finding in self.check(platform, new, old):
            if _identity(finding) in old_errors:
                findings.append(replace(finding, severity="warning", message=f"{finding.message} (as at the old pin)"))
            else:
                findings.append(finding)
        return findings

    def _api(self, platform: Platform, version: Pin | Path) -> Api:
        if isinstance(version, Path):
            return upstream_source.api_in_folder(version, self._module, str(version))
        return upstream_source.api_at_pin(version, self._module, self._matrix, platform, self._programs)

    def _label(self, version: Pin | Path) -> str:
        if isinstance(version, Path):
            return str(version)
        return f"{self._module} {version.short_version}"


def _identity(finding: Finding) -> tuple[str, str]:
    """Return what identifies a problem across versions. The suggestion is left out, because it may differ."""
    return finding.subject, finding.message.partition("; did you mean")[0]
