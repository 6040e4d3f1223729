"""One project's uses of one upstream, held against any version of it."""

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


class Survey:
    def __init__(self, matrix: Matrix, module: str, files: Sequence[str], programs: Programs) -> None:
        self._matrix, self._module, self._programs = matrix, module, programs
        self.uses, self.unreadable = project_uses.uses_of(module, matrix.root, files)

    def at(self, platform: Platform, new: Pin | Path, old: Pin | None = None) -> list[Finding]:
        """`old` is the pin that the project was written for."""
        before = self._source(platform, old) if old else None
        return Checker(self._source(platform, new), before).findings(self.uses, self._label(new))

    def broken_by(self, platform: Platform, new: Pin, old: Pin | None) -> list[Finding]:
        """What is wrong at both pins is only a warning."""
        known = Checker(self._source(platform, old)).findings(self.uses, self._label(new)) if old else []
        faults = {_fault(each) for each in known if each.severity == "error"}
        return [
            replace(each, severity="warning", message=f"{each.message} (as at the old pin)")
            if _fault(each) in faults
            else each
            for each in self.at(platform, new, old)
        ]

    def _source(self, platform: Platform, version: Pin | Path) -> Api:
        if isinstance(version, Path):
            return upstream_source.in_folder(version, self._module, str(version))
        return upstream_source.at(version, self._module, self._matrix, platform, self._programs)

    def _label(self, version: Pin | Path) -> str:
        return str(version) if isinstance(version, Path) else f"{self._module} {version.short}"


def _fault(finding: Finding) -> tuple[str, str]:
    return finding.subject, finding.message.partition("; did you mean")[0]
