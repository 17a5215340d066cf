"""The verification passes of the `nki` dialect. They report diagnostics and never change the module."""
