"""Places PSUM tiles that do not fit in whole banks: it splits their live ranges, shares banks and spills to SBUF."""

from __future__ import annotations

from itertools import product

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.passes.analysis.liveness import (
    Lifetime,
    Liveness,
    TileUse,
    describe_tiles,
    list_names,
    live_at,
    name_and_location,
    peak,
)
from nki_compiler.passes.lower.packing import pack, set_addresses
from nki_compiler.passes.lower.psum.live_ranges import split_live_ranges
from nki_compiler.passes.lower.psum.planning import Plan, Slot, plan_psum
from nki_compiler.passes.lower.psum.tiles import PsumTile, psum_tiles
from nki_compiler.target.devices import PARTITIONS, PSUM_BANK_BYTES, PSUM_BANKS, PSUM_BYTES, Device
from nki_compiler.target.dtypes import UINT8
from nki_compiler.target.forms import Access, Memory

_BUDGETS = (8, 7, 6, 4, 0)
"""The banks to plan for. A plan can fail to pack because of pinned tiles or fragmentation; then the next is tried."""


def allocate_crowded_psum(core: nki.CoreOp, device: Device, rotate: bool) -> None:
    """Give each PSUM tile of a core an address, or report `psum-overflow`. This adds tiles and instructions."""
    split_live_ranges(Liveness(core.block))
    liveness = Liveness(core.block)
    tiles, pinned = psum_tiles(liveness, device), [life for life in liveness.in_memory("psum") if life.pinned]
    lifetimes = [tile.life for tile in tiles]
    if (addresses := pack(lifetimes, pinned, PSUM_BYTES, rotate)) is not None:
        set_addresses(lifetimes, addresses, pinned)
        return
    for may_interleave, banks in product((False, True), _BUDGETS):
        plan = plan_psum(tiles, banks * PSUM_BANK_BYTES, may_interleave)
        if plan and (addresses := pack([group.life for group in plan.groups], pinned, PSUM_BYTES, rotate)):
            _warn(plan, liveness)
            placed = [(slot, base + slot.offset) for group, base in zip(plan.groups, addresses) for slot in group.slots]
            set_addresses([slot.tile.life for slot, _ in placed], [address for _, address in placed], pinned)
            for slot, _ in placed:
                _relocate(slot, _spill(slot.tile) if slot.tile in plan.spilled else slot.tile.uses)
            return
    _report_overflow([tile.unfinished_life for tile in tiles] + pinned)


def _spill(tile: PsumTile) -> list[TileUse]:
    """Copy a tile to SBUF once it is finished, and redirect its later uses there. Returns the uses left in PSUM."""
    alloc, buffer = tile.life.alloc, tile.life.buffer
    kept = [use for use in tile.uses if use.position <= tile.finished]
    in_sbuf = nki.AllocOp(
        nki.buffer_type("sbuf", buffer.dtype, buffer.shape), name=alloc.get("name"), site=alloc.site_attr
    )
    dtype = buffer.dtype if buffer.dtype.size in (2, 4) and buffer.dtype.kind != "packed" else UINT8

    def whole(value: SSAValue, memory: Memory) -> nki.TensorOperand:
        access = Access.of(memory, dtype, ((1, buffer.partitions), (1, buffer.bytes // dtype.size)))
        return nki.TensorOperand.whole(value).replace(access=access)

    dst, src, last = whole(in_sbuf.result, "sbuf"), whole(alloc.result, "psum"), kept[-1].op
    copy = nki.TensorCopyOp(dst=dst, src=src, engine="vector", site=last.site_attr)
    Rewriter.insert_op([in_sbuf, copy], InsertPoint.after(last))
    for use in tile.uses[len(kept) :]:
        for operand in use.operands:
            use.op.operands[operand] = in_sbuf.result
            _change_access(use.op, operand, memory="sbuf")
    return [*kept, TileUse(tile.finished, copy, [copy.form.roles.index("src")])]


def _relocate(slot: Slot, uses: list[TileUse]) -> None:
    """Move a tile to the partitions of its slot. A matmul reaches them through a column tile of the array."""
    if not slot.partition:
        return
    slot.tile.life.alloc.properties["partition"] = NumberAttr.of(slot.partition)
    for _, op, operands in uses:
        for operand in operands:
            _change_access(op, operand, partition=op.form.accesses[operand].partition + slot.partition)
        if isinstance(op, nki.NcMatmulOp):
            op.form = op.form.with_options(tile_position=(0, slot.partition), tile_size=(PARTITIONS, slot.tile.height))


def _change_access(op: nki.Instruction, operand: int, **changes: object) -> None:
    accesses = list(op.form.accesses)
    accesses[operand] = accesses[operand].replace(**changes)
    op.form = op.form.with_accesses(accesses)


def _name(life: Lifetime) -> str:
    return f"`{name_and_location(life.alloc)[0]}`"


def _warn(plan: Plan, liveness: Liveness) -> None:
    if plan.spilled:
        tiles = liveness.in_memory("psum")
        needed, position = peak(tiles)
        message = (
            f"spilling {list_names(tile.life.alloc for tile in plan.spilled)} to SBUF: "
            f"live PSUM tiles take {needed // PSUM_BANK_BYTES} banks, and there are {PSUM_BANKS}"
        )
        site = liveness.ops[min(plan.spilled.values())].site
        report(diagnose("psum-spill", site, message, notes=describe_tiles(live_at(tiles, position))))
    for tile, other in plan.interleaved[:1]:
        message = (
            f"more accumulations are open at once than PSUM has banks, so {_name(tile.life)} shares a bank with "
            f"another tile, {_name(other.life)}"
        )
        help = f"keep at most {PSUM_BANKS} accumulations open at once"
        report(diagnose("accumulate-interleaved", tile.life.alloc.site, message, help=help))


def _report_overflow(tiles: list[Lifetime]) -> None:
    needed, position = peak(tiles)
    live = live_at(tiles, position)
    culprit = max(live, key=lambda life: (not life.pinned, life.start))
    message = (
        f"the unfinished products leave no room for {_name(culprit)}: they take {needed // PSUM_BANK_BYTES} banks "
        f"({needed} bytes a partition), and PSUM has {PSUM_BANKS} ({PSUM_BYTES} bytes)"
    )
    notes = describe_tiles(live)
    if any(life.pinned for life in tiles):
        notes.append("tiles with an `address=` cannot move, and may leave gaps that are too small")
    report(diagnose("psum-overflow", culprit.alloc.site, message, notes=notes))
