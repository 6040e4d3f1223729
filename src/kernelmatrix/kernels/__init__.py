"""Kernel coverage: which of the project's kernels each session has launched."""
