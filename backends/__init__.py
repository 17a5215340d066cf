"""The backends: the listing, the reference interpreter, the machine with its sanitizer, and the timing model."""
