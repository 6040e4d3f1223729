"""The peak bandwidth and throughput that makers state, by the device's name in a result."""

from __future__ import annotations

import re

# Memory in TB/s, and dense bf16 in TFLOP/s. Other cards, MIG instances and partitions are not here.
_PEAKS = {
    "AMD device 0x74(a1|b5)": (5.3, 1307),  # MI300X, and its virtual function
    "AMD device 0x74a5": (6.0, 1307),  # MI325X
    "AMD device 0x75(a0|b0)": (8.0, 2310),  # MI350X, and its virtual function
    "AMD device 0x75(a3|b3)": (8.0, 2500),  # MI355X, and its virtual function
    "NVIDIA A100-SXM4-80GB": (2.04, 312),
    "NVIDIA H100 (80GB HBM3|SXM.*)": (3.35, 989),
    "NVIDIA H200": (4.8, 989),
    "NVIDIA B200": (8.0, 2250),
    "TPU v5e": (0.82, 197),
    "TPU v6e": (1.64, 920),
}


def peak(device: str, metric: str) -> float | None:
    """Return a device's peak `bandwidth` or `throughput`, or None if it is not known."""
    for name, (bandwidth, throughput) in _PEAKS.items():
        if re.fullmatch(name, device):
            return {"bandwidth": bandwidth, "throughput": throughput}.get(metric)
    return None
