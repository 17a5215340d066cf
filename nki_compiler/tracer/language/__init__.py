"""The functions of `nki.language`. Most record a short sequence of instructions."""
