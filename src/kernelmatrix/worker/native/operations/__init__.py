"""The translation of each TTIR operation to C, in one module for each family of operations."""

from __future__ import annotations

from ..emitter import Translation
from . import (
    arithmetic_ops,
    assembly_ops,
    cast_ops,
    control_ops,
    debug_ops,
    descriptor_ops,
    dot_ops,
    library_ops,
    memory_ops,
    reduction_ops,
    shape_ops,
)

TRANSLATIONS: dict[str, Translation] = {
    **arithmetic_ops.TRANSLATIONS,
    **assembly_ops.TRANSLATIONS,
    **cast_ops.TRANSLATIONS,
    **control_ops.TRANSLATIONS,
    **debug_ops.TRANSLATIONS,
    **descriptor_ops.TRANSLATIONS,
    **dot_ops.TRANSLATIONS,
    **library_ops.TRANSLATIONS,
    **memory_ops.TRANSLATIONS,
    **reduction_ops.TRANSLATIONS,
    **shape_ops.TRANSLATIONS,
}
