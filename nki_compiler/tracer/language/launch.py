"""Queries of the launch grid: the number of cores, and which one is being traced."""

from collections.abc import Sequence

from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.values.integers import as_ints


def program_id(axis: int = 0) -> int:
    """Return the index of this core, 0 or 1. It is a Python int, because the kernel is traced once for each core."""
    _require_first_axis(axis)
    return current_recorder().core


def num_programs(axes: int | Sequence[int] | None = 0) -> int:
    """Return the number of cores that the kernel is launched on, 1 or 2, as a Python int."""
    _require_first_axis(axes or 0)
    return current_recorder().cores


def program_ndim() -> int:
    """Return the rank of the launch grid: 0 on one core, and 1 on two."""
    return int(current_recorder().cores > 1)


def _require_first_axis(axes: object) -> None:
    if any(as_ints(axes, "axis")):
        raise ValueError(f"the launch grid has only axis 0, not {axes}")
