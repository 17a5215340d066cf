"""The `nki` and `trn` dialects, and what they share."""
