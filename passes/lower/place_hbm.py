"""Give each tensor in HBM its address."""

from __future__ import annotations

from itertools import count

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.passes.base import KernelPass
from nki_compiler.target.devices import Device

FIRST_ADDRESS = 0x1000_0000
ALIGNMENT = 64


class PlaceHbmPass(KernelPass):
    """Assign consecutive addresses to the HBM tensors that have none, above those that already have one.

        %x = nki.argument shared_hbm f32[4, 8]  ->  %x = nki.argument shared_hbm f32[4, 8] address 268435456

    Both backends use these addresses, so an out-of-bounds access hits the same neighbouring tensor in each. A shared
    tensor gets the same address on both cores: arguments are matched by position, allocations by name or else by
    order, and constants by their contents.
    """

    name = "place-hbm"

    def run(self, module: ModuleOp, device: Device) -> None:
        groups: dict[object, list[nki.BufferOp]] = {}
        end = FIRST_ADDRESS
        for number, core in enumerate(nki.cores_of(module)):
            seen: dict[object, count[int]] = {}
            for op in _hbm_buffers(core):
                if "address" in op.properties:
                    end = max(end, op.get("address") + op.buffer.bytes)
                    continue
                key = (number if op.buffer.memory == "private_hbm" else None, *_matching_key(op))
                ordinal = None if "pinned" in op.properties else next(seen.setdefault(key, count()))
                groups.setdefault((key, ordinal), []).append(op)
        for ops in groups.values():
            base = -(-end // ALIGNMENT) * ALIGNMENT
            for op in ops:
                address = base + op.get("pinned", (0, 0))[1]
                op.properties["address"] = NumberAttr.of(address)
                end = max(end, address + op.buffer.bytes)


def _hbm_buffers(core: nki.CoreOp) -> list[nki.BufferOp]:
    return [op for op, buffer in nki.buffers_of(core.block) if not buffer.on_chip]


def _matching_key(op: nki.BufferOp) -> tuple[object, ...]:
    """Tensors with one key are matched between cores by order. The pinned tensors of a memory share one region."""
    if "pinned" in op.properties:
        return ("pinned",)
    if isinstance(op, nki.ArgumentOp):
        return ("argument",)
    return "allocated", op.get("name", ""), op.get("contents")
