"""What both backends share: memories, run-time addressing, the link between cores, and the faults of a run."""

from nki_compiler.backends.memory.execution import Execution, locate, static_places
from nki_compiler.backends.memory.places import Place
from nki_compiler.backends.memory.spaces import Array, Chip, Hbm, Space, fresh_memories

__all__ = ["Array", "Chip", "Execution", "Hbm", "Place", "Space", "fresh_memories", "locate", "static_places"]
