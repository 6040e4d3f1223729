"""Reading the dist-info folders in an environment, without running its Python."""

from __future__ import annotations

import contextlib
import csv
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from ..model.text import relative_to_cwd, without_secrets
from . import local_paths
from .own_code import NON_LIBRARY_NAMES


@dataclass(frozen=True)
class Distribution:
    """One installed distribution, and where it came from."""

    version: str
    origin: str  # a path, a URL or a commit; empty for an index
    editable: bool
    dist_info: Path

    def is_same_build(self, other: Distribution) -> bool:
        """Return whether both came from the same place. From an index, they must also have the same version."""
        if self.origin != other.origin or self.editable != other.editable:
            return False
        return bool(self.origin) or self.version == other.version

    def module_hashes(self) -> Iterator[tuple[str, str]]:
        """Yield the path and the recorded hash of each of its modules."""
        with contextlib.suppress(OSError), (self.dist_info / "RECORD").open(encoding="utf-8", newline="") as record:
            for row in csv.reader(record):
                if len(row) != 3:
                    continue
                path, digest, size = row
                top_folder = path.partition("/")[0]
                if path.endswith((".py", ".so")) and size != "0" and top_folder not in NON_LIBRARY_NAMES:
                    yield path, digest

    def __str__(self) -> str:
        if os.path.isabs(self.origin):
            return f"{self.version} from {relative_to_cwd(Path(self.origin))}"
        return f"{self.version} from {self.origin or 'an index'}"


def installed_in(site: Path) -> dict[str, Distribution]:
    """Return the distributions in a site-packages folder, by name."""
    distributions: dict[str, Distribution] = {}
    for dist_info in sorted(site.glob("*.dist-info")):
        name, _, version = dist_info.stem.partition("-")
        direct_url = {}  # PEP 610: the installer writes this file for a package from a path or a URL
        with contextlib.suppress(OSError, ValueError):
            direct_url = json.loads((dist_info / "direct_url.json").read_bytes())
        origin = direct_url.get("vcs_info", {}).get("commit_id") or without_secrets(direct_url.get("url", ""))
        if origin.startswith("file:"):
            origin = os.path.realpath(local_paths.path_from_url(origin))
        editable = direct_url.get("dir_info", {}).get("editable", False)
        distributions[canonicalize_name(name)] = Distribution(version, origin, editable, dist_info)
    return distributions
