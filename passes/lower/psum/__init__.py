"""PSUM allocation for kernels whose tiles do not fit in whole banks."""
