"""What the PSUM allocator knows about a tile: when the Tensor engine writes it, and where it may lie."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nki_compiler.dialects import nki
from nki_compiler.passes.analysis.liveness import SBUF_ALIGNMENT, Lifetime, Liveness, TileUse, aligned_partitions
from nki_compiler.passes.analysis.operand_pressure import is_relocatable
from nki_compiler.target.devices import PARTITIONS, QUADRANT, Ability, Device


@dataclass(frozen=True, eq=False)
class PsumTile:
    """An unpinned PSUM tile. Positions are those of `Liveness.ops`."""

    life: Lifetime
    uses: list[TileUse]
    width: int
    """The bytes that it needs in each partition."""
    height: int
    """The partitions that it needs, which is a whole number of the Tensor engine's column tiles."""
    can_relocate: bool
    """Whether it may start at another partition than 0."""
    finished: int
    """The position after which it could move to SBUF: that of its last matmul, or else of its first use."""
    multiplied: tuple[int, int] | None
    """The positions of its first and its last matmul."""
    accumulates: bool

    @property
    def unfinished_life(self) -> Lifetime:
        return replace(self.life, end=self.finished)

    def interleaves_with(self, other: PsumTile) -> bool:
        """Whether the Tensor engine writes one of the tiles while an accumulation group is open in the other."""
        if self.multiplied is None or other.multiplied is None:
            return False
        return any(
            outer.accumulates and start < last and first < end
            for outer, (start, end), (first, last) in (
                (self, self.multiplied, other.multiplied),
                (other, other.multiplied, self.multiplied),
            )
        )


def psum_tiles(liveness: Liveness, device: Device) -> list[PsumTile]:
    """The unpinned PSUM tiles of a core, sorted by start."""
    uses = liveness.uses_in("psum")
    return [_tile(life, uses[life], liveness, device) for life in liveness.in_memory("psum") if not life.pinned]


def _tile(life: Lifetime, uses: list[TileUse], liveness: Liveness, device: Device) -> PsumTile:
    matmuls = [use for use in uses if use.op.form.engine == "tensor" or "accumulate" in use.op.form.options]
    narrowest = QUADRANT if Ability.NARROW_TILING in device.abilities else 2 * QUADRANT
    height = max(aligned_partitions(life.buffer.partitions), narrowest)
    spans_loop = not liveness.is_straight(life.start, life.end)
    return PsumTile(
        life,
        uses,
        width=-(-life.buffer.bytes // SBUF_ALIGNMENT) * SBUF_ALIGNMENT,
        height=height,
        can_relocate=height < PARTITIONS and all(_can_relocate(use.op) for use in uses),
        finished=life.end if spans_loop else (matmuls or uses[:1])[-1].position,
        multiplied=(matmuls[0].position, matmuls[-1].position) if matmuls else None,
        accumulates=any(use.op.form.options.get("accumulate") for use in matmuls),
    )


def _can_relocate(op: nki.Instruction) -> bool:
    """A matmul reaches other partitions by column tiling, which transposes, `double_row` and MX do not have."""
    if not isinstance(op, nki.NcMatmulOp):
        return is_relocatable(op)
    options = op.form.options
    is_plain = not (options["is_transpose"] or options["tile_size"]) and options["perf_mode"] == "none"
    return is_plain and op.form.is_static and not any(access.partition for access in op.form.accesses)
