"""The Python API. The package `nki_compiler` exports its public names."""
