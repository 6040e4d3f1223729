"""What a compiled kernel uses, read from the compiler's output."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping
from typing import Any

import triton

from ....model.events import Compiled
from ....model.finding_kinds import Kind
from ....model.results import Benchmark, scalar
from ....model.targets import Target
from ..emulation_state import emulation

_OPTIONS = ("num_warps", "num_stages")
# Left out of a label while they have these values.
_RARE_OPTIONS = {"num_ctas": 1, "maxnreg": None, "waves_per_eu": 0, "matrix_instr_nonkdim": 0, "kpack": 1}
# A matrix product in Triton's IR, and the instructions that do it without widening its inputs first.
_NARROW_PRODUCTS = {
    "fp8": (r"tt\.dot [^\n]*: tensor<[\dx]+f8", r"v_(mfma|wmma)\w*_(fp8|bf8|f8f6f4)|mma\S*\.(e4m3|e5m2|kind::f8f6f4)"),
    "mxfp4": (r"tt\.dot_scaled [^\n]*= e2m1", r"v_(mfma|wmma)\w*_f8f6f4|mma\S*\.block_scale"),
    "mxfp8": (r"tt\.dot_scaled (?![^\n]*e2m1)[^\n]*= e[45]m", r"v_(mfma|wmma)\w*_f8f6f4|mma\S*\.block_scale"),
}


def named(kernel: str, settings: Mapping[str, object]) -> str:
    return f"{kernel}({', '.join(f'{name}={scalar(value)}' for name, value in settings.items())})"


def label(kernel: Any) -> str:
    return named(kernel.name, _settings(kernel))


def record(kernel: Any, target: Target) -> tuple[int, int]:
    """Journal its figures and warnings. Gives the registers and the spills, for each thread."""
    amd = target.vendor == "amd"
    registers, spills = _amd(kernel) if amd else _nvidia(kernel)
    values = {
        "shared_memory": (kernel.metadata.shared, "bytes"),
        "registers": (registers, "registers"),
        "spills": (spills, "registers"),
    }
    identity = {"op": kernel.name, "variant": _signature(kernel), "impl": "triton", "params": _settings(kernel)}
    figures = (
        Benchmark(**identity, metric=metric, unit=unit, value=value, method="compiler", samples=(value,), test="")
        for metric, (value, unit) in values.items()
    )
    emulation.report(Compiled(tuple(figures)))
    if spills:
        emulation.warn(
            Kind.SPILLS, kernel.name, f"{label(kernel)} spills {spills} registers to memory on {target.name}"
        )
    for name, (product, instruction) in _NARROW_PRODUCTS.items():
        if re.search(product, kernel.asm.get("ttir", "")) and not re.search(
            instruction, kernel.asm["amdgcn" if amd else "ptx"]
        ):
            message = f"{label(kernel)} multiplies {name}, which the compiler widens to a slower type on {target.name}"
            emulation.warn(Kind.SLOW_FALLBACK, kernel.name, message)
    return registers, spills


def _settings(kernel: Any) -> dict[str, Any]:
    """Its constants, and the options that it was compiled with."""
    parameters = getattr(getattr(kernel.src, "fn", None), "params", ())
    constants = {each.name: kernel.src.constants.get((each.num,)) for each in parameters if each.is_constexpr}
    options = kernel.metadata._asdict()
    rare = [name for name, usual in _RARE_OPTIONS.items() if options.get(name, usual) != usual]
    return {name: scalar(value) for name, value in (constants | {n: options[n] for n in (*_OPTIONS, *rare)}).items()}


def _signature(kernel: Any) -> str:
    """What else Triton specialises on: each argument's type, whether 16 divides it, and a 1 or a None."""
    words = []
    for each in getattr(getattr(kernel.src, "fn", None), "params", ()):
        kind, place = kernel.src.signature[each.name], (each.num,)
        if kind != "constexpr":
            words.append(f"{kind}{':16' * ('tt.divisibility' in str(kernel.src.attrs.get(place)))}")
        elif not each.is_constexpr:
            words.append(str(scalar(kernel.src.constants[place])))
    return ",".join(words)


def _amd(kernel: Any) -> tuple[int, int]:
    """Vector registers, accumulators included. Scalar ones spill into those, and not to memory."""
    return _number(r"\.vgpr_count:\s+", kernel.asm["amdgcn"]), _number(r"\.vgpr_spill_count:\s+", kernel.asm["amdgcn"])


def _nvidia(kernel: Any) -> tuple[int, int]:
    """As Triton reads them from a device, where each word of a thread's local memory counts as a spill."""
    cubin = next(path for name, path in kernel.metadata_group.items() if name.endswith(".cubin"))
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin], text=True)
    return _number("REG:", usage), _number("STACK:", usage) // 4


def _number(key: str, text: str) -> int:
    found = re.search(rf"{key}(\d+)", text)
    if found is None:
        raise LookupError(f"kernelmatrix finds no {key!r} in this compiler's output")
    return int(found[1])
