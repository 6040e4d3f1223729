"""Checking that the frameworks really use the device, and that it still works."""
