"""Reading `[tool.kernelmatrix]` into one checked and immutable `Matrix`."""

from .load import find_root, load
from .matrix import Matrix, Platform, Step, Suite, Variant

__all__ = ["Matrix", "Platform", "Step", "Suite", "Variant", "find_root", "load"]
