"""Comparing benchmarks between runs, and finding the commits at which they changed."""
