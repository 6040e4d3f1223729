"""What JAX and libtpu call each TPU, and the settings under which libtpu compiles for one that is not there."""

from __future__ import annotations

from dataclasses import dataclass

from .targets import Target


@dataclass(frozen=True)
class Chip:
    """The names and the shape of one generation of TPU."""

    kind: str  # JAX's `device_kind`
    cores: int  # that one JAX device has
    topology: str
    accelerator_type: str


TPUS = {
    "v4": Chip("TPU v4", 2, "v4:2x2x1", "v4-8"),
    "v5e": Chip("TPU v5 lite", 1, "v5e:2x2", "v5litepod-4"),
    "v5p": Chip("TPU v5", 2, "v5p:2x2x1", "v5p-8"),
    "v6e": Chip("TPU v6 lite", 1, "v6e:2x2", "v6e-4"),
    "7x": Chip("TPU7x", 1, "tpu7x:2x2x1", "tpu7x-8"),
}


def compile_only_variables(target: Target) -> dict[str, str]:
    """Return the variables under which libtpu compiles for a TPU that is not there.

    Without all of them, libtpu asks a cloud's metadata address as it loads.
    """
    if target.kind != "tpu":
        return {}
    return {
        "JAX_PLATFORMS": "cpu",
        "TPU_SKIP_MDS_QUERY": "1",
        "TPU_ACCELERATOR_TYPE": TPUS[target.arch].accelerator_type,
        "TPU_WORKER_HOSTNAMES": "localhost",
        "TPU_WORKER_ID": "0",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    }
