"""Stand-ins for the vendors' programs. Libraries run those at import, to ask for the architecture or a version.

A stand-in answers such questions as the target would. Asked for anything else, such as a build, it fails, and leaves
word of that for the test process.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ...model import codec
from ...model.targets import MIB, Target
from .gpus import CUDA_VERSION, HIP_VERSION, Gpu

# These variables name the files in which a stand-in leaves its own name when it cannot answer.
_PROCESS_REFUSAL = "KERNELMATRIX_REFUSAL"
_SESSION_REFUSAL = "KERNELMATRIX_SESSION_REFUSAL"

_Program = Callable[[Target, Sequence[str]], str | None]
_DRIVER_VERSION = "580.65.06"  # the first for CUDA 13.0


def _rocminfo(target: Target, _: Sequence[str]) -> str:
    gpu = Gpu.for_target(target)
    facts = {
        "Name": target.arch,
        "Marketing Name": gpu.name,
        "Vendor Name": "AMD",
        "Device Type": "GPU",
        "Compute Unit": gpu.multiprocessors,
        "Wavefront Size": target.limits["wave"],
        "Workgroup Max Size": target.limits["threads"],
    }
    return "\n".join(
        ["*******", "Agent 1", "*******", *(f"  {name + ':':<25}{value}" for name, value in facts.items())]
    )


def _architecture(target: Target, _: Sequence[str]) -> str:
    return target.arch


def _hipconfig(_: Target, args: Sequence[str]) -> str | None:
    return {"--version": HIP_VERSION, "-v": HIP_VERSION, "--platform": "amd", "-P": "amd"}.get(" ".join(args))


def _hipcc(_: Target, args: Sequence[str]) -> str | None:
    return {"--version": f"HIP version: {HIP_VERSION}"}.get(" ".join(args))


def _nvcc(_: Target, args: Sequence[str]) -> str | None:
    version = f"Cuda compilation tools, release {CUDA_VERSION}, V{CUDA_VERSION}.0"
    return {"--version": version, "-V": version}.get(" ".join(args))


def _nvidia_smi(target: Target, args: Sequence[str]) -> str | None:
    gpu = Gpu.for_target(target)
    options = dict(arg.partition("=")[::2] for arg in args)
    if not options:
        return (
            f"NVIDIA-SMI {_DRIVER_VERSION}  Driver Version: {_DRIVER_VERSION}  CUDA Version: {CUDA_VERSION}\n{gpu.name}"
        )
    if options.keys() & {"-L", "--list-gpus"}:
        return f"GPU 0: {gpu.name} (UUID: GPU-emulated)"

    style = options.get("--format", "")
    memory = f"{gpu.memory_bytes // MIB}{'' if 'nounits' in style else ' MiB'}"
    facts = {
        "compute_cap": ".".join(map(str, gpu.capability)),
        "count": "1",
        "driver_version": _DRIVER_VERSION,
        "gpu_name": gpu.name,
        "index": "0",
        "memory.free": memory,
        "memory.total": memory,
        "name": gpu.name,
        "uuid": "GPU-emulated",
    }
    fields = options.get("--query-gpu", "").split(",")
    if not facts.keys() >= set(fields):
        return None
    row = ", ".join(facts[field] for field in fields)
    return row if "noheader" in style else f"{', '.join(fields)}\n{row}"


# By vendor and name. The first group describes the device, and the second is the toolkit.
DEVICE_PROGRAMS: dict[str, dict[str, _Program]] = {
    "amd": {
        "rocminfo": _rocminfo,
        **dict.fromkeys(("amdgpu-arch", "offload-arch", "rocm_agent_enumerator"), _architecture),
    },
    "nvidia": {"nvidia-smi": _nvidia_smi},
}
TOOLKIT_PROGRAMS: dict[str, dict[str, _Program]] = {
    "amd": {"hipcc": _hipcc, "hipconfig": _hipconfig},
    "nvidia": {"nvcc": _nvcc},
}
COMPILERS = ("hipcc", "nvcc")


def watch_refusals(logs: str, process_name: str) -> None:
    """Tell the stand-ins that this process runs where to leave word of a refusal."""
    os.environ[_PROCESS_REFUSAL] = f"{logs}/{process_name}.refusal"
    os.environ[_SESSION_REFUSAL] = f"{logs}/compiler.refusal"


def last_refusal() -> str:
    """Return the name of a program that could not answer during this test or import, or ""."""
    return _read_refusal(_PROCESS_REFUSAL)


def refused_compiler() -> str:
    """Return the name of a compiler that could not build for any process of this session, or ""."""
    return _read_refusal(_SESSION_REFUSAL)


def forget_refusal() -> None:
    with contextlib.suppress(KeyError, FileNotFoundError):
        os.unlink(os.environ[_PROCESS_REFUSAL])


def _read_refusal(variable: str) -> str:
    try:
        return Path(os.environ[variable]).read_text()
    except (KeyError, FileNotFoundError):
        return ""


def _record_refusal(name: str) -> None:
    if _PROCESS_REFUSAL not in os.environ:
        return
    Path(os.environ[_PROCESS_REFUSAL]).write_text(name)
    if name in COMPILERS and not refused_compiler():
        Path(os.environ[_SESSION_REFUSAL]).write_text(name)


def main() -> None:
    """The arguments are the target as JSON, the program's name, and its own arguments."""
    target_json, name, *args = sys.argv[1:]
    target = codec.loads(Target, target_json)
    answer = {**DEVICE_PROGRAMS[target.vendor], **TOOLKIT_PROGRAMS[target.vendor]}[name](target, args)
    if answer is None:
        _record_refusal(name)
        sys.exit(f"{name}: this is kernelmatrix's stand-in for an emulated {target.name}, which cannot do that")
    print(answer)


if __name__ == "__main__":
    main()
