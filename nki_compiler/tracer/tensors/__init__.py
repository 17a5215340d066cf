"""The tensor and grid classes that kernels use."""
