"""Address arithmetic for tensor views. Nothing in this package emits an op."""
