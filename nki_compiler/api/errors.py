"""The exception for a wrong call of nkic's Python API."""


class UsageError(ValueError, TypeError):
    """Raised for an invalid target, core count, option or argument list."""
