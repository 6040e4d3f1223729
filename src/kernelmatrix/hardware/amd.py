"""Finding AMD GPUs in the kernel driver's topology, by the rules that ROCm's own runtime follows.

KFD is the driver's compute interface. Its topology, in /sys/class/kfd, has one node for each CPU and each GPU. A card
that is split into partitions has one node for each partition.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ..model.results import Device
from ..model.text import plural
from .found import DeviceScan, describe_devices

Properties = Mapping[str, int]  # of one node in the topology

_PROPERTY_LINE = re.compile(r"^(\w+) +(\d+)\s*$", re.MULTILINE)
_SIMDS_PER_COMPUTE_UNIT = 4
# The compute dies (XCCs) and compute units of each whole card that can be partitioned, by its PCI id.
_WHOLE_CARDS = {
    0x74A0: (6, 228),  # MI300A
    0x74A1: (8, 304),  # MI300X
    0x74A2: (4, 80),  # MI308X
    0x74A5: (8, 304),  # MI325X
    0x74A9: (8, 304),  # MI300X HF
    0x74B5: (8, 304),  # MI300X, as a virtual function
    0x75A0: (8, 256),  # MI350X
    0x75A3: (8, 256),  # MI355X
    0x75B0: (8, 256),  # MI350X, as a virtual function
    0x75B3: (8, 256),  # MI355X, as a virtual function
}


def scan(root: Path) -> DeviceScan:
    """Return the GPUs that this process may use, numbered as ROCm numbers them."""
    nodes, denied_count = _gpu_nodes(root)
    if not nodes and not denied_count:
        return DeviceScan(note="/sys/class/kfd lists none")
    nodes_per_card = Counter(properties.get("unique_id") for properties in nodes.values())

    def device(index: int, node: int) -> Device:
        card = nodes[node].get("unique_id")
        return _device(index, node, nodes[node], shares_card=bool(card) and nodes_per_card[card] > 1)

    if problem := _kfd_problem(root):
        listed = describe_devices([device(0, node) for node in nodes]) or plural(denied_count, "GPU")
        return DeviceScan(note=f"sysfs lists {listed}, but /dev/kfd cannot be opened: {problem}", faulty=True)

    notes = []
    if denied_count:
        notes.append(f"this process is denied {plural(denied_count, 'GPU')}, as by its cgroup")
    usable = []
    for node, properties in nodes.items():
        if problem := _render_problem(root, properties):
            notes.append(f"sysfs lists {describe_devices([device(0, node)])}, but {problem}")
        else:
            usable.append(node)
    devices = tuple(device(index, node) for index, node in enumerate(usable))
    return DeviceScan(devices, "; ".join(notes), faulty=not devices)


def _gpu_nodes(root: Path) -> tuple[dict[int, Properties], int]:
    """Return each GPU node's properties in order, and the number of nodes that a cgroup hides from this process."""
    folders = [folder for folder in root.glob("sys/class/kfd/kfd/topology/nodes/*") if folder.name.isdigit()]
    nodes: dict[int, Properties] = {}
    denied_count = 0
    for folder in sorted(folders, key=lambda folder: int(folder.name)):
        try:
            text = (folder / "properties").read_text(errors="replace")
        except PermissionError:
            denied_count += 1
            continue
        except OSError:
            continue
        properties = {key: int(value) for key, value in _PROPERTY_LINE.findall(text)}
        if properties.get("simd_count"):  # the others are CPUs
            nodes[int(folder.name)] = properties
    return nodes, denied_count


def _kfd_problem(root: Path) -> str:
    """Return why /dev/kfd cannot be opened, or "" if it can."""
    if not (root / "dev/kfd").exists():
        return "it is missing; start the container with --device /dev/kfd --device /dev/dri"
    if not os.access(root / "dev/kfd", os.R_OK | os.W_OK):
        return "permission is denied; join the group that owns it"
    return ""


def _render_problem(root: Path, properties: Properties) -> str:
    """Return why this GPU's file in /dev/dri cannot be opened, or "" if it can. ROCm ignores such a GPU.

    This happens in a rootless container, where sysfs also lists the GPUs that the container was not given.
    """
    if "drm_render_minor" not in properties:
        return ""
    path = f"dev/dri/renderD{properties['drm_render_minor']}"
    if not (root / path).exists():
        return f"its render node /{path} is missing"
    if not os.access(root / path, os.R_OK | os.W_OK):  # this also detects a device cgroup that denies it
        return f"this process is denied its render node /{path}"
    return ""


def _device(index: int, node: int, properties: Properties, *, shares_card: bool) -> Device:
    arch = _architecture(properties.get("gfx_target_version", 0))
    # The partitions of one GPU share its unique id, so the node is part of the serial.
    serial = f"GPU-{properties.get('unique_id', 0):016x}-node{node}"
    name = f"AMD device {properties.get('device_id', 0):#06x}"
    compute_units = properties["simd_count"] // _SIMDS_PER_COMPUTE_UNIT
    if shares_card or _is_smaller_than_its_card(properties, compute_units):
        # Give a partition its own name, so that it is not compared with the whole card's peak rates or history.
        name = f"{compute_units}-CU partition of {name}"
    return Device(str(index), "amd", arch, name, serial)


def _architecture(version: int) -> str:
    """Return the name for a gfx target version: 90402 is gfx942, and 90010 is gfx90a."""
    major = version // 10000
    minor = version // 100 % 100
    stepping = version % 100
    return f"gfx{major}{minor:x}{stepping:x}"


def _is_smaller_than_its_card(properties: Properties, compute_units: int) -> bool:
    """Return whether a GPU is a partition, judging by its size.

    A container may see only one partition, and every partition has the whole card's id.
    """
    whole_dies, whole_units = _WHOLE_CARDS.get(properties.get("device_id", 0), (0, 0))
    return properties.get("num_xcc", whole_dies) < whole_dies or compute_units <= whole_units // 2
