"""Made-up hardware: sysfs trees, an nvidia-smi, and a torch whose device can be poisoned or killed."""

import shlex
from pathlib import Path

_GFX_VERSIONS = {"gfx90a": 90010, "gfx942": 90402, "gfx950": 90500, "gfx1100": 110000, "gfx1201": 120001}
_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "TPU_VISIBLE_CHIPS")
# What a real machine, or a run of these tests under kernelmatrix, may have set.
INHERITED = (*_MASKS, "TPU_VISIBLE_DEVICES", "TRITON_INTERPRET", "JAX_PLATFORMS", "PYTHONHASHSEED")

_TORCH = '''
import os, pathlib, types

state = types.SimpleNamespace(started=False, fault=None, uuid=None)
float32 = "float32"

def _use():
    state.uuid = state.uuid or os.environ.get("CUDA_VISIBLE_DEVICES", "").removeprefix("GPU-")
    state.started = True
    for device in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","):
        if pathlib.Path(DEAD, device or "none").exists():
            raise RuntimeError("CUDA error: unknown error")
    if state.fault:
        raise RuntimeError(state.fault)

class Tensor(list):
    def __mul__(self, other): return Tensor(a * b for a, b in zip(self, other))
    def sum(self): return Tensor([sum(self)])
    def item(self): _use(); return self[0]

def arange(count, **_): _use(); return Tensor(range(count))
def ones(count, **_): _use(); return Tensor([1] * count)

def launch_a_bad_kernel(message="CUDA error: an illegal memory access was encountered"):
    """As on a real device, this returns, and everything after it fails."""
    _use()
    state.fault = message

def kill_the_device():
    pathlib.Path(DEAD, os.environ["CUDA_VISIBLE_DEVICES"]).touch()

cuda = types.SimpleNamespace(
    is_initialized=lambda: state.started,
    synchronize=_use,
    is_available=lambda: "NO_DRIVER" not in os.environ,
    get_device_properties=lambda index: types.SimpleNamespace(
        gcnArchName=ARCH + ":xnack-", major=int(os.environ.get("MAJOR", 9)), minor=0, uuid=state.uuid
    ),
)
'''

# It takes its backend from JAX_PLATFORMS when it is imported, and starts it on first use, as JAX does.
_JAX = """
import os, types
from ._src import xla_bridge

config = types.SimpleNamespace(jax_default_device=None)
_platform = (os.environ.get("JAX_PLATFORMS") or "tpu").split(",")[0]

class Array(list):
    def __mul__(self, other): return Array(a * b for a, b in zip(self, other))
    def sum(self): return Array([sum(self)])
    def item(self): return self[0]

def devices():
    xla_bridge.started = True
    return [types.SimpleNamespace(platform=_platform, device_kind=os.environ.get("CHIP", "TPU v5 lite"))]

def default_backend(): return devices()[0].platform
def device_put(value): return Array([value])
numpy = types.SimpleNamespace(arange=lambda count, **_: Array(range(int(count))))
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def uuid(index):
    return f"GPU-{index}{index}aa0000-1111-2222-3333-444455556666"


class Machine:
    """It starts with no devices, whatever the real machine has. `env` makes a process see it."""

    def __init__(self, root: Path, path: str):
        self.root = root
        self.site = root / "site"
        self.dead = root / "dead"
        self.dead.mkdir(parents=True)
        self.env = {
            "KERNELMATRIX_SYSROOT": str(root),
            "KERNELMATRIX_LEASE_DIR": str(root / "leases"),
            "PATH": f"{root / 'bin'}:{path}",
        }
        self.nvidia_smi("", "No devices were found", status=6)

    def amd(self, *archs, kfd=True, **properties):
        """Node 0 is the CPU, as on a real machine. Node N has the render node 127 + N."""
        nodes = self.root / "sys/class/kfd/kfd/topology/nodes"
        write(nodes / "0/properties", "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n")
        for node, arch in enumerate(archs, 1):
            own = {"simd_count": 1024, "gfx_target_version": _GFX_VERSIONS[arch], "unique_id": node << 56}
            own |= {"drm_render_minor": 127 + node, **properties}
            write(nodes / f"{node}/properties", "".join(f"{key} {value}\n" for key, value in own.items()))
            write(self.root / f"dev/dri/renderD{127 + node}", "")
        if kfd:
            write(self.root / "dev/kfd", "")

    def nvidia(self, *capabilities):
        rows = [f"{i}, {uuid(i)}, NVIDIA H100 80GB HBM3, 81559, 580.1, {each}" for i, each in enumerate(capabilities)]
        self.nvidia_smi("\n".join(rows))

    def nvidia_smi(self, table, listing="", status=0):
        quoted = [shlex.quote(text) for text in (listing, table or listing)]
        script = f'#!/bin/sh\nif [ "$1" = -L ]; then echo {quoted[0]}; else echo {quoted[1]}; fi\nexit {status}\n'
        write(self.root / "bin/nvidia-smi", script).chmod(0o755)

    def tpu(self, *device_ids, functions=1):
        for slot, device in enumerate(device_ids):
            for function in range(functions):
                folder = self.root / f"sys/bus/pci/devices/0000:00:{slot:02x}.{function}"
                write(folder / "vendor", "0x1ae0\n")
                write(folder / "device", f"{device}\n")

    def torch(self, arch="sm_90"):
        write(self.site / "torch/__init__.py", f"DEAD, ARCH = {str(self.dead)!r}, {arch!r}\n{_TORCH}")
        write(self.site / "torch/version.py", torch_version(arch))
        self.package("torch", "2.13.0")

    def jax(self):
        write(self.site / "jax/__init__.py", _JAX)
        write(self.site / "jax/_src/xla_bridge.py", "started = False\ndef backends_are_initialized(): return started")
        self.package("jax", "0.10.2")

    def package(self, name, version):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        write(self.site / f"{name.replace('-', '_')}-{version}.dist-info/METADATA", metadata)
        self.env["PYTHONPATH"] = str(self.site)


def torch_version(arch):
    cuda, hip = ("13.0" if arch.startswith("sm") else None), ("7.2" if arch.startswith("gfx") else None)
    return f"from typing import Optional\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = {hip!r}\n"
