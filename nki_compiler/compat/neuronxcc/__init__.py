"""What is left of `neuronxcc`, the package in which NKI first shipped."""
