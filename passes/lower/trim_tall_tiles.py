"""Drop the rows of a tile that lie beyond the last partition, which no instruction can access."""

from __future__ import annotations

from xdsl.rewriter import Rewriter

from nki_compiler.diagnostics import allowed_now
from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.footprints import rectangles_on_chip
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import PARTITIONS, Device


class TrimTallTilesPass(NkiPass):
    """Shrink a tile that has more rows than there are partitions, and that no grid has folded, to 128 rows.

    %t = nki.alloc sbuf f32[256, 8]  ->  %t = nki.alloc sbuf f32[128, 8]
    """

    name = "trim-tall-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        for op, tile in nki.buffers_of(core.block):
            if tile.partitions > PARTITIONS and tile.on_chip and type(op) is nki.AllocOp:
                if "too-many-partitions" in allowed_now() and _uses_rows_beyond(op):
                    continue
                trimmed = nki.buffer_type(tile.memory, tile.dtype, (PARTITIONS, *tile.shape[1:]))
                Rewriter.replace_value_with_new_type(op.result, trimmed)


def _uses_rows_beyond(alloc: nki.AllocOp) -> bool:
    users = ((use.operation, use.index) for use in alloc.result.uses)
    accesses = (op.form.accesses[position] for op, position in users if nki.is_instruction(op))
    return any(end > PARTITIONS for access in accesses for *_, end in rectangles_on_chip(access))
