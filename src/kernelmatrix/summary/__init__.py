"""Giving one verdict on the results of many sessions, and reporting it."""
