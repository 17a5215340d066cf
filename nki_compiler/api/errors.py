"""The exception for a fault in how nkic was called."""


class UsageError(ValueError, TypeError):
    """A target, a core count, an option or a list of arguments that cannot be used."""
