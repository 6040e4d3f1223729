"""Reading the old pins from a git revision, for `bump --base`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ..config import Matrix
from ..envs import pin_files
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.text import relative_to_cwd
from ..pins.edits import Texts
from ..system import checkout
from ..system.text_files import read_text


def read_constraints(matrix: Matrix, base: str) -> tuple[Texts, list[Finding]]:
    """Return the texts of the constraints files at the revision `base`, and findings for what cannot be compared.

    Only these files are compared, so a pin that has moved anywhere else makes the comparison incomplete.
    """
    read_at_base = functools.cache(checkout.reader_at(matrix.root, base, "--base"))
    findings = list(_pins_moved_elsewhere(matrix, read_at_base))

    def read(path: Path) -> str:
        text = read_at_base(path)
        if text is not None:
            return text
        findings.append(
            Finding.of(Kind.INCOMPARABLE, relative_to_cwd(path), f"is not in {base}, so its old pins are unknown")
        )
        return read_text(path)

    texts = pin_files.constraints_texts(matrix.platforms.values(), read)
    return texts, findings


def _pins_moved_elsewhere(matrix: Matrix, read_at_base: Callable[[Path], str | None]) -> Iterator[Finding]:
    """Yield a finding for each pin in an install step that has changed since the base revision.

    A pin counts as changed if the base revision of its file does not mention its current version.
    """
    pins = chain.from_iterable(pin_files.install_requirements(platform) for platform in matrix.platforms.values())
    for pin in dict.fromkeys(pins):
        version = pin.git.ref if pin.git else pin.exact_version
        path = pin.line.path if pin.line else matrix.root / "pyproject.toml"
        if version and not _mentions_version(read_at_base(path) or "", version):
            message = f"has moved {pin.name} to {pin.short_version}, and only constraints files are compared"
            yield Finding.of(Kind.INCOMPARABLE, pin.where, message)


def _mentions_version(text: str, version: str) -> bool:
    """Return whether the text has `=version` or `@version`, and not just the start of a longer version."""
    return re.search(rf"[=@]\s*{re.escape(version)}(?![\w.])", text) is not None
