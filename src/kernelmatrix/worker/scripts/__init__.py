"""Running a Python script as a test."""
