"""Starting, watching and ending the processes that run tests."""
