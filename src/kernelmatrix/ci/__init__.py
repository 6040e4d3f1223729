"""Planning the jobs of a matrix, and writing them out for a CI system."""
