"""Recording which Triton and Pallas kernels each test launches, on a device or without one."""
