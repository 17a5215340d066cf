"""The resource limits of nkic itself, which stop a runaway kernel early with an error."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Each field has a flag of the same name on the command line."""

    max_instructions: int = 1_000_000
    """The number of operations that may be traced, summed over all cores."""
    max_loop_depth: int = 32
    """The deepest nesting of device loops."""
    max_steps: int = 20_000_000
    """The number of instructions that a backend or the timing model may execute inside device loops."""
    max_hbm_bytes: int | None = None
    """The total size of all HBM tensors. None means the size of the device's HBM."""
