"""A virtual environment that is ours to build and to write in."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Reuse = Literal["if_unchanged", "as_it_is", "never"]


@dataclass(frozen=True)
class Venv:
    path: Path
    reuse: Reuse = "if_unchanged"

    @property
    def python(self) -> str:
        return str(self.path / "bin/python")

    @property
    def site(self) -> Path:
        return next(self.path.glob("lib/*/site-packages"), self.path)

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    def listed(self, name: str, lines: Sequence[str]) -> list[str]:
        """Write these lines to a file in the environment, if there are any, and return its URL for uv."""
        if not lines:
            return []
        (self.path / f"{name}.txt").write_text("\n".join(lines), "utf-8")
        return [(self.path / f"{name}.txt").as_uri()]

    def activated(self, environ: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join([str(self.path / "bin"), *os.get_exec_path(environ)])
        kept = {name: value for name, value in environ.items() if name != "PYTHONHOME"}
        if kept.pop("PYTHONDONTWRITEBYTECODE", None):
            # uv compiles no bytecode, so every process would compile torch afresh. This still
            # leaves none in the user's folders.
            kept.setdefault("PYTHONPYCACHEPREFIX", str(self.cache / "bytecode"))
        return {**kept, "PATH": path, "VIRTUAL_ENV": str(self.path)}
