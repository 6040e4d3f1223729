"""Run Triton without a GPU: use its real compiler, and then the native engine or a repaired interpreter.

These modules replace private parts of Triton, and were tried with 3.6 to 3.9. On other versions, the device check shows
whether they work.
"""

from __future__ import annotations

from ....model.targets import Target
from . import arithmetic, autotune, cpu_launch, driver, launch, reductions


def install(target: Target) -> None:
    """Apply all of the patches to Triton."""
    arithmetic.patch_interpreter()
    reductions.patch_interpreter()
    launch.patch_interpreter()
    autotune.patch_autotuner()
    if target.emulated:
        driver.install_driver(target)
    else:
        cpu_launch.patch_launches()
