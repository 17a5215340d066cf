"""The inputs and outputs of a run: random data, named results, reference functions, and the comparison of results."""
