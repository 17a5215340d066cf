"""Passes that make the scalar side of a kernel cheaper."""
