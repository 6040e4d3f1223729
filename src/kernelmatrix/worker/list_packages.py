"""A script that prints what its interpreter has installed, as JSON: `python list_packages.py MODULE... [--modules]`.

It imports none of the packages that it reports on. It also imports nothing from kernelmatrix, so that it runs on a
Python that is too old for the rest of the code.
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
import sysconfig
from typing import Any

_NAME_OR_VERSION_FIELD = re.compile(r"^(Name|Version): *(\S+)", re.MULTILINE)
_REQUIRES_FIELD = re.compile(r"^Requires-Dist: *(.+)", re.MULTILINE)
_TOP_LEVEL_MODULE_IN_RECORD = re.compile(r"^(\w+)(?:/__init__)?\.py,", re.MULTILINE)
# The variables in torch/version.py that say what it was built for. The first one that has a value counts.
_TORCH_BUILD_BY_VARIABLE = {"hip": "ROCm", "cuda": "CUDA", "xpu": "XPU"}


def _canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _installed_packages() -> list[dict[str, Any]]:
    """Return the packages in import order. If a name appears twice, an import finds the first one."""
    packages = [_describe_package(dist) for dist in importlib.metadata.distributions()]
    return [package for package in packages if package]


def _describe_package(dist: importlib.metadata.Distribution) -> dict[str, Any] | None:
    """Return a distribution's entry in the report, or None if it is what an interrupted install left behind."""
    # Parsing the whole of METADATA, with its README, takes ten times as long.
    metadata = dist.read_text("METADATA") or dist.read_text("PKG-INFO") or ""
    header = metadata.partition("\n\n")[0]
    fields: dict[str, str] = {}
    for field, value in _NAME_OR_VERSION_FIELD.findall(header):
        fields.setdefault(field, value)
    if "Name" not in fields or "Version" not in fields:
        return None

    origin = {}
    with contextlib.suppress(ValueError):
        origin = json.loads(dist.read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    vcs_info = origin.get("vcs_info", {})
    return {
        "name": _canonical_name(fields["Name"]),
        "version": fields["Version"],
        "location": os.path.realpath(str(dist.locate_file(""))),
        "requires": _REQUIRES_FIELD.findall(header),
        "editable": origin.get("dir_info", {}).get("editable", False),
        "url": url,
        "commit": vcs_info.get("commit_id", ""),
        "revision": vcs_info.get("requested_revision", ""),
        "modules": _public_modules(dist) if url.startswith("file:") else [],
    }


def _public_modules(dist: importlib.metadata.Distribution) -> list[str]:
    modules = _TOP_LEVEL_MODULE_IN_RECORD.findall(dist.read_text("RECORD") or "")
    return [name for name in modules if not name.startswith("_")]


def _add_all_modules(packages: list[dict[str, Any]]) -> None:
    """Add its import names to every package. This is slow, because it reads every package's list of files."""
    for module, names in importlib.metadata.packages_distributions().items():
        providers = {_canonical_name(name) for name in names if name}
        for package in packages:
            if package["name"] in providers:
                package["modules"] = list(dict.fromkeys([*package["modules"], module]))


def _import_folder(module: str) -> str:
    """Return the folder in which `import module` would find its file, or an empty string.

    A bare folder with the module's name does not count.
    """
    if "." in module or module in getattr(sys, "stdlib_module_names", ()):
        return ""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return ""
    if spec is None or not spec.origin:
        return ""
    return os.path.realpath(os.path.dirname(spec.origin))


def _site_folders() -> list[str]:
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders = [site.getusersitepackages(), *folders]
    return [folder for folder in folders if os.path.isdir(folder)]


def _torch_build() -> str:
    """Return what torch was built for, such as `CUDA` or `CPU`. Return an empty string if there is no torch."""
    folder = _import_folder("torch")
    if not folder:
        return ""
    try:
        with open(os.path.join(folder, "version.py"), "rb") as file:
            variables = _variables_with_values(ast.parse(file.read()))
    except (OSError, SyntaxError):
        return "unknown"
    for variable, build in _TORCH_BUILD_BY_VARIABLE.items():
        if variable in variables:
            return build
    return "CPU"


def _variables_with_values(module: ast.Module) -> set[str]:
    """Return the variables that a module sets to a value, as in `cuda = "12.8"` but not in `hip = None`."""
    names = set()
    for statement in module.body:
        if isinstance(statement, ast.Assign):
            target = statement.targets[0]
        elif isinstance(statement, ast.AnnAssign):
            target = statement.target
        else:
            continue
        if isinstance(target, ast.Name) and getattr(statement.value, "value", None):
            names.add(target.id)
    return names


def main() -> None:
    del sys.path[0]  # this file's folder
    packages = _installed_packages()
    if "--modules" in sys.argv:
        _add_all_modules(packages)

    sys.path.insert(0, os.getcwd())  # as under `python -m pytest`
    report = {
        "python": sys.executable,
        "version": platform.python_version().rstrip("+"),
        "prefix": os.path.realpath(sys.prefix),
        "sites": _site_folders(),
        "packages": packages,
        "modules": {module: folder for module in sys.argv[1:] if (folder := _import_folder(module))},
        "torch_build": _torch_build(),
        "is_free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    }
    print("\n" + json.dumps(report))  # on a line of its own, whatever a .pth file has printed


if __name__ == "__main__":
    main()
