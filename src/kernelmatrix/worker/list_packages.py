"""Prints what an interpreter has installed, as JSON: `python list_packages.py MODULE...`.

It imports none of what it reports on. It runs alone, also on a Python too old for the rest of us.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import site
import sys
from typing import Any


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _packages() -> list[dict[str, Any]]:
    """In import order, so that the first of a name is the one in force."""
    packages: list[dict[str, Any]] = []
    for dist in importlib.metadata.distributions():
        # Parsing the whole of METADATA, with its README, takes ten times as long.
        head = (dist.read_text("METADATA") or dist.read_text("PKG-INFO") or "").partition("\n\n")[0]
        fields = dict(reversed(re.findall(r"^(Name|Version): *(\S+)", head, re.MULTILINE)))
        if len(fields) < 2:  # what an interrupted install leaves
            continue
        origin = {}
        with contextlib.suppress(ValueError):
            origin = json.loads(dist.read_text("direct_url.json") or "{}")
        packages.append(
            {
                "name": _canonical(fields["Name"]),
                "version": fields["Version"],
                "location": os.path.realpath(str(dist.locate_file(""))),
                "requires": re.findall(r"^Requires-Dist: *(.+)", head, re.MULTILINE),
                "editable": origin.get("dir_info", {}).get("editable", False),
                "url": origin.get("url", ""),
                "commit": origin.get("vcs_info", {}).get("commit_id", ""),
                "revision": origin.get("vcs_info", {}).get("requested_revision", ""),
                "modules": _top_level(dist) if origin.get("url", "").startswith("file:") else [],
            }
        )
    return packages


def _top_level(dist: importlib.metadata.Distribution) -> list[str]:
    modules = re.findall(r"^(\w+)(?:/__init__)?\.py,", dist.read_text("RECORD") or "", re.MULTILINE)
    return [name for name in modules if not name.startswith("_")]


def _folder(module: str) -> str:
    """Where `import module` would find it. A bare folder of that name does not count."""
    if "." in module or module in getattr(sys, "stdlib_module_names", ()):
        return ""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return ""
    return os.path.realpath(os.path.dirname(spec.origin)) if spec and spec.origin else ""


def _torch_build() -> str:
    folder = _folder("torch")
    try:
        with open(os.path.join(folder, "version.py") if folder else os.devnull, "rb") as file:
            statements = ast.parse(file.read()).body
    except (OSError, SyntaxError):
        return "unknown"
    built_for = set()
    for statement in statements:
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and getattr(statement.value, "value", None):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            built_for.add(getattr(target, "id", ""))
    builds = (("hip", "ROCm"), ("cuda", "CUDA"), ("xpu", "XPU"))
    return next((build for name, build in builds if name in built_for), "CPU") if folder else ""


def main() -> None:
    del sys.path[0]  # this file's folder
    packages = _packages()
    if "--modules" in sys.argv:  # which reads every package's list of files
        for module, names in importlib.metadata.packages_distributions().items():
            for package in (each for each in packages if each["name"] in map(_canonical, filter(None, names))):
                package["modules"] = list(dict.fromkeys([*package["modules"], module]))
    sys.path.insert(0, os.getcwd())  # as under `python -m pytest`
    sites = [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else []), *site.getsitepackages()]
    report = {
        "python": sys.executable,
        "version": platform.python_version().rstrip("+"),
        "prefix": os.path.realpath(sys.prefix),
        "sites": [folder for folder in sites if os.path.isdir(folder)],
        "packages": packages,
        "modules": {module: folder for module in sys.argv[1:] if (folder := _folder(module))},
        "torch_build": _torch_build(),
    }
    print("\n" + json.dumps(report))  # on a line of its own, whatever a .pth file has printed


if __name__ == "__main__":
    main()
