"""The names of the vendor's front ends. The command line needs them without the cost of importing the tracer."""

FRONTENDS = {"tracer": "standard", "parser": "custom"}
"""Each front end, with the value of `NKI_COMPILER_FRONTEND` that selects it."""
