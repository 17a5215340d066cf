"""The functions of `nki.isa`. Each records one instruction; the files match those of the dialect."""
