"""Simulated memory: the address spaces of a core, and the addresses that an operand touches in them."""

from nki_compiler.backends.memory.places import Place
from nki_compiler.backends.memory.spaces import Array, Hbm, OnChipSpace, Space, fresh_memories

__all__ = ["Array", "Hbm", "OnChipSpace", "Place", "Space", "fresh_memories"]
