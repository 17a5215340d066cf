"""The values other than tensors that a kernel handles: enums, opcodes, integers, scalars and user objects."""
