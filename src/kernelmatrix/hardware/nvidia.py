"""Finding NVIDIA GPUs and their MIG instances with nvidia-smi.

MIG (Multi-Instance GPU) splits one GPU into several smaller devices, which are called instances.
"""

from __future__ import annotations

import functools
import re
import shutil
from typing import NamedTuple

from ..model.results import Device
from .device_queries import run_tool
from .found import DeviceScan

_QUERY = "--query-gpu=index,uuid,name,memory.total,driver_version,compute_cap"
# One row of the answer. The groups are the UUID, the name and the compute capability.
_QUERY_ROW = re.compile(r"^\s*\d+, *([^,]+), *(.+),[^,]*,[^,]*, *([^,]+?)\s*$", re.MULTILINE)
# One line of `nvidia-smi -L`. The groups are the MIG profile, if there is one, and the UUID.
_LISTING_LINE = re.compile(r"^\s*(MIG \S+)?.*\(UUID: (\S+)\)", re.MULTILINE)


class _Instance(NamedTuple):
    """What a process can be given: a MIG instance, or a whole GPU."""

    id: str
    profile: str = ""


def scan(timeout: float) -> DeviceScan:
    """Return the GPUs. For a GPU that is split with MIG, return its instances instead."""
    tool = shutil.which("nvidia-smi")
    if tool is None:
        return DeviceScan(note="nvidia-smi is not on PATH")
    return _scan_with(tool, timeout)


@functools.cache
def _scan_with(tool: str, timeout: float) -> DeviceScan:
    # When one GPU has fallen off the bus, nvidia-smi fails, but still lists the others.
    table, problem = run_tool([tool, _QUERY, "--format=csv,noheader,nounits"], timeout)
    rows = _QUERY_ROW.findall(table)
    mig_instances = _mig_instances(tool, timeout) if rows else {}

    devices = []
    for index, (uuid, name, capability) in enumerate(rows):
        # CUDA may number the devices in another order, so identify them by UUID.
        gpu_id = uuid if uuid.startswith("GPU-") else str(index)
        for instance in mig_instances.get(uuid) or [_Instance(gpu_id)]:
            full_name = f"{name} {instance.profile}".strip()
            devices.append(Device(instance.id, "nvidia", _architecture(capability), full_name, instance.id))
    # nvidia-smi also fails, with this message, on a machine that has no GPU. That is not a fault.
    faulty = bool(problem) and "No devices were found" not in problem
    return DeviceScan(tuple(devices), problem, faulty=faulty)


def _architecture(capability: str) -> str:
    """Return the name for a compute capability: "9.0" is sm_90."""
    if capability[0].isdigit():
        return "sm_" + capability.replace(".", "")
    return "an unknown architecture"


def _mig_instances(tool: str, timeout: float) -> dict[str, list[_Instance]]:
    """Return the MIG instances by the UUID of their GPU. nvidia-smi lists them below that GPU."""
    instances: dict[str, list[_Instance]] = {}
    gpu_uuid = ""
    for profile, uuid in _LISTING_LINE.findall(run_tool([tool, "-L"], timeout).output):
        if uuid.startswith("MIG-"):
            instances.setdefault(gpu_uuid, []).append(_Instance(uuid, profile))
        else:
            gpu_uuid = uuid
    return instances
