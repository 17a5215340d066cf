"""The implementation of `nkic check` and `nkic test`: the plan, the tasks, baselines and the reports."""
