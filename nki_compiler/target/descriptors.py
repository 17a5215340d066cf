"""The encoding of address patterns in instructions, and the limits of the encoding's fields.

A DMA encodes each side (its source or destination) as a run of contiguous bytes and the (step, count) pairs that
repeat the run. Each run takes one descriptor. A compute instruction encodes the (step, count) pairs of each operand's
free dims, in elements.
"""

from __future__ import annotations

from math import isqrt, prod
from typing import NamedTuple

from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access, Dims, Form

MAX_COUNT = 0xFFFF
COMPUTE_STEPS = range(-(1 << 15), 1 << 15)
DMA_PAIRS = 2
"""The (step, count) pairs per side of a DMA that generates its descriptors. An index tile replaces the outer pair."""
DMA_STEPS = range(-(1 << 31), 1 << 31)
MAX_RUN_BYTES = (1 << 32) - 1
TRANSPOSE_COLUMNS = 16
"""The width of a DMA transpose's blocks, in adjacent elements of `dst`. A block spans all partitions."""


class Side(NamedTuple):
    """The address pattern of a DMA's source or destination, in bytes."""

    run: int
    """The length of each contiguous run."""
    pairs: Dims
    """The (step, count) pairs, outermost first. The first pair steps over partitions on chip, or over an index tile."""
    origins: tuple[int, ...]
    """For each pair, the outermost dim of the access that was merged into it."""

    @property
    def descriptors(self) -> int:
        """The number of descriptors. A count that is known only at run time is taken as 1."""
        return prod(count for _, count in self.pairs)

    @property
    def bytes(self) -> int:
        return self.run * self.descriptors

    @property
    def fits(self) -> bool:
        fields = all(step in DMA_STEPS and count <= MAX_COUNT for step, count in self.pairs)
        return fields and len(self.pairs) <= DMA_PAIRS and self.run <= MAX_RUN_BYTES


def side_of(access: Access) -> Side:
    """The shortest byte pattern that is equivalent to an access."""
    size = access.dtype.size
    indexed = access.has_index_tile
    dynamic_dims = {dim for dim, _ in access.slots} | ({0} if indexed else set())
    unmergeable = dynamic_dims | ({0} if access.on_chip else set())
    pairs: list[tuple[int, int, int]] = []
    for dim, (step, count) in enumerate(access.dims):
        if count == 1 and dim not in dynamic_dims:
            continue
        step *= PARTITION_PITCH if access.on_chip and dim == 0 else size
        if indexed and dim == 0:
            step = 0
        if pairs and pairs[-1][0] == step * count and not unmergeable & {dim, pairs[-1][2]}:
            pairs[-1] = (step, pairs[-1][1] * count, pairs[-1][2])
        else:
            pairs.append((step, count, dim))
    run = size
    if pairs and pairs[-1][0] == size and pairs[-1][2] not in unmergeable:
        run *= pairs.pop()[1]
    if len(pairs) == 1 and not indexed and (inner := _factor(pairs[0][1])):
        step, count, dim = pairs[0]
        pairs = [(step * inner, count // inner, dim), (step, inner, dim)]
    return Side(run, tuple((step, count) for step, count, _ in pairs), tuple(dim for _, _, dim in pairs))


def _factor(count: int) -> int | None:
    """A divisor that splits a count too large for one pair into two pairs. None if it fits or cannot be split."""
    if not MAX_COUNT < count <= MAX_COUNT**2:
        return None
    return next((n for n in range(isqrt(count), (count - 1) // MAX_COUNT, -1) if count % n == 0), None)


def sides_of(form: Form) -> list[Side]:
    """The byte patterns of a DMA's operands, index tiles excluded."""
    return [side_of(access) for access in form.data_accesses]


def moves_in_blocks(form: Form, is_transpose: bool) -> bool:
    """Whether a DMA moves its data in blocks. A transpose does, unless it gathers its rows through an index tile."""
    return is_transpose and not form.has_index_tile


def descriptor_count(form: Form, is_transpose: bool = False) -> int:
    """The number of descriptors of a DMA: one per block, or else one per run of the side that has the most runs."""
    if moves_in_blocks(form, is_transpose):
        dst = form["dst"]
        columns = side_of(dst).run // dst.dtype.size
        return dst.free_size // columns * -(-columns // TRANSPOSE_COLUMNS)
    return max(side.descriptors for side in sides_of(form))


def fits_one_instruction(form: Form) -> bool:
    """Whether every side of a DMA fits the fields of one DMA_DIRECT2D or DMA_INDIRECT."""
    return all(side.fits for side in sides_of(form))


def free_dims_fit(dims: Dims) -> bool:
    """Whether merged free dims fit the fields of a compute instruction. A count of 64K is encoded as 256 x 256."""
    return all(
        step in COMPUTE_STEPS and (count <= MAX_COUNT or (count == 1 << 16 and step * 256 in COMPUTE_STEPS))
        for step, count in dims
    )


def operand_fits(access: Access) -> bool:
    """Whether a compute instruction can encode an operand.

    An `indirect` view always fits: its index tile is its pattern.
    """
    return access.has_index_tile or not access.on_chip or free_dims_fit(access.free_dims)
