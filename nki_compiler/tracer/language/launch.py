"""Queries of the launch grid: the number of cores, and which one is being traced."""

from collections.abc import Sequence

from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.values.integers import as_ints


def program_id(axis: int = 0) -> int:
    """The number of this core, 0 or 1. The kernel is traced once for each."""
    _require_first_axis(axis)
    return current_recorder().core


def num_programs(axes: int | Sequence[int] | None = 0) -> int:
    """The cores that the kernel is launched on, 1 or 2."""
    _require_first_axis(axes or 0)
    return current_recorder().cores


def program_ndim() -> int:
    """The dims of the launch grid: 0 on one core, and 1 on two."""
    return int(current_recorder().cores > 1)


def _require_first_axis(axes: object) -> None:
    if any(as_ints(axes, "axis")):
        raise ValueError(f"the launch grid has only axis 0, not {axes}")
