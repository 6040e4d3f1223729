"""Finding what a matrix misses: files that no suite reaches, tests that ran nowhere, and code that hides both."""
