"""Passes that take a legal kernel to the streams of the `trn` dialect."""
