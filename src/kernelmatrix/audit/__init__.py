"""What a matrix misses: files that no suite reaches, tests that ran nowhere, and habits that hide both."""
