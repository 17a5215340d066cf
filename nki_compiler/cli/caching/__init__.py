"""Reuses the results of tasks whose inputs have not changed. It serves `nkic check`, and resumes sweeps."""
