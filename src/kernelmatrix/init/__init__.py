"""The commands for getting started: `init` and `doctor`.

`init` drafts a first configuration from what is in a repository, without running any of its code.
"""
