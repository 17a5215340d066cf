"""The SBUF in use at each point of a core, for passes that make tiles live longer."""

from __future__ import annotations

from bisect import bisect_left

import numpy as np
from xdsl.ir import SSAValue

from nki_compiler.passes.analysis.dataflow import Dataflow, Position
from nki_compiler.passes.analysis.liveness import Liveness
from nki_compiler.target.devices import Device

_USABLE_SHARE = 0.85
"""The share of SBUF that live tiles may fill. The rest is for gaps between tiles, and for loading ahead."""


class SbufPressure:
    def __init__(self, flow: Dataflow, device: Device) -> None:
        self._liveness, self._capacity = Liveness(flow.core.block), _USABLE_SHARE * device.sbuf_usable_bytes
        self._positions: list[Position] = []
        for op in self._liveness.ops:  # A loop is listed before its body and again after it.
            is_repeat = bool(self._positions) and flow.positions[op] <= self._positions[-1]
            self._positions.append(flow.end_of(op) if is_repeat else flow.positions[op])
        changes = np.zeros(len(self._positions) + 1, np.int64)
        for life in self._liveness.in_memory("sbuf"):
            changes[life.start] += life.size
            changes[life.end + 1] -= life.size
        self._bytes = changes.cumsum()

    def extend(self, tile: SSAValue, position: Position) -> bool:
        """Keep a tile live up to a position, if there is room. Returns whether there is."""
        life, end = self._liveness.lifetimes[id(tile)], bisect_left(self._positions, position)
        if not self._reserve(life.size, life.end + 1, end):
            return False
        life.end = max(life.end, end)
        return True

    def reserve(self, size: int, start: Position, end: Position) -> bool:
        """Set bytes aside from one position to another, if there is room. Returns whether there is."""
        return self._reserve(size, bisect_left(self._positions, start), bisect_left(self._positions, end))

    def _reserve(self, size: int, first: int, last: int) -> bool:
        span = self._bytes[first : last + 1]
        if span.size and span.max() + size > self._capacity:
            return False
        span += size
        return True
