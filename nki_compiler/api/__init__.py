"""The Python interface. `nki_compiler` exports its public names."""
