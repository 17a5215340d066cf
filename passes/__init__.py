"""Passes over the `nki` and `trn` dialects, and the analyses that they share."""
