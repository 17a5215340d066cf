"""The kernels and the measurements of tools/benchmark.py."""
