"""Run a device's kernels and tests on the CPU.

`pallas`, `torch` and `triton` import their frameworks, so `interpret` loads them only after the user's code has
imported that framework. The other modules import no framework.
"""
