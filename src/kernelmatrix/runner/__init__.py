"""The host's side of a run: start batches of tests, follow their journal, and build the result."""
