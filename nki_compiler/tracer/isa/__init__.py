"""The functions of `nki.isa`. Each records one instruction. The files mirror those of the `nki` dialect."""
