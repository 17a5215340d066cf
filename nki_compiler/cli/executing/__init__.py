"""The implementation of `nkic exec`.

The command starts an ordinary Python process, with startup/ on its PYTHONPATH. Python imports `sitecustomize` from
there, which calls `environment.install`. Child processes, such as pytest-xdist's, inherit the same set-up. Each process
appends its kernel calls to one log (`calls`), and the command prints a summary of that log at the end (`log`).
"""
