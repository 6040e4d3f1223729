"""Splitting a session between CI jobs, and joining their results again."""
