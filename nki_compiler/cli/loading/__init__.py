"""Reads and runs the user's Python files."""
