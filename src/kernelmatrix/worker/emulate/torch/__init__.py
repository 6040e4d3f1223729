"""Make a CPU build of torch act as if it had the target's GPU.

These modules replace private parts of torch, and were tried with 2.11 and 2.13.
"""

from __future__ import annotations

from ....model.targets import Target
from . import bypasses, calls, eager_compile, operators, runtime


def install(target: Target) -> None:
    """Apply all of the patches to torch."""
    runtime.patch_cuda(target)
    eager_compile.patch_compile()
    operators.patch_registration()
    bypasses.patch_bypasses()
    calls.start_tracking()
