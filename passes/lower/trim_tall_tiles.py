"""Drop the rows of a tile that lie beyond the last partition, which no instruction can access."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import PARTITIONS, Device


@dataclass(frozen=True)
class TrimTallTilesPass(NkiPass):
    """Shrink a tile that has more rows than there are partitions, and that no grid has folded, to 128 rows.

    %t = nki.alloc sbuf f32[256, 8]  ->  %t = nki.alloc sbuf f32[128, 8]
    """

    name = "trim-tall-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        for op in all_ops_of(core.block):
            if type(op) is nki.AllocOp and (tile := op.buffer).on_chip and tile.partitions > PARTITIONS:
                trimmed = nki.buffer_type(tile.memory, tile.dtype, (PARTITIONS, *tile.shape[1:]))
                Rewriter.replace_value_with_new_type(op.result, trimmed)
