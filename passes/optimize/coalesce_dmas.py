"""DMA coalescing."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import attrgetter
from typing import cast

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.dataflow import Use
from nki_compiler.passes.optimize.copy_patterns import CopyPattern
from nki_compiler.passes.optimize.patterns import PatternPass, TensorPattern
from nki_compiler.passes.optimize.predicates import has_repeats, is_dense, is_plain_copy, same_elements
from nki_compiler.passes.optimize.relocation import in_tile, new_tile, relocated
from nki_compiler.target.descriptors import fits_one_instruction
from nki_compiler.target.forms import Form

_MAX_PIECE_BYTES, _MAX_MERGED_BYTES = 128 << 10, 512 << 10
"""A DMA above the first size takes longer to move than to issue. One above the second would delay its first reader."""
_MAX_SKIPPED = 4
"""How many other accesses to the tensor may lie between two DMAs that merge."""
_MAX_PACKED = 8
_ALIGNMENT = 4
"""The bytes to which each packed tile is aligned, so that it can be viewed as any dtype of the engines."""


@dataclass(frozen=True)
class CoalesceDmasPass(PatternPass):
    """Merge the DMAs between a tensor and a tile whose addresses advance in steps on both sides.

        nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:8], src = %x f32[0 | 32:4, 1:8])
        nki.dma_copy(dst = %t f32[p0 + 32 | 1:4, 1:8], src = %x f32[32 | 32:4, 1:8])

    become

        nki.dma_copy(dst = %t f32[p0 + 0 | 1:4, 1:16], src = %x f32[0 | 32:4, 1:16])

    Run-time offsets must differ by constants. With `pack`, small tiles that are loaded or stored one after another are
    first laid side by side in one tile, so that their DMAs merge too.
    """

    name = "coalesce-dmas"

    pack: bool = False

    def patterns(self) -> Iterable[type[TensorPattern]]:
        return (PackTiles, MergeDmas) if self.pack else (MergeDmas,)


class _DmaPattern(TensorPattern):
    ROOTS = (nki.DmaCopyOp,)

    def roles(self, op: nki.DmaCopyOp) -> tuple[str, str] | None:
        """The roles of the tile and of the tensor, if an op is a small copy between the two."""
        dst, src = op.form["dst"], op.form["src"]
        if (
            dst.on_chip == src.on_chip
            or _bytes(op.form) > _MAX_PIECE_BYTES
            or not is_plain_copy(op)
            or has_repeats(dst)
        ):
            return None
        tile, tensor = ("dst", "src") if dst.on_chip else ("src", "dst")
        dynamic = op.form[tensor].dynamic
        return (tile, tensor) if op.form[tile].is_static and (not dynamic or dynamic.kind == "scalar") else None

    def followers(self, first: Use) -> Iterator[Use]:
        """The accesses to a tensor by the next DMAs of a block that are like the one of `first`."""
        uses, form = self.flow.uses_of_buffer(first.buffer) or [], first.op.form
        skipped = 0
        for index in range(bisect_right(uses, first.position, key=attrgetter("position")), len(uses)):
            use = uses[index]
            other = use.op.form
            is_alike = other is form or _merge_key(other) == _merge_key(form)
            is_alike = is_alike and use.role == first.role and use.footprint.terms == first.footprint.terms
            if (
                is_alike
                and use.op.parent is first.op.parent
                and isinstance(use.op, nki.DmaCopyOp)
                and self.roles(use.op)
            ):
                skipped = 0
                yield use
            elif (skipped := skipped + 1) > _MAX_SKIPPED:
                return


def _bytes(form: Form) -> int:
    return max(access.size * access.dtype.size for access in form.accesses)


def _merge_key(form: Form) -> object:
    """What DMAs must have in common to merge. Which engine issues them does not matter."""
    return {**form.options, "engine": None}, [(access.memory, access.dtype, access.dynamic) for access in form.accesses]


class MergeDmas(_DmaPattern):
    """Loads merge at the first of them, and stores at the last."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        if (roles := self.roles(op)) is None:
            return
        flow, is_load = self.flow, roles[0] == "dst"
        tile, tensor = flow.use(op, roles[0]), flow.use(op, roles[1])
        if len(flow.uses_of_buffer(tile.buffer, writes_only=is_load) or ()) < 2:
            return
        merged, pieces, skipped = CopyPattern.of(tile.footprint, tensor.footprint), [op], 0
        for use in self.followers(tensor) if merged else ():
            other = flow.use(use.op, roles[0])
            piece = CopyPattern.of(other.footprint, use.footprint) if other.buffer is tile.buffer else None
            joined = merged and piece and merged.joined(piece)
            if joined and joined.size * _bytes(op.form) <= _MAX_MERGED_BYTES * op.form["dst"].size:
                merged, skipped = joined, 0
                pieces.append(cast(nki.DmaCopyOp, use.op))
            elif (skipped := skipped + 1) > _MAX_SKIPPED:
                break
        while len(pieces) > 1 and not self._merge(pieces, roles, rewriter):
            del pieces[max(len(pieces) // 2, 1) :]

    def _merge(self, pieces: list[nki.DmaCopyOp], roles: tuple[str, str], rewriter: PatternRewriter) -> bool:
        flow, first = self.flow, pieces[0]
        place = first if roles[0] == "dst" else pieces[-1]
        if not all(self._can_move(use, place, pieces) for piece in pieces for use in flow.uses_of(piece)):
            return False
        patterns = [CopyPattern.of(*(flow.use(piece, role).footprint for role in roles)) for piece in pieces]
        merged = reduce(lambda left, right: left and right and left.joined(right), patterns)
        operands = merged and merged.operands(first.parameter(roles[0]), first.parameter(roles[1]))
        if operands is None:
            return False
        new = first.with_changes(**{roles[0]: operands[0], roles[1]: operands[1]})
        if has_repeats(new.dst.access) or not fits_one_instruction(new.form):
            new.drop_all_references()
            return False
        if not self.replace_all(rewriter, [(place, new)]):
            return False
        for piece in pieces:
            self.record(piece, "merged this DMA with its neighbours")
            if piece is not place:
                rewriter.erase(piece)
        return True

    def _can_move(self, use: Use, place: Operation, pieces: list[nki.DmaCopyOp]) -> bool:
        start, end = sorted((use.position, self.flow.positions[place]))
        others = self.flow.uses_between(use.buffer, start, end, writes_only=not use.writes)
        return others is not None and not any(
            other.op not in pieces and use.footprint.may_overlap(other.footprint) for other in others
        )


class PackTiles(_DmaPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nki.DmaCopyOp, rewriter: PatternRewriter) -> None:
        if (roles := self.roles(op)) is None or not is_dense(op.form[roles[0]]):
            return
        first = self.flow.use(op, roles[1])
        most = min(_MAX_PACKED, _MAX_MERGED_BYTES // _bytes(op.form))
        uses = [
            first,
            *islice((use for use in self.followers(first) if use.op.form.accesses == op.form.accesses), most - 1),
        ]
        values: list[list[Use]] = []
        for number, use in enumerate(uses):
            distance = use.footprint.offset - first.footprint.offset
            is_in_step = not number or 0 < distance == number * (uses[1].footprint.offset - first.footprint.offset)
            value = self._uses_of_value(self.flow.use(use.op, roles[0])) if is_in_step else None
            if value is None or any(value[0].op is earlier[0].op for earlier in values):
                break
            values.append(value)
        places = {(value[0].buffer, value[0].footprint.offset) for value in values}
        if len(values) > 1 and (len(places) < len(values) or len({buffer for buffer, _ in places}) > 1):
            self._pack(op, values, rewriter)

    def _uses_of_value(self, use: Use) -> list[Use] | None:
        """The write and all the reads of the data that a DMA loads or stores."""
        write = use if use.writes else self.flow.source(use)
        if write is None or write.role != "dst" or not same_elements(write.operand, use.operand):
            return None
        readers = self.flow.readers(write)
        return [write, *readers] if readers else None

    def _pack(self, op: nki.DmaCopyOp, values: list[list[Use]], rewriter: PatternRewriter) -> None:
        like = values[0][0].operand
        tile = new_tile(like, columns=len(values) * like.access.free_size)
        size = like.access.free_size * like.access.dtype.size
        ops = [use.op for value in values for use in {use.op: use for use in value}.values()]
        if len(set(ops)) < len(ops) or size % _ALIGNMENT:  # An instruction would have to be rewritten twice.
            return
        rewriter.insert(tile, InsertPoint.before(min(ops, key=self.flow.positions.__getitem__)))
        self.record(op, "laid the tiles of several of these DMAs side by side")
        for number, value in enumerate(values):
            old = value[0].operand
            self.replace_all(rewriter, relocated(value, old, in_tile(tile, old, number * size), self.device))
