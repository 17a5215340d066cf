"""Limits of nkic itself, which turn a runaway kernel into a quick refusal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Each field has a flag of the same name on the command line."""

    max_instructions: int = 1_000_000
    """Operations traced, all cores together."""
    max_loop_depth: int = 32
    """Device loops inside one another."""
    max_steps: int = 20_000_000
    """Instructions run inside device loops, by a backend or the timing model."""
    max_hbm_bytes: int | None = None
    """Bytes of all HBM tensors together. None stands for the device's HBM."""
