"""The inputs and outputs of a run: random data, named results, and the comparison of results."""
