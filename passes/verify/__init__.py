"""Passes that judge a kernel and change nothing."""
