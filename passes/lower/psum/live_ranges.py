"""Live range splitting: a PSUM tile that is reused for one result after another becomes a tile for each result."""

from __future__ import annotations

from itertools import pairwise

from xdsl.rewriter import InsertPoint, Rewriter

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import OverwritesDestination
from nki_compiler.passes.analysis.footprints import masks_on_chip
from nki_compiler.passes.analysis.liveness import Lifetime, Liveness, TileUse

_EVERYTHING = -1
"""A mask of all partitions, or of all bytes."""


def split_live_ranges(liveness: Liveness) -> None:
    """Give an unpinned PSUM tile a new allocation at each instruction before which none of its data is live."""
    for life, uses in liveness.uses_in("psum").items():
        if life.pinned:
            continue
        starts = _range_starts(uses)
        entries = {
            index
            for index, (before, use) in enumerate(pairwise(uses), 1)
            if not liveness.is_straight(before.position, use.position)
        }
        is_used_in_loop = uses[0].position != life.start
        if entries <= starts and (0 in starts or not is_used_in_loop):
            for first, end in pairwise([*sorted(starts - (set() if is_used_in_loop else {0})), len(uses)]):
                _reallocate(life, uses[first:end])


def _range_starts(uses: list[TileUse]) -> set[int]:
    """The indices of the uses before which the tile is dead, by a backward liveness analysis of its bytes."""
    starts = set()
    live: dict[int, int] = {}  # the mask of the live bytes, by a mask of partitions
    for index in reversed(range(len(uses))):
        use, killed, needed = uses[index], [], []
        for operand in use.operands:
            form = use.op.form
            access, offset = form.accesses[operand], use.op.offsets[operand]
            masks = masks_on_chip(access, offset) if access.is_static else (_EVERYTHING, _EVERYTHING)
            if not (form.written[operand] and _overwrites(use.op)):
                needed.append(masks)
            elif access.is_static:
                killed.append(masks)
        for partitions, columns in killed:
            live = {
                rows: left for rows, held in live.items() if (left := held if rows & ~partitions else held & ~columns)
            }
        for partitions, columns in needed:
            live[partitions] = live.get(partitions, 0) | columns
        if not live:
            starts.add(index)
    return starts


def _overwrites(op: nki.Instruction) -> bool:
    return op.form.options.get("accumulate") is False or OverwritesDestination.holds_for(op.form)


def _reallocate(life: Lifetime, uses: list[TileUse]) -> None:
    fresh = nki.AllocOp(life.alloc.result.type, name=life.alloc.get("name"), site=life.alloc.site_attr)
    Rewriter.insert_op(fresh, InsertPoint.before(uses[0].op))
    for use in uses:
        for operand in use.operands:
            use.op.operands[operand] = fresh.result
