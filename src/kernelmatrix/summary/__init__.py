"""Judging the results of many sessions as one, and reporting that verdict."""
