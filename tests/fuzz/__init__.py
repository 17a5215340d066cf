"""A generator of legal kernels, and the comparison that each must pass. See docs/contributing.md."""
