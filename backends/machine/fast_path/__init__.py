"""The fast path: the compiler's own output, run as precompiled NumPy calls in the order of its schedule."""
