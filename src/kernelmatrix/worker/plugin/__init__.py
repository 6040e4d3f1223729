"""The pytest plugin that runs a batch of tests and writes their outcomes to the journal.

The host is the kernelmatrix process that starts the batch. The journal is the file of events that the host reads.
"""
