"""Give each tile its address in SBUF or PSUM."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import blocks_of, ops_of, set_ops
from nki_compiler.passes.analysis.liveness import (
    Lifetime,
    Liveness,
    describe_tiles,
    list_names,
    live_at,
    name_and_location,
    peak,
)
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.lower.packing import pack, set_addresses
from nki_compiler.passes.lower.place_hbm import PlaceHbmPass
from nki_compiler.passes.lower.spilling import Spiller
from nki_compiler.target.devices import PSUM_BYTES, Device

_BUDGETS = (1, 7 / 8, 3 / 4, 1 / 2, 1 / 4, 0)
"""The fractions of SBUF to spill down to. Each is tried if the tiles that the one before left could not be packed."""


@dataclass(frozen=True)
class AllocateMemoryPass(KernelPass):
    """Assign addresses to tiles by their lifetimes in program order, and spill to HBM if SBUF cannot hold them.

        %a = nki.alloc sbuf f32[128, 512]      %a = nki.alloc sbuf f32[128, 512] address 0
        %b = nki.alloc sbuf f32[128, 512]  ->  nki.memset(dst = %a ...)
        nki.memset(dst = %a ...)               %b = nki.alloc sbuf f32[128, 512] address 2048
        nki.memset(dst = %b ...)               nki.memset(dst = %b ...)

    Each `nki.alloc` moves to its tile's first use, or is erased if there is none. With `rotate`, the reuse of a dead
    tile's bytes is delayed about as much as the vendor's compiler delays it, which leaves the scheduler room to
    prefetch. The scheduler keeps these addresses, so it can never cause a spill.

    A PSUM tile takes whole banks. If those run out, small tiles share banks and finished products move to SBUF.
    """

    name = "allocate-memory"

    rotate: bool = True

    def run(self, module: ModuleOp, device: Device) -> None:
        spilled = [self._allocate(core, device) for core in nki.cores_of(module)]
        if any(spilled):
            PlaceHbmPass().apply(Context(), module)

    def _allocate(self, core: nki.CoreOp, device: Device) -> bool:
        """Allocate the tiles of one core. Returns whether any was spilled."""
        liveness, capacity = Liveness(core.block), device.sbuf_usable_bytes
        if not self._place(liveness.in_memory("psum"), PSUM_BYTES):
            from nki_compiler.passes.lower.psum.allocation import allocate_crowded_psum  # few kernels need it

            allocate_crowded_psum(core, device, self.rotate)
            liveness = Liveness(core.block)
        unspilled, spiller, budgets = liveness, Spiller(), iter(_BUDGETS)
        while not self._place(liveness.in_memory("sbuf"), capacity):
            if (share := next(budgets, None)) is None:
                _report_no_room(liveness, capacity)
                return False
            spiller.spill(core, int(capacity * share))
            liveness = Liveness(core.block)
        if spiller.spilled:
            _report_spill(spiller, unspilled, core, device)
        _sink_allocations(core, liveness)
        return bool(spiller.spilled)

    def _place(self, lifetimes: list[Lifetime], capacity: int) -> bool:
        """Set the addresses of the tiles of one memory. Returns False, and sets none, if they do not fit."""
        tiles = [life for life in lifetimes if "pinned" not in life.alloc.properties]
        pinned = [life for life in lifetimes if life.pinned] if len(tiles) < len(lifetimes) else []
        addresses = pack(tiles, pinned, capacity, self.rotate)
        if addresses is not None:
            set_addresses(tiles, addresses, pinned)
        return addresses is not None


def _sink_allocations(core: nki.CoreOp, liveness: Liveness) -> None:
    """Move each tile's allocation to just before its first use, and drop the allocations of unused tiles."""
    starting: dict[int, list[nki.BufferOp]] = {}
    allocations = {id(life.alloc) for life in liveness.lifetimes.values()}
    for life in liveness.lifetimes.values():
        if life.start >= 0:
            starting.setdefault(id(liveness.ops[life.start]), []).append(life.alloc)
    for block in blocks_of(core):
        ops: list[Operation] = []
        for op in ops_of(block):
            if id(op) not in allocations:
                ops += starting.get(id(op), ())
                ops.append(op)
        set_ops(block, ops)


def _report_no_room(liveness: Liveness, capacity: int) -> None:
    tiles = liveness.in_memory("sbuf")
    _, position = peak(tiles)
    live = live_at(tiles, position)
    culprit = max(live, key=lambda life: (not life.pinned, life.start))
    name, _ = name_and_location(culprit.alloc)
    message = f"the live tiles leave no room for `{name}` in the {capacity} bytes of SBUF"
    notes = describe_tiles(live)
    if any(life.pinned for life in tiles):
        notes.append("tiles with an `address=` cannot move, and may leave gaps that are too small")
    report(diagnose("sbuf-overflow", culprit.alloc.site, message, notes=notes))


def _report_spill(spiller: Spiller, liveness: Liveness, core: nki.CoreOp, device: Device) -> None:
    tiles = liveness.in_memory("sbuf")
    needed, position = peak(tiles)
    fit = "has" if needed > device.sbuf_usable_bytes else "has no gap for one of them in its"
    message = (
        f"spilling {list_names(spiller.spilled)} to HBM: live tiles need {needed} bytes of each SBUF partition, "
        f"and {device.name} {fit} {device.sbuf_usable_bytes}"
    )
    site = (spiller.first_eviction or core).site
    notes = describe_tiles(live_at(tiles, position))
    if any(life.pinned for life in tiles):
        notes.append("the vendor's compiler does not spill in a kernel that uses `address=`: it fails with NCC_EGCA111")
    report(diagnose("sbuf-spill", site, message, notes=notes))
