"""The work of `nkic check`: which files and cases to look at, and the task that checks one."""
