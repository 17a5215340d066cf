"""Analyses that the built-in passes use, and that third-party passes can use too."""
