"""The `targets` and `platforms` tables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from ..model.results import MOST_SHARDS
from ..model.targets import BUILT_IN, EMULATED, LIMITS, Target, emulated_name, spelling_key
from ..model.tpus import TPUS
from ..system.toml_files import refuse_long_numbers
from .matrix import Placement, Platform, Step
from .paths import suggestion
from .table import Table

FRAMEWORKS = ("torch", "triton", "jax")
_DETECTED_VENDORS = ("cpu", "amd", "nvidia", "google")
_RESERVED = ("summary", "audit", "pins", "bump", "compare", "slurm", EMULATED)
_PLATFORM_KEYS = """
    target python constraints inherit install install-project frameworks env workers workers-per-device tags emulate
    uncoupled runner container container-options shards slurm
"""
_EMULABLE = {"amd": r"gfx\d+[0-9a-f]{2}", "nvidia": r"sm_\d{2,}", "google": "|".join(TPUS)}
_GPU_LIMITS = ("wave", "threads", "shared_memory")


def read_targets(config: Table) -> dict[str, Target]:
    targets = dict(BUILT_IN)
    keys = "like vendor arch device features backends limits detect mask"
    for name, table in config.named("targets", keys):
        same = next((each for each in targets.values() if spelling_key(each.name) == spelling_key(name)), None)
        if "like" in table:
            base = replace(targets[table.choice("like", targets, "")], name=name, arch=name.lower())
        elif same:
            base = same
        else:
            table.require("vendor")
            base = _new_target(name, table.text("vendor").lower())
        targets[base.name] = _amend(base, table)
    return targets


def _new_target(name: str, vendor: str) -> Target:
    sibling = next((each for each in BUILT_IN.values() if each.vendor == vendor), None)
    if sibling:
        return replace(sibling, name=name, arch=name.lower(), features=(), limits={})
    return Target(name, vendor, name.lower(), "xpu" if vendor == "intel" else vendor)


def _amend(base: Target, table: Table) -> Target:
    limits = table.table("limits", " ".join(name.replace("_", "-") for name in LIMITS))
    given = {
        name: limits.integer(key, 0, least=1, most=1 << 50)
        for name in LIMITS
        if (key := name.replace("_", "-")) in limits
    }
    features = [name.lower() for name in table.texts("features", base.features)]
    if {"fp8_ocp", "fp8_fnuz"}.intersection(features):
        features.append("fp8")
    backends = tuple(name.lower() for name in table.texts("backends", base.backends))
    target = replace(
        base,
        vendor=table.text("vendor", base.vendor).lower(),
        arch=table.text("arch", base.arch).lower(),
        device=table.text("device", base.device),
        features=tuple(dict.fromkeys(features)),
        backends=backends,
        interpreted=tuple(name for name in base.interpreted if name in backends),
        limits=MappingProxyType({**base.limits, **given}),
        detect=table.words("detect") or base.detect,
        mask=table.text("mask", base.mask),
    )
    if target.detect and target.vendor in _DETECTED_VENDORS:
        table.fail("detect", f"is for other vendors: {target.vendor} devices are found without it")
    return target


def read_platforms(config: Table, root: Path, targets: Mapping[str, Target]) -> dict[str, Platform]:
    """The platforms, and then their emulated twins."""
    config.require("platforms")
    tables = dict(config.named("platforms", _PLATFORM_KEYS))
    platforms = {name: _platform(name, table, root, targets) for name, table in tables.items()}
    twins = [_twin(platforms[name], table, platforms) for name, table in tables.items() if "emulate" in table]
    return platforms | {twin.name: twin for twin in twins}


def _twin(native: Platform, table: Table, platforms: Mapping[str, Platform]) -> Platform:
    table.require("emulate")
    (base, *others) = (platforms[each] for each in table.choices("emulate", "platform", platforms))
    target, name = native.targets[0], emulated_name(native.name)
    if others or base.targets[0].kind != "cpu":
        table.fail("emulate", "should name one platform whose target is cpu: its steps and pins make the environment")
    if not re.fullmatch(_EMULABLE.get(target.vendor, "(?!)"), target.arch):
        table.fail("emulate", f"{target.name} cannot be emulated; AMD and NVIDIA GPUs and the built-in TPUs can")
    if target.kind == "gpu" and (missing := [each for each in _GPU_LIMITS if each not in target.limits]):
        keys = ", ".join(each.replace("_", "-") for each in missing)
        table.fail("emulate", f"needs the limits of {target.name}; give it `like`, or the `limits` {keys}")
    if name.lower() in map(str.lower, platforms):
        table.fail("emulate", f"would add the session {name!r}, and a platform has that name")
    interpreted = tuple(each for each in ("triton", "pallas") if each in target.backends)
    emulated = replace(target, emulated=True, interpreted=interpreted)
    return replace(base, name=name, targets=(emulated,), frameworks="auto", tags=(EMULATED,), emulates=native)


def _platform(name: str, table: Table, root: Path, targets: Mapping[str, Target]) -> Platform:
    if name.lower() in _RESERVED:
        table.fail("", f"{name!r} is a name that kernelmatrix keeps for itself")
    table.require("target")
    accepted = tuple(targets[each] for each in table.choices("target", "target", targets))
    if len({target.vendor for target in accepted}) > 1:
        table.fail("target", "mixes vendors, which need different builds; make a platform for each")
    step_keys = "packages command inputs index no-deps no-build-isolation env"
    return Platform(
        name=name,
        targets=accepted,
        python=read_python(table, root),
        constraints=tuple(_file(table, "constraints", root, written) for written in table.texts("constraints")),
        inherit=tuple(canonicalize_name(each) for each in table.texts("inherit")),
        install=tuple(_step(each, root) for each in table.listed("install", step_keys)),
        install_project=table.flag("install-project", default=True),
        frameworks=table.choices("frameworks", "framework", FRAMEWORKS) if "frameworks" in table else "auto",
        env=table.variables("env"),
        workers=table.count("workers", least=0),
        workers_per_device=table.count("workers-per-device", least=1),
        tags=tuple(dict.fromkeys((accepted[0].kind, accepted[0].vendor, *table.texts("tags")))),
        ci=Placement(
            runner=table.texts("runner"),
            container=table.text("container"),
            container_options=table.text("container-options"),
            shards=table.integer("shards", 1, least=1, most=MOST_SHARDS),
            slurm=table.words("slurm"),
        ),
        uncoupled=table.choices("uncoupled", "package", ("triton", "jaxlib", "libtpu")),
        pin_texts=MappingProxyType({}),
    )


def read_python(table: Table, root: Path) -> tuple[str, ...]:
    return tuple(_python(table, root, written) for written in table.texts("python"))


def _python(table: Table, root: Path, written: str) -> str:
    """An absolute path, a command's name, or a version range."""
    written = written.strip()
    refuse_long_numbers(written, f"{table.where}.python")
    if "/" in written:
        return os.path.join(root, os.path.expanduser(written))
    if written[:1].isalpha():
        return written
    try:
        return str(SpecifierSet(_version_range(written)))
    except InvalidSpecifier:
        table.fail("python", f"{written!r} is neither a version range, such as '>=3.11', nor a path")


def _version_range(written: str) -> str:
    """`3.12` means any 3.12."""
    return f"=={written}.*" if re.fullmatch(r"\d+(\.\d+)*", written) else written


def _file(table: Table, key: str, root: Path, written: str) -> Path:
    path = written.replace("\\", "/")
    if not os.path.isfile(root / path):
        table.fail(key, f"{written!r} is not a file{suggestion(root, path)}")
    return root / path


def _step(table: Table, root: Path) -> Step:
    if ("packages" in table) == ("command" in table):
        table.fail("", "needs either `packages` or `command`")
    if "command" in table:
        table.require("command")
        for key in ("index", "no-deps", "no-build-isolation"):
            if key in table:
                table.fail(key, "goes with `packages`, not with `command`")
        command = ("sh", "-c", table.text("command")) if table.is_text("command") else table.texts("command")
        inputs = table.texts("inputs") if "inputs" in table else None
        return Step(command=command, inputs=inputs, env=table.variables("env"))
    if "inputs" in table:
        table.fail("inputs", "goes with `command`; the paths in `packages` are followed without it")
    table.require("packages")
    for package in table.texts("packages"):
        refuse_long_numbers(package, f"{table.where}.packages")
        # Paths, URLs, `-e PATH` and `-r FILE` are uv's to judge.
        if not re.match(r"-[er] |\.|[^ ]*/|[^ ]*\.whl", package) and requirement(package) is None:
            table.fail("packages", f"{package!r} is not a requirement, a path, '-e PATH' or '-r FILE'")
    files = [package[3:].strip() for package in table.texts("packages") if package.startswith("-r ")]
    return Step(
        packages=table.texts("packages"),
        requirement_files=tuple(_file(table, "packages", root, each) for each in files if not each.endswith(".toml")),
        index=table.text("index"),
        no_deps=table.flag("no-deps"),
        no_build_isolation=table.flag("no-build-isolation"),
        env=table.variables("env"),
    )


def requirement(package: str) -> Requirement | None:
    """The requirement that one of a step's `packages` spells, unless it is a path or a file."""
    if package.endswith((".whl", ".tar.gz", ".zip")) and "@" not in package:
        return None
    try:
        return Requirement(package)
    except (InvalidRequirement, RecursionError):
        return None
