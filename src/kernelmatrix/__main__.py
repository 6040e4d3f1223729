"""Makes `python -m kernelmatrix` the same as the `kernelmatrix` command."""

from .cli import main

main(prog_name="kernelmatrix")
