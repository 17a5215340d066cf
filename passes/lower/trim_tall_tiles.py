"""Drop the rows of a tile that no instruction can reach."""

from __future__ import annotations

from dataclasses import dataclass

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, retype
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import PARTITIONS, Device


@dataclass(frozen=True)
class TrimTallTilesPass(NkiPass):
    """Cut a tile that no grid has folded down to the partitions that there are.

    %t = nki.alloc sbuf f32[256, 8]  ->  %t = nki.alloc sbuf f32[128, 8]
    """

    name = "trim-tall-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        for op in all_ops_of(core.block):
            if type(op) is nki.AllocOp and (tile := op.buffer).on_chip and tile.partitions > PARTITIONS:
                retype(op.result, nki.buffer_type(tile.memory, tile.dtype, (PARTITIONS, *tile.shape[1:])))
