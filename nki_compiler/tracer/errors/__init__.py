"""Turns the exceptions that a kernel raises into diagnostics with a code, a location and a help text."""
