"""The implementation of `nkic sweep`: the grid, the task that times a point, the journal and the ranking."""
