"""Storing, finding, reading and merging the results of sessions."""
