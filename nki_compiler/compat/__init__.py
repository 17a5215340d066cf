"""The `nki` and `neuronxcc` packages that kernels import. This folder is on `sys.path`."""
