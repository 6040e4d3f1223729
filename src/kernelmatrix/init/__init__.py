"""A first configuration for a repository, from what is in it. None of its code is run."""
