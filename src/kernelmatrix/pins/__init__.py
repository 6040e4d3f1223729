"""Checking, locking and moving the pins in constraints files."""
