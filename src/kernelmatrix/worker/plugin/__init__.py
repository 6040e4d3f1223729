"""The pytest plugin that runs a batch of tests and journals their outcomes."""
