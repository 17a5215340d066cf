"""Public timings of Trainium, and kernels of our own that predict each of them."""
