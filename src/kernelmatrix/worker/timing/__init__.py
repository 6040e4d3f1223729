"""Timing benchmarks on the device, and checking their answers."""
