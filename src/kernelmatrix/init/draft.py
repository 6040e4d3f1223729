"""A first configuration that is not written yet, and its text as TOML."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model.findings import Finding

_MAX_ARRAY_WIDTH = 110


@dataclass
class Draft:
    """The tables of a first matrix, its constraints files, and what the user should know about them."""

    tables: list[tuple[str, Mapping[str, object]]] = field(default_factory=list)
    constraints: dict[str, list[str]] = field(default_factory=dict)  # the lines of each `constraints/NAME.txt`
    findings: list[Finding] = field(default_factory=list)

    def add_table(self, section: str, name: str, settings: Mapping[str, object]) -> None:
        """Add `[tool.kernelmatrix.SECTION.NAME]`. Empty settings are left out."""
        kept = {key: value for key, value in settings.items() if value or value is False}
        self.tables.append((f"{section}.{name}", kept))

    def to_toml(self) -> str:
        """Return the tables as text to append to a pyproject.toml."""
        text = ""
        for name, settings in self.tables:
            text += f"\n[tool.kernelmatrix.{name}]\n"
            for key, value in settings.items():
                text += f"{key} = {_wrapped(value)}\n"
        return text.lstrip("\n")


def _one_line(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_one_line(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_one_line, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _wrapped(value: object) -> str:
    if isinstance(value, list) and len(_one_line(value)) > _MAX_ARRAY_WIDTH:
        return "[\n" + "".join(f"    {_one_line(item)},\n" for item in value) + "]"
    return _one_line(value)
