"""The kernels of tools/benchmark.py."""
