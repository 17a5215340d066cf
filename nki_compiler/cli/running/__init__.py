"""What goes into a run and what comes out of it: random data, results, and their comparison."""
