"""Benchmarks: reading them from other programs' output, checking them, comparing runs, and finding steps."""
