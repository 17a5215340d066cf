"""A stub of `neuronxcc`, the package in which NKI first shipped."""
