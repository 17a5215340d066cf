"""Optimizations: those on scalars, which every compile runs, and those on tensors, which only `-O2` imports."""
