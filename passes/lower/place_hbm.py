"""Give each tensor in HBM its address."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.base import KernelPass
from nki_compiler.target.devices import Device

FIRST_ADDRESS = 0x1000_0000
ALIGNMENT = 64


@dataclass(frozen=True)
class PlaceHbmPass(KernelPass):
    """Lay the tensors that have no address end to end, above those that have one.

        %x = nki.argument shared_hbm f32[4, 8]  ->  %x = nki.argument shared_hbm f32[4, 8] address 268435456

    Both backends read this one map, so a stray offset meets the same neighbour in each. The cores get one address for
    a shared tensor: arguments match by position, allocations by name or else by order, constants by their contents.
    """

    name = "place-hbm"

    def run(self, module: ModuleOp, device: Device) -> None:
        groups: dict[object, list[Any]] = {}
        end = FIRST_ADDRESS
        for number, core in enumerate(nki.cores_of(module)):
            seen: dict[object, count[int]] = {}
            for op in all_ops_of(core.block):
                if type(op) not in nki.BUFFER_OPS or nki.buffer_of(op.results[0]).on_chip:
                    continue
                if "address" in op.properties:
                    end = max(end, op.get("address") + op.buffer.bytes)
                    continue
                family = (number if op.buffer.memory == "private_hbm" else None, *_family(op))
                rank = None if "pinned" in op.properties else next(seen.setdefault(family, count()))
                groups.setdefault((family, rank), []).append(op)
        for ops in groups.values():
            base = -(-end // ALIGNMENT) * ALIGNMENT
            for op in ops:
                address = base + op.get("pinned", (0, 0))[1]
                op.properties["address"] = NumberAttr.of(address)
                end = max(end, address + op.buffer.bytes)


def _family(op: nki.BufferOp) -> tuple[object, ...]:
    """Tensors of one family match by their order in it. The pinned ones of a memory all lie in one region."""
    if "pinned" in op.properties:
        return ("pinned",)
    if isinstance(op, nki.ArgumentOp):
        return ("argument",)
    return "allocated", op.get("name", ""), op.get("contents")
