"""The `verify-capacity` pass, which rejects a kernel whose tensors cannot fit in memory under any allocation."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.liveness import (
    Lifetime,
    Liveness,
    TileUse,
    aligned_partitions,
    describe_tiles,
    live_at,
    name_and_location,
    peak,
)
from nki_compiler.passes.analysis.operand_pressure import may_overflow_sbuf, operand_pressure_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.verify_accumulation import accumulate_mode, is_matmul
from nki_compiler.target.devices import (
    DEVICES,
    PARTITION_PITCH,
    PARTITIONS,
    PSUM_BANK_BYTES,
    PSUM_BANKS,
    PSUM_BYTES,
    Device,
)
from nki_compiler.target.forms import ON_CHIP, Access


@dataclass(frozen=True)
class VerifyCapacityPass(NkiPass):
    """Check that each tile and each instruction's operands fit on chip, open accumulations PSUM, and tensors HBM.

    Liveness is computed in program order. The live tiles may exceed SBUF or PSUM, because they can be spilled.
    Pinned tiles may share bytes, so they are not counted, and `verify-buffers` checks their addresses.
    """

    name = "verify-capacity"

    max_hbm_bytes: int | None = None

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        self._check_hbm(core, device)
        liveness = Liveness(core.block, ON_CHIP if may_overflow_sbuf(core, device.sbuf_usable_bytes) else ("psum",))
        _check_tile_sizes(liveness.in_memory("sbuf"), device.sbuf_usable_bytes, device)
        _check_operand_sizes(liveness, device)
        _check_live_psum(liveness, _check_tile_sizes(liveness.in_memory("psum"), PSUM_BYTES, device))

    def _check_hbm(self, core: nki.CoreOp, device: Device) -> None:
        limit, total = device.hbm_bytes if self.max_hbm_bytes is None else self.max_hbm_bytes, 0
        for op, buffer in nki.buffers_of(core.block):
            if not buffer.on_chip:
                total += buffer.bytes
                if total > limit:
                    available = f"{device.name} has {limit}" if self.max_hbm_bytes is None else f"the limit is {limit}"
                    message = f"with `{op.display_name}` the tensors need {total} bytes of HBM, and {available}"
                    report(diagnose("hbm-overflow", op.site, message, notes=[f"it is {buffer}: {buffer.bytes} bytes"]))
                    return


def _check_tile_sizes(tiles: list[Lifetime], capacity: int, device: Device) -> list[Lifetime]:
    """Report each tile that exceeds the capacity by itself, and return the other unpinned tiles."""
    for life in tiles:
        if life.size > capacity and not life.pinned:
            memory = life.buffer.memory.upper()
            larger = [other.name for other in DEVICES if memory == "SBUF" and other.sbuf_usable_bytes >= life.size]
            message = (
                f"`{name_and_location(life.alloc)[0]}` needs {life.size} bytes of each {memory} partition, "
                f"and {device.name} has {capacity}"
            )
            notes = [f"it is {life.buffer}", *(f"it fits on {name}" for name in larger[:1])]
            report(diagnose("tile-too-large", life.alloc.site, message, notes=notes), is_defined=_is_addressable(life))
    return [life for life in tiles if life.size <= capacity and "pinned" not in life.alloc.properties]


def _is_addressable(life: Lifetime) -> bool:
    """Whether the reference interpreter can address a tile. A run-time address cannot exceed the partition pitch."""
    users = ((use.operation, use.index) for use in life.alloc.result.uses)
    accesses = (op.form.accesses[position] for op, position in users if nki.is_instruction(op))
    return life.size <= PARTITION_PITCH or all(access.is_static for access in accesses)


def _check_operand_sizes(liveness: Liveness, device: Device) -> None:
    capacity = device.sbuf_usable_bytes
    for op, used, needed in operand_pressure_of(liveness, capacity).overflows:
        message = (
            f"the operands of this instruction need {needed} bytes of each SBUF partition, "
            f"and {device.name} has {capacity}"
        )
        report(diagnose("sbuf-overflow", op.site, message, notes=describe_tiles(used)))


def _check_live_psum(liveness: Liveness, tiles: list[Lifetime]) -> None:
    """Check what must be in PSUM at once: the operands of one instruction, and the open accumulations."""
    if peak(tiles)[0] <= PSUM_BYTES:
        return
    uses, accumulations = liveness.uses_in("psum"), []
    by_instruction: dict[int, list[Lifetime]] = {}
    for life in tiles:
        # The least that a tile can take, if it shares its banks with others by bytes and by partitions.
        least = replace(life, size=life.buffer.bytes * aligned_partitions(life.buffer.partitions) // PARTITIONS)
        accumulations += [replace(least, start=start, end=end) for start, end in _open_ranges(uses[life])]
        for use in uses[life]:
            by_instruction.setdefault(use.position, []).append(least)
    operands = [replace(life, start=at, end=at) for at, used in by_instruction.items() if used[1:] for life in used]
    for what, needs in (("the open accumulations", accumulations), ("the PSUM operands of one instruction", operands)):
        needed, position = peak(needs)
        if needed > PSUM_BYTES:
            live, total = sorted(live_at(needs, position), key=lambda life: life.start), 0
            first_over = next(life for life in live if (total := total + life.size) > PSUM_BYTES)
            message = (
                f"{what} need {-(-needed // PSUM_BANK_BYTES)} banks ({needed} bytes a partition), "
                f"and PSUM has {PSUM_BANKS} ({PSUM_BYTES} bytes)"
            )
            notes = [f"the first that does not fit is used at {liveness.ops[first_over.start].site}"]
            report(diagnose("psum-overflow", first_over.alloc.site, message, notes=notes + describe_tiles(live)))
            return


def _open_ranges(uses: list[TileUse]) -> list[tuple[int, int]]:
    """The disjoint ranges of positions from a matmul into a tile to a later one that adds to the same elements."""
    ranges: list[tuple[int, int]] = []
    last_write: dict[tuple[Access, int], int] = {}
    for position, op, operands in uses:
        if is_matmul(op.form):
            key = op.form.accesses[operands[0]], op.offsets[operands[0]]
            if key in last_write and accumulate_mode(op.form) is not False:
                start = last_write[key]
                while ranges and ranges[-1][1] >= start:
                    start = min(start, ranges.pop()[0])
                ranges.append((start, position))
            last_write[key] = position
    return ranges
