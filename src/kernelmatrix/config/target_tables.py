"""Reading the `targets` table, which adds new targets or changes built-in ones.

A target is a type of device, such as gfx942 or sm_90, with its features and limits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from ..model.targets import BUILT_IN, LIMITS, Target, spelling_key
from .table import Table

_KEYS = "like vendor arch device features backends limits detect mask"
_LIMITS_BY_KEY = {name.replace("_", "-"): name for name in LIMITS}
_DETECTED_VENDORS = ("cpu", "amd", "nvidia", "google")


def read_targets(config: Table) -> dict[str, Target]:
    """Return all the targets by name, including the built-in ones."""
    targets = dict(BUILT_IN)
    for name, table in config.named("targets", _KEYS):
        base = _starting_point(name, table, targets)
        targets[base.name] = _amend(base, table)
    return targets


def _starting_point(name: str, table: Table, targets: Mapping[str, Target]) -> Target:
    """Return the target that a table's keys will change.

    It is the first of these that applies:
    - a copy of the target that `like` names
    - the existing target with this name
    - a copy of a built-in target of the same vendor, without its features and limits
    - a new target
    """
    if "like" in table:
        return replace(targets[table.choice("like", targets, "")], name=name, arch=name.lower())
    for target in targets.values():
        if spelling_key(target.name) == spelling_key(name):
            return target
    table.require("vendor")
    vendor = table.text("vendor").lower()
    for target in BUILT_IN.values():
        if target.vendor == vendor:
            return replace(target, name=name, arch=name.lower(), features=(), limits={})
    # "xpu" is torch's name for Intel GPUs.
    return Target(name, vendor, arch=name.lower(), device="xpu" if vendor == "intel" else vendor)


def _amend(base: Target, table: Table) -> Target:
    """Return `base` with the table's keys applied to it."""
    limits = _read_limits(table)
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
        limits=MappingProxyType({**base.limits, **limits}),
        detect=table.words("detect") or base.detect,
        mask=table.text("mask", base.mask),
    )
    if target.detect and target.vendor in _DETECTED_VENDORS:
        table.fail("detect", f"is for other vendors: {target.vendor} devices are found without it")
    return target


def _read_limits(target: Table) -> dict[str, int]:
    table = target.table("limits", " ".join(_LIMITS_BY_KEY))
    return {name: table.integer(key, 0, least=1, most=1 << 50) for key, name in _LIMITS_BY_KEY.items() if key in table}
