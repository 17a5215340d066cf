"""The implementation of `nkic check`: the check plan, and the task that checks one case."""
