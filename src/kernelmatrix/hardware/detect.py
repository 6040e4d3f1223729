"""Which devices this machine has, from sysfs and the vendors' tools."""

from __future__ import annotations

import functools
import os
import platform as machine
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config import Platform
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import Device
from ..model.targets import BUILT_IN, Target, spelling_key
from ..model.text import first_line
from . import amd, masks
from .found import Found, describe

# Without persistence mode, nvidia-smi wakes every GPU in turn.
_TOOL_SECONDS = 60
_GOOGLE = "0x1ae0"
_TPU_CHIPS = {"0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e", "0x0076": "7x"}
_VENDORS = {"amd": "AMD GPU", "nvidia": "NVIDIA GPU", "google": "TPU"}


@dataclass(frozen=True)
class Hardware:
    """What a platform runs on here."""

    target: Target
    devices: tuple[Device, ...]


def match(platform: Platform) -> Hardware:
    """The first of the platform's targets that this machine has. Otherwise, a refusal."""
    if hardware := _available(platform):
        return hardware
    if platform.emulates:
        raise KernelmatrixError(Kind.NO_DEVICE, platform.name, "needs Triton's compiler, which runs only on Linux")
    vendor = platform.targets[0].vendor
    seen = _visible(platform.targets[0], _environ(platform))
    found = describe(seen.devices) or f"no {_VENDORS.get(vendor, vendor + ' device')}"
    # nvidia-smi can take seconds, so it is not asked about another vendor's platform for long.
    others = [device for other in _VENDORS if other != vendor for device in _scan(other, 0.5).devices]
    raise KernelmatrixError(
        Kind.NO_DEVICE,
        platform.name,
        f"needs {' or '.join(target.name for target in platform.targets)}, but found {found}"
        + (f" ({seen.note})" if seen.note else "")
        + (f"; this machine has {describe(others)}" if others else ""),
    )


def can_run(platform: Platform) -> bool:
    return _available(platform) is not None


def best(platforms: Iterable[Platform]) -> Platform | None:
    """One that this machine really has, preferring an accelerator."""
    candidates = (each for each in platforms if not each.emulates and can_run(each))
    return min(candidates, key=lambda each: each.targets[0].kind == "cpu", default=None)


def everything() -> dict[str, Found]:
    """Each vendor's devices, under this process's masks."""
    targets = {each.vendor: each for each in BUILT_IN.values()}
    return {_VENDORS.get(vendor, "CPU"): _visible(target, os.environ) for vendor, target in targets.items()}


def fault(platform: Platform) -> str:
    """Why this machine's devices of the platform's vendor cannot be used, if it has such."""
    found = _visible(platform.targets[0].runs_on, _environ(platform))
    return found.note if found.faulty else ""


def _environ(platform: Platform) -> Mapping[str, str]:
    return {**platform.env, **os.environ}  # the machine's own mask always wins


def _available(platform: Platform) -> Hardware | None:
    for target in platform.targets:
        if target.emulated:
            compiler = target.kind == "tpu" or sys.platform == "linux"
            return Hardware(target, _visible(target.runs_on, {}).devices) if compiler else None
        seen = _visible(target, _environ(platform)).devices
        if devices := tuple(each for each in seen if spelling_key(each.arch) == spelling_key(target.arch)):
            return Hardware(target, devices)
    return None


def _visible(target: Target, environ: Mapping[str, str]) -> Found:
    if target.vendor == "cpu":
        return Found((Device("cpu", "cpu", target.arch, _processor(), "cpu"),))
    found = _scan(target.vendor) if target.vendor in _VENDORS else _custom(target)
    devices = masks.apply(target, found.devices, environ)
    if len(devices) == len(found.devices):
        return replace(found, devices=devices)
    hidden = len(found.devices) - len(devices)
    notes = (f"{masks.describe(target, environ)} hides {hidden} of {len(found.devices)}", found.note)
    return Found(devices, "; ".join(filter(None, notes)))


def _scan(vendor: str, seconds: float = _TOOL_SECONDS) -> Found:
    if vendor == "nvidia":
        return _nvidia(shutil.which("nvidia-smi"), seconds)
    root = Path(os.environ.get("KERNELMATRIX_SYSROOT", "/"))
    return amd.scan(root) if vendor == "amd" else _tpu(root)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


@functools.cache
def _processor() -> str:
    """By its model, so that timings from different ones are not compared."""
    model = re.search(r"^model name\s*: (.+)", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return " ".join(model[1].split()) if model else machine.machine()


def _tpu(root: Path) -> Found:
    chips: dict[str, Device] = {}
    for function in sorted(root.glob("sys/bus/pci/devices/*")):
        # Google's network cards have the same vendor.
        if _read(function / "vendor") == _GOOGLE and (arch := _TPU_CHIPS.get(_read(function / "device"))):
            address = function.name.rpartition(".")[0]  # a 7x chip has a function for each of its two cores
            chips.setdefault(address, Device(str(len(chips)), "google", arch, f"TPU {arch}", f"TPU-{function.name}"))
    return Found(tuple(chips.values()), "" if chips else "the PCI bus has none")


def _ask(command: Sequence[str], seconds: float) -> tuple[str, str]:
    """A tool's output, and what went wrong."""
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        return "", f"{Path(command[0]).name} gave no answer in {seconds:g} s"
    except OSError as error:
        return "", f"{command[0]}: {error.strerror}"
    complaint = f"{Path(command[0]).name} exited {done.returncode}: {first_line(done.stderr or done.stdout)}"
    return done.stdout, complaint if done.returncode else ""


@functools.cache
def _nvidia(tool: str | None, seconds: float) -> Found:
    if tool is None:
        return Found(note="nvidia-smi is not on PATH")
    query = "--query-gpu=index,uuid,name,memory.total,driver_version,compute_cap"
    # With one GPU off the bus it fails, and still lists the others.
    table, problem = _ask([tool, query, "--format=csv,noheader,nounits"], seconds)
    rows = re.findall(r"^\s*\d+, *([^,]+), *(.+),[^,]*,[^,]*, *([^,]+?)\s*$", table, re.MULTILINE)
    instances = _mig_instances(_ask([tool, "-L"], seconds)[0]) if rows else {}
    devices = []
    for index, (uuid, name, capability) in enumerate(rows):
        arch = "sm_" + capability.replace(".", "") if capability[0].isdigit() else "an unknown architecture"
        # CUDA may number the devices in another order, so they go by UUID.
        own_id = uuid if uuid.startswith("GPU-") else str(index)
        for device_id, profile in instances.get(uuid) or [(own_id, "")]:
            devices.append(Device(device_id, "nvidia", arch, f"{name} {profile}".strip(), device_id))
    return Found(tuple(devices), problem, faulty=bool(problem) and "No devices were found" not in problem)


def _mig_instances(listing: str) -> dict[str, list[tuple[str, str]]]:
    instances: dict[str, list[tuple[str, str]]] = {}
    parent = ""
    for profile, uuid in re.findall(r"^\s*(MIG \S+)?.*\(UUID: (\S+)\)", listing, re.MULTILINE):
        if uuid.startswith("MIG-"):
            instances.setdefault(parent, []).append((uuid, profile))
        else:
            parent = uuid
    return instances


def _custom(target: Target) -> Found:
    if not target.detect:
        return Found(note=f"give tool.kernelmatrix.targets.{target.name} a `detect` command that lists them")
    listing, problem = _ask(target.detect, _TOOL_SECONDS)
    names = [] if problem else [line.strip() for line in listing.splitlines() if line.strip()]
    devices = (
        Device(str(index), target.vendor, target.arch, name, f"{target.vendor}-{index}")
        for index, name in enumerate(names)
    )
    return Found(tuple(devices), problem or ("" if names else f"`{shlex.join(target.detect)}` lists none"))
