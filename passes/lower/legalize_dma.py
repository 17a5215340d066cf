"""Split the DMAs that one instruction cannot describe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, lcm

from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import discard
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.lower.access_splitting import (
    MAX_PIECES,
    Cut,
    Patterns,
    consecutive_cuts,
    coordinates,
    fewest_cuts,
    unrolled_cuts,
)
from nki_compiler.passes.lower.select_dge import is_ordered_scatter
from nki_compiler.passes.lower.split_instructions import Operand, operands_with_accesses, piece_of, replace_illegal
from nki_compiler.target.descriptors import DMA_PAIRS, fits, side_of, sides_of
from nki_compiler.target.devices import PARTITION_PITCH, Device
from nki_compiler.target.forms import INDEX_SUFFIX, Access, Dims, Dynamic, Form, merge_dims


@dataclass(frozen=True)
class LegalizeDmaPass(NkiPass):
    """Split a DMA that generates its descriptors until each side is a run and two (step, count) pairs.

        nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:48], src = %x f32[0 | 512:128, 256:2, 32:3, 1:8]) {dge_mode = hwdge}

    becomes

        nki.dma_copy(dst = %t f32[p0 + 0 | 1:128, 1:24], src = %x f32[0 | 512:128, 256:1, 32:3, 1:8])
        nki.dma_copy(dst = %t f32[p0 + 96 | 1:128, 1:24], src = %x f32[1024 | 512:128, 256:1, 32:3, 1:8])

    A scatter that adds at indices which may repeat becomes one load and one DMA for each index, in order.
    """

    name = "legalize-dma"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        replace_illegal(core.block, _is_illegal, _legal_pieces)


def _is_illegal(form: Form) -> bool:
    return form.kind in ("dma_copy", "dma_compute") and (is_ordered_scatter(form) or not fits(form))


def _legal_pieces(op: nki.Instruction) -> list[Operation] | None:
    operands = operands_with_accesses(op)
    if is_ordered_scatter(op.form):
        return _row_by_row(op, operands)
    whole_rows = op.form.options["oob_mode"] == "skip" and any(map(_row_can_straddle, operands))
    cuts = _cuts(op.form, whole_rows)
    if cuts is None:
        _refuse(op, whole_rows)
        return None
    return [piece_of(op, _cut_operands(operands, cut)) for cut in cuts]


def _row_by_row(op: nki.Instruction, operands: Sequence[Operand]) -> list[Operation] | None:
    cuts = None
    if not any(operand.access.slots for operand in operands) and _indices_can_be_cut(op.form):
        cuts = consecutive_cuts(_patterns(op.form), lambda patterns: patterns[0][0][1] == 1)
    if cuts is None:
        _refuse(op, whole_rows=False)
        return None
    ops: list[Operation] = []
    for cut in cuts:
        dst, index, *sources = _cut_operands(operands, cut)
        load = piece_of(op, [index._replace(role="src")], nki.RegisterLoadOp)
        assert dst.access.dynamic is not None
        checked = dst.access.replace(dynamic=Dynamic("checked", dst.access.dynamic.step))
        dst = dst._replace(access=checked, scalars=(load.results[0],))
        row = piece_of(op, [dst, *sources], dge_mode="swdge", engine="gpsimd")
        pieces = None if fits(row.form) else _legal_pieces(row)
        ops += [load, *(pieces or [row])]
        if pieces:
            discard(row)
    return ops


def _has_rows(access: Access) -> bool:
    """Whether the first dim has a meaning of its own: partitions, or rows that are checked one by one."""
    return access.on_chip or access.dynamic is not None


def _pattern(access: Access) -> Dims:
    if access.slots:
        return access.dims
    return (*access.dims[:1], *access.free_dims) if _has_rows(access) else merge_dims(access.dims) or ((1, 1),)


def _patterns(form: Form) -> Patterns:
    sides = form.data_accesses
    return tuple(side.dims if any(side.slots for side in sides) else _pattern(side) for side in sides)


def _indices_can_be_cut(form: Form) -> bool:
    """Whether row `n` has its index in partition `n`."""
    return all(access.free_size == 1 for role, access in form.operands() if role.endswith(INDEX_SUFFIX))


def _row_can_straddle(operand: Operand) -> bool:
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
def _cuts(form: Form, whole_rows: bool) -> list[Cut] | None:
    sides, patterns = form.data_accesses, _patterns(form)

    def all_fit(pieces: Patterns) -> bool:
        return all(side_of(side.replace(dims=dims)).fits for side, dims in zip(sides, pieces))

    whole = [{dim for dim, _ in side.slots} | ({0} if _has_rows(side) else set()) for side in sides]
    if any(side.slots for side in sides):  # the dims pair up only if the sides have one shape at run time too
        shapes = {(side.shape, tuple(slot for slot in side.slots if slot[1])) for side in sides}
        return unrolled_cuts(patterns, all_fit, whole) if len(shapes) == 1 else None
    if not _indices_can_be_cut(form):
        return None if whole_rows else unrolled_cuts(patterns, all_fit, whole)
    if whole_rows:
        return consecutive_cuts(patterns, all_fit, unit=lcm(*(side.free_size for side in sides if side.dynamic)))
    return fewest_cuts(patterns, all_fit, whole)


def _cut_operands(operands: Sequence[Operand], cut: Cut) -> list[Operand]:
    pieces: list[Operand] = []
    patterns, first_row = iter(cut.patterns), 0
    for operand in operands:
        access = operand.access
        if operand.role.endswith(INDEX_SUFFIX):
            if access.free_size == 1:
                step, rows = access.dims[0][0], pieces[-1].access.partitions
                dims: Dims = ((step, rows), (1, 1))
                access = access.replace(dims=dims, partition=access.partition + first_row * step)
            pieces.append(operand._replace(access=access))
            continue
        position = coordinates(access.dims, cut.start)
        moves = [index * step for index, (step, _) in zip(position, access.dims)]
        first_row, partition = position[0], access.partition
        if access.has_index_tile:
            del moves[0]
        elif access.on_chip:
            partition += moves.pop(0)
        access = access.replace(dims=next(patterns), partition=partition)
        pieces.append(operand._replace(access=access, offset=operand.offset + sum(moves) * access.dtype.size))
    return pieces


def _refuse(op: nki.Instruction, whole_rows: bool) -> None:
    pairs = max(len(side.pairs) for side in sides_of(op.form))
    if whole_rows:
        why = "with oob_mode.skip a row that can lie partly outside its tensor must stay in one instruction"
    elif any(access.slots for access in op.form.accesses):
        why = "with a run-time step or count it can be split only along a static dim that both sides share"
    else:
        why = f"no split into at most {MAX_PIECES} instructions keeps each row with its index and fits"
    message = f"cannot split this {op.form.kind} into instructions of {DMA_PAIRS} (step, count) pairs a side"
    report(diagnose("dma-pattern-unsplittable", op.site, message, notes=[f"its longer side has {pairs}; {why}"]))
