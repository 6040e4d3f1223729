"""Finding TPU chips on the PCI bus, through sysfs."""

from __future__ import annotations

from pathlib import Path

from ..model.results import Device
from .device_queries import read_kernel_file
from .found import DeviceScan

_GOOGLE_VENDOR_ID = "0x1ae0"
_ARCH_BY_DEVICE_ID = {"0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e", "0x0076": "7x"}


def scan(root: Path) -> DeviceScan:
    """Return the TPU chips, numbered in the order of their PCI addresses."""
    chips: dict[str, Device] = {}
    for pci_function in sorted(root.glob("sys/bus/pci/devices/*")):
        if read_kernel_file(pci_function / "vendor") != _GOOGLE_VENDOR_ID:
            continue
        arch = _ARCH_BY_DEVICE_ID.get(read_kernel_file(pci_function / "device"))
        if arch is None:  # Google's network cards have the same vendor
            continue
        address = pci_function.name.rpartition(".")[0]
        if address not in chips:  # a 7x chip has a PCI function for each of its two cores
            chips[address] = Device(str(len(chips)), "google", arch, f"TPU {arch}", f"TPU-{pci_function.name}")
    if not chips:
        return DeviceScan(note="the PCI bus has none")
    return DeviceScan(tuple(chips.values()))
