"""The address pattern of a copy between a tile and a tensor, in a normal form in which two copies can be joined."""

from __future__ import annotations

from math import prod
from typing import NamedTuple, TypeAlias

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.affine import Footprint
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import merge_dims

Steps: TypeAlias = tuple[int, int]
"""A distance in elements in the tile and in the tensor. In the tile, one partition counts as `PARTITION_PITCH`."""


class CopyPattern(NamedTuple):
    """The pairs of elements that a copy moves. Their order does not matter, so the axes are a set."""

    start: Steps
    axes: dict[Steps, int]
    """The count of each axis, by its steps. Every count is above 1."""

    @staticmethod
    def of(tile: Footprint, tensor: Footprint) -> CopyPattern | None:
        """The pattern of a copy, or None if the dims of its two sides have no common refinement."""
        (step, count), *free = tile.access.dims
        left, right = list(merge_dims([(step * PARTITION_PITCH, count), *free])), list(merge_dims(tensor.access.dims))
        axes: dict[Steps, int] = {}
        while left:
            steps, count = (left[-1][0], right[-1][0]), min(left[-1][1], right[-1][1])
            if steps in axes or steps[0] <= 0 or steps[1] < 0 or left[-1][1] % count or right[-1][1] % count:
                return None
            axes[steps] = count
            for dims in (left, right):
                step, whole = dims.pop()
                dims += [(step * count, whole // count)] * (whole > count)
        first = tile.access.partition * PARTITION_PITCH + tile.offset // tile.access.dtype.size
        return CopyPattern((first, tensor.offset // tensor.access.dtype.size), axes)

    @property
    def size(self) -> int:
        return prod(self.axes.values())

    def joined(self, other: CopyPattern) -> CopyPattern | None:
        """One pattern for this copy and a later one, if that continues an axis of this one or repeats it all."""
        distance = other.start[0] - self.start[0], other.start[1] - self.start[1]
        for steps in self.axes | other.axes:
            count = self.axes.get(steps, 1)
            if distance == (steps[0] * count, steps[1] * count) and self._without(steps) == other._without(steps):
                return self._replace(axes=self.axes | {steps: count + other.axes.get(steps, 1)})
        if self.axes != other.axes or distance in self.axes or distance[0] <= 0 or distance[1] < 0:
            return None
        crosses_partitions = other.start[0] // PARTITION_PITCH != self.start[0] // PARTITION_PITCH
        if crosses_partitions and (distance[0] % PARTITION_PITCH or any(map(_is_partition_axis, self.axes))):
            return None
        return self._replace(axes=self.axes | {distance: 2})

    def _without(self, steps: Steps) -> dict[Steps, int]:
        return {each: count for each, count in self.axes.items() if each != steps}

    def operands(
        self, tile: nki.TensorOperand, tensor: nki.TensorOperand
    ) -> tuple[nki.TensorOperand, nki.TensorOperand] | None:
        """The operands of the copy that this pattern starts with, widened to all of it. None if no DMA can walk it."""
        axes = sorted(self.axes.items(), reverse=True)
        if sum(map(_is_partition_axis, self.axes)) > 1:
            return None
        if not (axes and _is_partition_axis(axes[0][0])):
            axes.insert(0, ((PARTITION_PITCH, tensor.access.dims[0][0] if tensor.access.dims else 1), 1))
        if len(axes) == 1:
            axes.append(((1, 1), 1))
        ((partition_step, _), partitions), *free = axes
        on_chip = (partition_step // PARTITION_PITCH, partitions), *((steps[0], count) for steps, count in free)
        in_hbm = tuple((steps[1], count) for steps, count in axes)
        return tile.replace(access=tile.access.replace(dims=on_chip)), tensor.replace(
            access=tensor.access.replace(dims=in_hbm)
        )


def _is_partition_axis(steps: Steps) -> bool:
    return steps[0] >= PARTITION_PITCH
