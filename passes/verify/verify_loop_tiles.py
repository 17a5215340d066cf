"""What a device loop asks of the tiles around it and inside it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of
from nki_compiler.passes.analysis.footprints import Coverage
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import is_inside
from nki_compiler.passes.verify.messages import described, name_of
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS, Device
from nki_compiler.target.forms import Access, Form


@dataclass(frozen=True)
class VerifyLoopTilesPass(NkiPass):
    """Check that no PSUM contents cross the edge of a loop, and that a tile of the body is filled before it is read.

    %0 = nki.alloc psum f32[64, 64]
    nki.for %i = %1 to %2 step 1 {
      nki.nc_matmul(dst = %0 ...)        error: it adds to what the trip before left
    }
    """

    name = "verify-loop-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        loops = [op for op in ops_of(core.block) if type(op) in nki.LOOP_OPS]
        if loops:
            _PsumCrossings().check(list(_runs_between_edges(core.block, "")))
        for loop in loops:
            _check_filled(loop, device)


def _add_write(coverage: Coverage, buffer: SSAValue, access: Access, offset: int) -> None:
    """Add a write. One whose place is not known may be anywhere, and so counts as filling the tile."""
    if is_inside(access, buffer, offset):
        coverage.add(access, offset)
    else:
        coverage.add(Access.of(access.memory, nki.buffer_of(buffer).dtype, _everything(buffer)), 0)


def _everything(buffer: SSAValue) -> tuple[tuple[int, int], ...]:
    held = nki.buffer_of(buffer)
    return (1, PARTITIONS), (1, min(held.bytes, PARTITION_PITCH) // held.dtype.size)


def _runs_between_edges(block: Block, edge: str) -> Iterator[tuple[str, list[Any]]]:
    """The ops between one edge of a loop and the next, each run with the edge before it."""
    run: list[Any] = []
    for op in ops_of(block):
        if type(op) in nki.LOOP_OPS:
            yield edge, run
            yield from _runs_between_edges(op.block, f"the start of the device loop at {op.site}")
            edge, run = f"the end of the device loop at {op.site}", []
        else:
            run.append(op)
    yield edge, run


def _psum_tiles_used(ops: list[Any]) -> Iterator[tuple[Any, set[int]]]:
    for op in ops:
        if type(op) in nki.INSTRUCTION_OPS:
            accesses = op.properties["form"].data.accesses
            if tiles := {id(buffer) for buffer, access in zip(operands_of(op), accesses) if access.memory == "psum"}:
                yield op, tiles


class _PsumCrossings:
    """Follows what each PSUM tile holds from before the last edge of a loop, and what from after it."""

    def __init__(self) -> None:
        self.suspects: set[int] = set()
        """The tiles that are used beyond the run that allocates them, until one is refused."""
        self.fresh: dict[int, Coverage] = {}
        self.ever: dict[int, Coverage] = {}
        self.multiplied: dict[int, Coverage] = {}

    def check(self, runs: list[tuple[str, list[Any]]]) -> None:
        uses = [list(_psum_tiles_used(ops)) for _, ops in runs]
        for (_, ops), used in zip(runs, uses):
            allocated = {id(op.results[0]) for op in ops if type(op) is nki.AllocOp}
            self.suspects |= {tile for _, tiles in used for tile in tiles} - allocated
        for (edge, _), used in zip(runs, uses):
            self.fresh = {}
            for op, tiles in used:
                if not self.suspects.isdisjoint(tiles):
                    self._instruction(op, op.form, edge)

    def _instruction(self, op: Any, form: Form, edge: str) -> None:
        operands = zip(form.written, operands_of(op), form.accesses, op.offsets)
        touched = [operand for operand in operands if id(operand[1]) in self.suspects]
        for is_written, buffer, access, offset in touched:
            if id(buffer) in self.suspects and self._crosses(op, is_written, buffer, access, offset):
                self.suspects.remove(id(buffer))
                message = f"the PSUM tile {name_of(buffer, op.site)} is live across {edge}"
                report(diagnose("psum-across-loop", op.site, message, notes=[described(buffer, op.site)]))
        for is_written, buffer, access, offset in touched:
            if is_written:
                for sets in (self.fresh, self.ever, *([self.multiplied] if "accumulate" in form.options else [])):
                    _add_write(sets.setdefault(id(buffer), Coverage()), buffer, access, offset)

    def _crosses(self, op: Any, is_written: bool, buffer: SSAValue, access: Access, offset: int) -> bool:
        options = op.form.options
        if is_written and (options.get("accumulate", False) is False or options.get("is_transpose")):
            return False
        fresh, is_known = self.fresh.get(id(buffer)), is_inside(access, buffer, offset)
        if fresh is not None and (not is_known or fresh.covers(access, offset)):
            return False
        if fresh is None and _repeats_since_allocation(op, buffer):
            return True
        earlier = (self.multiplied if is_written and options["accumulate"] is None else self.ever).get(id(buffer))
        if earlier is None or not is_known:
            return earlier is not None
        return _bits(earlier.missing(access, offset)) < _bits((fresh or Coverage()).missing(access, offset))


def _bits(parts: Iterable[tuple[int, int]]) -> int:
    return sum(partitions.bit_count() * columns.bit_count() for partitions, columns in parts)


def _repeats_since_allocation(op: Any, buffer: SSAValue) -> bool:
    """Whether a loop that does not hold the allocation holds the op."""
    home = buffer.owner.parent
    return isinstance(home, Block) and op.parent is not home and home.is_ancestor(op)


def _check_filled(loop: Any, device: Device) -> None:
    """A pinned tile is left out: it shares its storage, and so may be written under another name."""
    unfilled: dict[int, Coverage | None] = {}  # None until its first write
    for op in all_ops_of(loop.block):
        if type(op) is nki.AllocOp and nki.buffer_of(op.results[0]).on_chip and "pinned" not in op.properties:
            unfilled[id(op.results[0])] = None
        elif type(op) in nki.INSTRUCTION_OPS and not unfilled.keys().isdisjoint(map(id, operands_of(op))):
            form = op.form
            operands = zip(form.written, operands_of(op), form.accesses, op.offsets)
            for is_written, buffer, access, offset in sorted(operands, key=itemgetter(0)):  # reads come first
                if id(buffer) not in unfilled:
                    continue
                coverage = unfilled[id(buffer)]
                if is_written and access is nki.buffer_of(buffer).whole:
                    del unfilled[id(buffer)]
                elif is_written:
                    coverage = unfilled[id(buffer)] = coverage or Coverage()
                    _add_write(coverage, buffer, access, offset)
                elif coverage is not None and _reads_whole(access, buffer, offset):
                    del unfilled[id(buffer)]
                    if not coverage.covers(access, offset):
                        _report_unfilled(op, buffer, device)


def _reads_whole(access: Access, buffer: SSAValue, offset: int) -> bool:
    held = nki.buffer_of(buffer)
    is_all = access.partitions == held.partitions and access.span[1] - access.span[0] == held.bytes
    return is_all and is_inside(access, buffer, offset)


def _report_unfilled(op: Any, buffer: SSAValue, device: Device) -> None:
    message = (
        f"{name_of(buffer, op.site)} is allocated in a device loop and partly written, but {op.kind()} reads all of it"
    )
    code = "loop-tile-unfilled" if device.loop_tiles_must_be_filled else "loop-tile-partly-written"
    report(diagnose(code, op.site, message, notes=[described(buffer, op.site), f"the target checked is {device}"]))
