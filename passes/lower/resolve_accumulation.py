"""Decide for each matmul whether it overwrites PSUM or adds to it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import groupby, product

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import allowed_now, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.footprints import Coverage
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Access, Form


class ResolveAccumulationPass(NkiPass):
    """Make `accumulate` explicit: the first matmul to write an element of a tile overwrites it, and later ones add.

        nki.nc_matmul(dst = %sum ...)      nki.nc_matmul(dst = %sum ...) {accumulate = false}
        nki.nc_matmul(dst = %sum ...)  ->  nki.nc_matmul(dst = %sum ...) {accumulate = true}

    No PSUM tile is live across the boundary of a device loop, so program order decides which matmul is first.
    """

    name = "resolve-accumulation"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        tiles: dict[int, _WrittenElements] = {}
        resolved: dict[tuple[Form, bool], Form] = {}
        may_cross_loops = "psum-across-loop" in allowed_now()
        for op in nki.instructions_where(core.block, lambda form: form.engine == "tensor"):
            form = op.form
            for index, is_output in enumerate(form.written):
                if not is_output:
                    continue
                tile = id(operands_of(op)[index])
                written = tiles.get(tile) or tiles.setdefault(tile, _WrittenElements())
                access, offset = form.accesses[index], op.offsets[index]
                address = None if access.is_static else _dynamic_address(op, form.roles[index])
                if form.options.get("accumulate", False) is None and form.roles[index] == "dst":
                    is_transpose = form.options.get("is_transpose")
                    adds, overwrite = (False, ()) if is_transpose else written.resolve(op, access, offset, address)
                    if (may_cross_loops or access.memory != "psum") and not is_transpose and (overwrite or not adds):
                        buffer = operands_of(op)[index]
                        if op.parent is not buffer.owner.parent:
                            _report_first_trip(op, buffer)
                            adds, overwrite = True, ()
                    if overwrite:
                        op.form = form.with_options(accumulate=True, overwrite=overwrite)
                    else:
                        key = (form, adds)
                        op.form = resolved.get(key) or resolved.setdefault(key, form.with_options(accumulate=adds))
                written.add(access, offset, address)


def _report_first_trip(op: nki.Instruction, tile: SSAValue) -> None:
    """Report a matmul that overwrites its tile on the first trip of a loop, and adds to it on later trips.

    Only an allowed rule lets this happen. The reference interpreter clears each new tile, so there the matmul can
    add on every trip, unless something else puts data in the tile.
    """
    writers = [
        user
        for use in tile.uses
        if nki.is_instruction(user := use.operation) and user.form.written[use.index] and user.form.engine != "tensor"
    ]
    is_pinned = isinstance(tile.owner, nki.BufferOp) and "pinned" in tile.owner.properties
    if is_pinned or not all(isinstance(user, nki.MemsetOp) and user.form.options["value"] == 0 for user in writers):
        message = "this product is the first to write its part of the tile only on the first trip of the loop"
        report(diagnose("accumulate-unknown", op.site, message))
    elif nki.buffer_of(tile).memory == "psum":
        report(diagnose("psum-across-loop", op.site, "this product adds to that of the loop's previous trip"))


class _WrittenElements:
    """The elements of one PSUM tile that the Tensor engine has written.

    The methods take a destination as its access, its offset and, unless it is static, its `_dynamic_address`.
    """

    def __init__(self) -> None:
        self.static: set[tuple[Access, int]] = set()
        self.coverage = Coverage()
        self.dynamic: set[Hashable] = set()

    def add(self, access: Access, offset: int, address: Hashable) -> None:
        if not access.is_static:
            self.dynamic.add(address)
        elif (access, offset) not in self.static:
            self.static.add((access, offset))
            self.coverage.add(access, offset)

    def resolve(
        self, op: nki.Instruction, access: Access, offset: int, address: Hashable
    ) -> tuple[bool, tuple[tuple[int, ...], ...]]:
        """Whether a matmul accumulates and, if so, the parts of its destination that it must still overwrite."""
        if not self.static and not self.dynamic:
            return False, ()
        if access.is_static and ((access, offset) in self.static or self.coverage.covers(access, offset)):
            return True, ()
        if address in self.dynamic:
            return True, ()
        if self.dynamic or not access.is_static:
            message = "cannot tell whether this product is the first to write its part of the PSUM tile"
            report(diagnose("accumulate-unknown", op.site, message))
            return True, ()
        if not self.coverage.overlaps(access, offset):
            return False, ()
        return True, tuple(self._unwritten(access, offset))

    def _unwritten(self, access: Access, offset: int) -> Iterator[tuple[int, ...]]:
        """The unwritten parts of a destination, each as its start and end row, then its start and end column."""
        partitions = [access.partition + row * access.dims[0][0] for row in range(access.partitions)]
        steps = [[step * index * access.dtype.size for index in range(count)] for step, count in access.dims[1:]]
        columns = [offset + sum(parts) for parts in product(*steps)]
        for partition_mask, byte_mask in self.coverage.missing(access, offset):
            for rows in _runs_in(partition_mask, partitions):
                yield from ((*rows, *run) for run in _runs_in(byte_mask, columns))


def _dynamic_address(op: nki.Instruction, role: str) -> Hashable:
    """A key for an operand with a run-time address. Equal keys guarantee that two operands are the same elements."""
    operand: nki.TensorOperand = op.parameter(role)
    if operand.index is not None:
        return id(op)
    return operand.access, operand.offset, *map(_expression, operand.scalars)


def _expression(value: SSAValue, depth: int = 6) -> Hashable:
    """A scalar's expression tree. Identity is not enough, since an unrolled loop recomputes the same offset."""
    owner = value.owner
    if depth and isinstance(owner, nki.BinaryOp):
        return type(owner), *(_expression(operand, depth - 1) for operand in operands_of(owner))
    literal = nki.literal_of(value)
    return value if literal is None else literal


def _runs_in(mask: int, bits: list[int]) -> Iterator[tuple[int, int]]:
    """The ranges of positions in `bits` whose bit is set in the mask."""
    start = 0
    for is_set, group in groupby(mask >> bit & 1 for bit in bits):
        end = start + len(list(group))
        if is_set:
            yield start, end
        start = end
