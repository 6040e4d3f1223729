"""Showing results on the terminal, in Markdown and in GitHub Actions."""
