"""Models DMAs in flight in a seeded run, in which the parts of a transfer move at different times."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from random import Random

import numpy as np

from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.semantics import CoreState
from nki_compiler.target.devices import DMA_ENGINES
from nki_compiler.target.overlap import may_overlap

_LANES = 3


def draw_lanes(random: Random) -> list[range]:
    """Split the DMA engines into random groups, each of which moves in lockstep for the whole run.

    Sixteen independent engines would cost more time and expose no more races.
    """
    boundaries = sorted(random.sample(range(1, DMA_ENGINES), _LANES - 1))
    return [range(first, end) for first, end in pairwise([0, *boundaries, DMA_ENGINES])]


class Transfer:
    """One DMA. Each DMA engine reads and writes a sixteenth of the rows of `dst` whenever it is scheduled.

    If the order of the parts could change the result, all the data moves with either the first part or the last.
    """

    def __init__(self, locate: Callable[[], Execution], state: CoreState, random: Random) -> None:
        self._locate, self._state = locate, state
        self._parts_done = 0
        self._whole_at = random.choice((1, _LANES))
        self._direction = random.choice((1, -1))  # no program may rely on which engine takes which rows
        self._divided: Execution | None = None

    def move(self, lane: range) -> None:
        """Move the rows that belong to these DMA engines."""
        self._parts_done += 1
        if self._parts_done == 1 and _is_divisible(execution := self._locate()):
            self._divided = execution
        if self._divided is not None:
            self._move_rows(self._divided, lane)
        elif self._parts_done == self._whole_at:
            self._locate().run(self._state)

    def _move_rows(self, execution: Execution, lane: range) -> None:
        dst, *sources = execution.load()
        rows = slice(-(-len(dst) * lane.start // DMA_ENGINES), -(-len(dst) * lane.stop // DMA_ENGINES))
        if rows.start < rows.stop:
            result = dst.copy()
            execution.run(self._state, [result, *sources])
            dst[:: self._direction][rows] = result[:: self._direction][rows]


def _is_divisible(execution: Execution) -> bool:
    if execution.views is None:
        return False
    dst, *sources = execution.views
    overlaps_itself = may_overlap(zip(dst.strides, dst.shape), dst.itemsize)
    return dst.ndim > 0 and not overlaps_itself and not any(np.may_share_memory(dst, view) for view in sources)
