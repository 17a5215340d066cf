"""Split the DMAs whose access patterns do not fit one instruction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, lcm

from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.encoding import fits
from nki_compiler.dialects.nki import TensorOperand
from nki_compiler.dialects.traits import SplittableTransfer
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.access_splitting import (
    MAX_CHUNKS,
    Chunk,
    Patterns,
    coordinates,
    split_by_unrolling,
    split_consecutively,
    split_into_fewest,
)
from nki_compiler.passes.lower.rewriting import replace_illegal, with_operands
from nki_compiler.passes.lower.select_dge import is_ordered_scatter
from nki_compiler.target.descriptors import DMA_PAIRS, side_of, sides_of
from nki_compiler.target.devices import PARTITION_PITCH, Device
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Dims, Dynamic, Form, merge_dims


@dataclass(frozen=True)
class LegalizeDmaPass(NkiPass):
    """Split a DMA with generated descriptors until each side is a contiguous run and two (step, count) pairs.

        nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:48], src = %x f32[0 | 512:128, 256:2, 32:3, 1:8]) {dge_mode = hwdge}

    becomes

        nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:24], src = %x f32[0 | 512:128, 256:1, 32:3, 1:8])
        nki.dma_copy(dst = %t f32[p0 + 96 | 1:128, 1:24], src = %x f32[1024 | 512:128, 256:1, 32:3, 1:8])

    A scatter-add whose indices may repeat becomes one load and one DMA for each index, in order.
    """

    name = "legalize-dma"
    max_instructions: int | None = None

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        replace_illegal(core.block, _is_illegal, _legalize, self.max_instructions)


def _is_illegal(form: Form) -> bool:
    return SplittableTransfer.of(form) is not None and (is_ordered_scatter(form) or not fits(form))


def _legalize(op: nki.Instruction) -> list[Operation] | None:
    if isinstance(op, nki.DmaCopyOp) and is_ordered_scatter(op.form):
        return _scatter_row_by_row(op)
    operands = [operand for _, operand in op.tensor_operands()]
    whole_rows = op.form.options["oob_mode"] == "skip" and any(map(_row_can_straddle, operands))
    chunks = _chunks(op.form, whole_rows)
    if chunks is None:
        _report_unsplittable(op, whole_rows)
        return None
    return [with_operands(op, _operands_of_chunk(operands, chunk)) for chunk in chunks]


def _scatter_row_by_row(op: nki.DmaCopyOp) -> list[Operation] | None:
    """Replace a scatter by a load of each index and a DMA of its row."""
    chunks = None
    if not any(access.slots for access in op.form.accesses) and _indices_are_splittable(op.form):
        chunks = split_consecutively(_patterns(op.form), _is_one_row)
    if chunks is None:
        _report_unsplittable(op, whole_rows=False)
        return None
    ops: list[Operation] = []
    operands = [op.dst, op.src]
    for chunk in chunks:
        dst, src = _operands_of_chunk(operands, chunk)
        load = nki.RegisterLoadOp(src=dst.index, site=op.site_attr).inherit_attributes(op)
        assert dst.access.dynamic is not None
        checked = dst.access.replace(dynamic=Dynamic("checked", dst.access.dynamic.step))
        dst = dst.replace(access=checked, scalars=tuple(load.results), index=None)
        row = op.with_changes(dst=dst, src=src, dge_mode="swdge", engine="gpsimd")
        parts = None if fits(row.form) else _legalize(row)
        ops += [load, *(parts or [row])]
        if parts:
            row.erase()
    return ops


def _is_one_row(patterns: Patterns) -> bool:
    """Whether the first of these patterns, that of `dst`, covers a single row."""
    _, rows = patterns[0][0]
    return rows == 1


def _has_rows(access: Access) -> bool:
    """Whether the first dim must not be merged: it walks partitions, or rows that are bounds-checked one by one."""
    return access.on_chip or access.dynamic is not None


def _pattern(access: Access) -> Dims:
    if access.slots:
        return access.dims
    return (*access.dims[:1], *access.free_dims) if _has_rows(access) else merge_dims(access.dims) or ((1, 1),)


def _patterns(form: Form) -> Patterns:
    sides = form.data_accesses
    return tuple(side.dims if any(side.slots for side in sides) else _pattern(side) for side in sides)


def _indices_are_splittable(form: Form) -> bool:
    """Whether the index of row `n` is in partition `n`, so that the index tiles can be split with the rows."""
    return all(access.free_size == 1 for role, access in form.operands() if role.endswith(INDEX_SUFFIX))


def _row_can_straddle(operand: TensorOperand) -> bool:
    """Whether some index puts a row partly inside its tensor. To skip that row, one DMA must see all of it."""
    access = operand.access
    if access.dynamic is None:
        return False
    if access.on_chip and access.dynamic.step % PARTITION_PITCH == 0:
        return False
    slab = gcd(access.dynamic.step, nki.buffer_of(operand.buffer).bytes)
    if not (access.on_chip or access.dynamic.has_index_tile) and access.partitions > 1:
        slab = gcd(slab, access.dims[0][0] * access.dtype.size)
    low, high = access.replace(dims=((0, 1), *access.dims[1:])).span
    return (operand.offset + low) // slab != (operand.offset + high - 1) // slab


@lru_cache(maxsize=256)
def _chunks(form: Form, whole_rows: bool) -> list[Chunk] | None:
    sides, patterns = form.data_accesses, _patterns(form)

    def all_fit(parts: Patterns) -> bool:
        return all(side_of(side.replace(dims=dims)).fits for side, dims in zip(sides, parts))

    unsplittable = [{dim for dim, _ in side.slots} | ({0} if _has_rows(side) else set()) for side in sides]
    if any(side.slots for side in sides):  # The dims pair up only if the sides' shapes match at run time too.
        shapes = {(side.shape, tuple(slot for slot in side.slots if slot[1])) for side in sides}
        return split_by_unrolling(patterns, all_fit, unsplittable) if len(shapes) == 1 else None
    if not _indices_are_splittable(form):
        return None if whole_rows else split_by_unrolling(patterns, all_fit, unsplittable)
    if whole_rows:
        return split_consecutively(patterns, all_fit, unit=lcm(*(side.free_size for side in sides if side.dynamic)))
    return split_into_fewest(patterns, all_fit, unsplittable)


def _operands_of_chunk(operands: Sequence[TensorOperand], chunk: Chunk) -> list[TensorOperand]:
    """The part of each operand that a chunk transfers, with the part of its index tile that addresses those rows."""
    parts = []
    for operand, dims in zip(operands, chunk.patterns, strict=True):
        access, index = operand.access, operand.index
        position = coordinates(access.dims, chunk.start)
        moves = [n * step for n, (step, _) in zip(position, access.dims)]
        partition = access.partition
        if access.has_index_tile:
            del moves[0]
        elif access.on_chip:
            partition += moves.pop(0)
        access = access.replace(dims=dims, partition=partition)
        if index is not None and index.access.free_size == 1:
            index = _index_rows(index, position[0], access.partitions)
        offset = operand.offset + sum(moves) * access.dtype.size
        parts.append(operand.replace(access=access, offset=offset, index=index))
    return parts


def _index_rows(index: TensorOperand, first: int, count: int) -> TensorOperand:
    """`count` consecutive indices of an index tile that holds one index per partition."""
    access = index.access
    step, _ = access.dims[0]
    rows = access.replace(dims=((step, count), (1, 1)), partition=access.partition + first * step)
    return index.replace(access=rows)


def _report_unsplittable(op: nki.Instruction, whole_rows: bool) -> None:
    pairs = max(len(side.pairs) for side in sides_of(op.form))
    if whole_rows:
        why = "with oob_mode.skip a row that can lie partly outside its tensor must stay in one instruction"
    elif any(access.slots for access in op.form.accesses):
        why = "with a run-time step or count it can be split only along a static dim that both sides share"
    else:
        why = f"no split into at most {MAX_CHUNKS} instructions keeps each row with its index and fits"
    message = f"cannot split this {op.form.kind} into instructions of {DMA_PAIRS} (step, count) pairs a side"
    report(diagnose("dma-pattern-unsplittable", op.site, message, notes=[f"its longer side has {pairs}; {why}"]))
