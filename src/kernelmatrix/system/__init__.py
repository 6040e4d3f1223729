"""The host's access to files, git, other programs and signals."""
