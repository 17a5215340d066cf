"""Builds the op for one instruction call, from its tensor operands, options and ordering edges."""
