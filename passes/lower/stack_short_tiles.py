"""Let two wide tiles of few rows share their bytes, one in each half of the partitions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import form_attribute
from nki_compiler.dialects.building import all_ops_of, discard, ops_of, retype, set_ops
from nki_compiler.passes.analysis.crowding import HALF, crowding_of, may_crowd
from nki_compiler.passes.analysis.liveness import Lifetime, Liveness, reserved_bytes
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device


@dataclass(frozen=True)
class StackShortTilesPass(NkiPass):
    """Merge two tiles of at most 64 rows, where one instruction needs both and they do not fit side by side.

    %a = nki.alloc sbuf f32[64, 32768]                     %a = nki.alloc sbuf f32[128, 32768]
    %b = nki.alloc sbuf f32[64, 32768]                 ->
    nki.tensor_copy(dst = %b [p0 ...], src = %a [p0 ...])  nki.tensor_copy(dst = %a [p64 ...], src = %a [p0 ...])
    """

    name = "stack-short-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        capacity = device.sbuf_usable_bytes
        buffers = (nki.buffer_of(op.results[0]) for op in all_ops_of(core.block) if type(op) is nki.AllocOp)
        tiles = [tile for tile in buffers if tile.memory == "sbuf"]
        if any(tile.partitions <= HALF for tile in tiles) and may_crowd(map(reserved_bytes, tiles), capacity):
            for upper, lower in crowding_of(Liveness(core.block), capacity).stacked.items():
                _stack(upper, lower)


def _stack(upper: Lifetime, lower: Lifetime) -> None:
    moved, host = upper.alloc.results[0], lower.alloc.results[0]
    users: list[Any] = list({id(use.operation): use.operation for use in moved.uses}.values())
    for op in users:
        accesses = [
            access.replace(partition=access.partition + HALF) if buffer is moved else access
            for buffer, access in zip(op.buffers, op.form.accesses)
        ]
        op.properties["form"] = form_attribute(op.form.with_accesses(accesses))
    dtype, block = lower.buffer.dtype, lower.alloc.parent
    shape = (HALF + upper.buffer.partitions, max(upper.size, lower.size) // dtype.size)
    retype(host, nki.buffer_type("sbuf", dtype, shape))
    moved.replace_all_uses_with(host)
    assert block is not None
    ops = ops_of(block)
    first, second = (position for position, op in enumerate(ops) if op is upper.alloc or op is lower.alloc)
    ops[first] = lower.alloc
    del ops[second]
    set_ops(block, ops)
    discard(upper.alloc)
