"""What reads a module: the listing, the reference interpreter, the machine and the timing model."""
