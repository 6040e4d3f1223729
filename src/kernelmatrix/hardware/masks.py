"""Device masks, such as CUDA_VISIBLE_DEVICES: reading the inherited ones, and writing narrower ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..model.results import Device
from ..model.targets import Target

CUDA = "CUDA_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
ROCR = "ROCR_VISIBLE_DEVICES"
TPU = "TPU_VISIBLE_CHIPS"
ALL = (CUDA, HIP, ROCR, TPU)
_OLD_TPU = "TPU_VISIBLE_DEVICES"  # the older name of TPU_VISIBLE_CHIPS

# Each inner list is a layer. The layers apply one after another, and in each only the first variable that is set
# counts. On AMD, ROCR applies first, and then HIP, or CUDA if HIP is not set.
_LAYERS_BY_VENDOR = {"amd": [[ROCR], [HIP, CUDA]], "nvidia": [[CUDA]], "google": [[TPU, _OLD_TPU]]}
# The grid of chips that one process drives, by the number of chips.
_TPU_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1", 8: "2,4,1"}


def describe(target: Target, environ: Mapping[str, str]) -> str:
    """Return the masks that apply to a target, as `NAME=value`."""
    return " ".join(f"{name}={environ[name]}" for name in _active_variables(target, environ))


def visible_devices(target: Target, devices: Sequence[Device], environ: Mapping[str, str]) -> tuple[Device, ...]:
    """Return the devices that the masks in `environ` leave visible."""
    for name in _active_variables(target, environ):
        devices = _apply_mask(devices, environ[name])
        if name == ROCR:  # workers inherit this mask, and HIP numbers the remaining devices from 0
            devices = [replace(device, id=str(index)) for index, device in enumerate(devices)]
    return tuple(devices)


def variables_for(target: Target, devices: Sequence[Device]) -> dict[str, str]:
    """Return the environment variables that leave a process with just these devices."""
    ids = ",".join(device.id for device in devices)
    if target.vendor == "cpu":
        return {}
    if target.vendor == "amd":
        return {HIP: ids, CUDA: ids}  # some libraries refuse to start when the two differ
    if target.vendor == "nvidia":
        return {CUDA: ids}
    if target.vendor == "google":
        return {
            TPU: ids,
            _OLD_TPU: ids,
            "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
            "TPU_CHIPS_PER_PROCESS_BOUNDS": _TPU_BOUNDS.get(len(devices), f"1,{len(devices)},1"),
            "TPU_PROCESS_BOUNDS": "1,1,1",
        }
    if target.mask:
        return {target.mask: ids}
    return {}


def _active_variables(target: Target, environ: Mapping[str, str]) -> list[str]:
    """Return the variables in `environ` that select the target's devices, in the order in which they apply."""
    active = []
    for layer in _LAYERS_BY_VENDOR.get(target.vendor, [[target.mask]]):
        for name in layer:
            if name in environ:
                active.append(name)
                break
    return active


def _apply_mask(devices: Sequence[Device], mask: str) -> list[Device]:
    """Return the devices that a mask such as "0,2" selects, in the order of the mask and without repeats."""
    selected: list[Device] = []
    for entry in mask.split(","):
        device = _device_named_by(entry.strip(), devices)
        if device is None:  # as in CUDA, an invalid entry ends the list
            break
        if all(device.serial != earlier.serial for earlier in selected):
            selected.append(device)
    return selected


def _device_named_by(entry: str, devices: Sequence[Device]) -> Device | None:
    """Return the device for an index or for the start of a serial, or None unless exactly one device matches."""
    if entry.isdecimal():
        if int(entry) >= len(devices):
            return None
        # Keep the index as the id, because CUDA may number the devices differently from nvidia-smi.
        return replace(devices[int(entry)], id=entry)
    matches = [device for device in devices if device.serial.lower().startswith(entry.lower())]
    if entry and len(matches) == 1:
        return matches[0]
    return None
