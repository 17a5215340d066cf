"""Say for each matmul whether it overwrites PSUM or adds to it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.passes.analysis.footprints import Coverage
from nki_compiler.passes.analysis.scalars import BINARY_OPS, literal_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Access, Form


@dataclass(frozen=True)
class ResolveAccumulationPass(NkiPass):
    """Make `accumulate` explicit: the first product to reach an element of a tile overwrites it, and later ones add.

        nki.nc_matmul(dst = %sum ...)      nki.nc_matmul(dst = %sum ...) {accumulate = false}
        nki.nc_matmul(dst = %sum ...)  ->  nki.nc_matmul(dst = %sum ...) {accumulate = true}

    No PSUM tile lives across the edge of a device loop, so program order decides.
    """

    name = "resolve-accumulation"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        tiles: dict[int, _Written] = {}
        resolved: dict[tuple[Form, bool], Form] = {}
        for op in all_ops_of(core.block):
            attribute = op.properties.get("form")
            if attribute is None or attribute.data.engine != "tensor" or not attribute.data.written[0]:
                continue
            form, offset = attribute.data, op.properties["offsets"].data[0]
            tile = id(operands_of(op)[0])
            written = tiles.get(tile) or tiles.setdefault(tile, _Written())
            if form.options.get("accumulate", False) is None:
                adds, overwrite = (False, ()) if form.options.get("is_transpose") else written.plan(op, offset)
                if overwrite:
                    op.form = form.with_options(accumulate=True, overwrite=overwrite)
                else:
                    key = (form, adds)
                    op.form = resolved.get(key) or resolved.setdefault(key, form.with_options(accumulate=adds))
            written.add(op, offset)


class _Written:
    """The elements of one PSUM tile that the Tensor engine has written."""

    def __init__(self) -> None:
        self.destinations: set[tuple[Access, int]] = set()
        self.coverage = Coverage()
        self.moving: set[Hashable] = set()
        """The destinations whose address is known only at run time."""

    def add(self, op: Any, offset: int) -> None:
        access = op.form.accesses[0]
        if not access.is_static:
            self.moving.add(_destination(op, offset))
        elif (access, offset) not in self.destinations:
            self.destinations.add((access, offset))
            self.coverage.add(access, offset)

    def plan(self, op: Any, offset: int) -> tuple[bool, tuple[tuple[int, ...], ...]]:
        """Whether a product adds, and the parts of it that overwrite all the same."""
        access = op.form.accesses[0]
        if not self.destinations and not self.moving:
            return False, ()
        if access.is_static and ((access, offset) in self.destinations or self.coverage.covers(access, offset)):
            return True, ()
        if not access.is_static and _destination(op, offset) in self.moving:
            return True, ()
        if self.moving or not access.is_static:
            message = "cannot tell whether this product is the first to write its part of the PSUM tile"
            report(diagnose("accumulate-unknown", op.site, message))
            return True, ()
        if not self.coverage.overlaps(access, offset):
            return False, ()
        return True, tuple(self._unwritten(access, offset))

    def _unwritten(self, access: Access, offset: int) -> Iterator[tuple[int, ...]]:
        partitions = [access.partition + row * access.dims[0][0] for row in range(access.partitions)]
        steps = [[step * index * access.dtype.size for index in range(count)] for step, count in access.dims[1:]]
        columns = [offset + sum(parts) for parts in product(*steps)]
        for partition_mask, byte_mask in self.coverage.missing(access, offset):
            for rows in _runs_in(partition_mask, partitions):
                yield from ((*rows, *run) for run in _runs_in(byte_mask, columns))


def _destination(op: Any, offset: int) -> Hashable:
    """Equal for two products only if they surely write the same elements."""
    access = op.form.accesses[0]
    if access.has_index_tile:
        return id(op)
    return access, offset, *map(_expression, op.scalars[: access.scalar_count])


def _expression(value: SSAValue, depth: int = 6) -> Hashable:
    """A scalar by its arithmetic, since an unrolled loop computes one offset anew each time."""
    owner: Any = value.owner
    if depth and type(owner) in BINARY_OPS:
        return type(owner), *(_expression(operand, depth - 1) for operand in operands_of(owner))
    literal = literal_of(value)
    return value if literal is None else literal


def _runs_in(mask: int, bits: list[int]) -> Iterator[tuple[int, int]]:
    """The ranges of positions in `bits` whose bit is set in the mask."""
    start = 0
    for is_set, group in groupby(mask >> bit & 1 for bit in bits):
        end = start + len(list(group))
        if is_set:
            yield start, end
        start = end
