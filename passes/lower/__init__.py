"""Passes that lower a verified kernel to the per-engine instruction streams of the `trn` dialect."""
