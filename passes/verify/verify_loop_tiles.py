"""The `verify-loop-tiles` pass, which checks the restrictions that a device loop puts on tiles and DMAs."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import BodyOp
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of, ops_of_type
from nki_compiler.passes.analysis.footprints import Coverage
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import is_in_bounds
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.passes.verify.rules.transfers import TRANSPOSE_GROUP
from nki_compiler.passes.verify.verify_accumulation import accumulate_mode, is_matmul
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS, Device
from nki_compiler.target.forms import Access, Form

_TRANSPOSE_HELP = "load the tile with `nisa.dma_copy`, and transpose it with `nisa.nc_transpose`"


class VerifyLoopTilesPass(NkiPass):
    """Check that no PSUM tile crosses a loop boundary, that a loop's tiles are fully written, and the DMAs in loops.

    %0 = nki.alloc psum f32[64, 64]
    nki.for %i = %1 to %2 step 1 {
      nki.nc_matmul(dst = %0 ...)        error: it adds to the result of the previous trip
    }
    """

    name = "verify-loop-tiles"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        loops = ops_of_type(ops_of(core.block), nki.LOOP_OPS)
        if loops:
            _PsumLiveness().check(list(_basic_blocks(core.block, "")))
        for loop in loops:
            _check_fully_written(loop, device)
            _check_static_dmas(loop, core)
            if device.has_dynamic_dma_faults:
                _check_skipping_loads(loop)


def _check_skipping_loads(loop: BodyOp) -> None:
    for op in nki.instructions_of(loop.block):
        form = op.form
        may_skip = form.options.get("oob_mode") == "skip" and any(access.dynamic for access in form.accesses)
        if may_skip and form.accesses[0].on_chip:
            report(diagnose("skipping-load-in-loop", op.site, f"{op.kind()} with `oob_mode.skip` is in a device loop"))


def _is_static_dma(form: Form) -> bool:
    """Whether a DMA's descriptors are made before the launch: on request, or for a transpose that no DGE can do."""
    mode = form.options.get("dge_mode")
    if mode == "unknown" and nki.DmaTransposeOp.matches(form) and not form.has_index_tile:
        return form["src"].dtype.size != 2 or form["src"].partitions > TRANSPOSE_GROUP
    return mode == "none" and not form.has_index_tile


def _check_static_dmas(loop: BodyOp, core: nki.CoreOp) -> None:
    results = end.buffers if type(end := core.block.last_op) is nki.ReturnOp else ()
    for op in nki.instructions_where(loop.block, _is_static_dma):
        external = [each for each in op.buffers if type(each.owner) is nki.ArgumentOp or each in results]
        if not external:
            continue
        tensor = f"the {'result' if external[0] in results else 'argument'} {name_of(external[0], op.site)}"
        if op.form.options["dge_mode"] == "none":
            message, help = f"{op.kind()} with `dge_mode.none` uses {tensor} in a device loop", None
        else:
            message, help = f"{op.kind()} reads {tensor} in a device loop, without hardware DGE", _TRANSPOSE_HELP
        report(diagnose("static-dma-in-loop", op.site, message, help=help))


def _add_write(coverage: Coverage, buffer: SSAValue, access: Access, offset: int) -> None:
    """Add a write to a set of bytes. A write whose position is unknown counts as writing the whole tile."""
    if is_in_bounds(access, buffer, offset):
        coverage.add(access, offset)
    else:
        tile = nki.buffer_of(buffer)
        dims = (1, PARTITIONS), (1, min(tile.bytes, PARTITION_PITCH) // tile.dtype.size)
        coverage.add(Access.of(access.memory, tile.dtype, dims), 0)


class _BasicBlock(NamedTuple):
    """The ops between two consecutive loop boundaries."""

    boundary: str
    """The description, for messages, of the boundary before the ops."""
    ops: list[Operation]


def _basic_blocks(block: Block, boundary: str) -> Iterator[_BasicBlock]:
    ops: list[Operation] = []
    for op in ops_of(block):
        if type(op) is nki.ForOp or type(op) is nki.WhileOp:
            yield _BasicBlock(boundary, ops)
            yield from _basic_blocks(op.block, f"the start of the device loop at {op.site}")
            boundary, ops = f"the end of the device loop at {op.site}", []
        else:
            ops.append(op)
    yield _BasicBlock(boundary, ops)


def _psum_uses(ops: list[Operation]) -> Iterator[tuple[nki.Instruction, set[int]]]:
    """Yield each instruction that uses PSUM, with the ids of its PSUM tiles."""
    for op in ops_of_type(ops, nki.INSTRUCTION_OPS):
        operands = zip(operands_of(op), op.form.accesses)
        if tiles := {id(buffer) for buffer, access in operands if access.memory == "psum"}:
            yield op, tiles


class _PsumLiveness:
    """Finds the PSUM tiles whose data is written before a loop boundary and used after it. Tiles are keyed by id."""

    def __init__(self) -> None:
        self.candidates: set[int] = set()
        """The tiles that are used outside the basic block that allocates them, and have not been reported."""
        self.written_in_block: dict[int, Coverage] = {}
        self.written: dict[int, Coverage] = {}
        self.written_by_matmul: dict[int, Coverage] = {}

    def check(self, blocks: list[_BasicBlock]) -> None:
        uses = [list(_psum_uses(block.ops)) for block in blocks]
        for block, block_uses in zip(blocks, uses):
            allocated = {id(op.results[0]) for op in block.ops if type(op) is nki.AllocOp}
            self.candidates |= {tile for _, tiles in block_uses for tile in tiles} - allocated
        for block, block_uses in zip(blocks, uses):
            self.written_in_block = {}
            for op, tiles in block_uses:
                if not self.candidates.isdisjoint(tiles):
                    self._visit(op, block.boundary)
        self._check_blocks_of_use(uses)

    def _check_blocks_of_use(self, uses: list[list[tuple[nki.Instruction, set[int]]]]) -> None:
        """Report the tiles that carry no data across a loop boundary, but are referred to on both sides of one."""
        first_uses: dict[int, list[nki.Instruction]] = {}
        for block_uses in uses:
            in_block = {tile: op for op, tiles in reversed(block_uses) for tile in tiles & self.candidates}
            for tile, op in in_block.items():
                first_uses.setdefault(tile, []).append(op)
        for tile, ops in first_uses.items():
            buffer = next(buffer for buffer in ops[0].buffers if id(buffer) == tile)
            inside = next((op for op in ops if _is_allocated_outside_loop(buffer, op)), None)
            if inside is None and len(ops) == 1:
                continue
            op = inside or ops[1]
            other = next((each for each in ops if each is not op), None)
            where = f"also used at {other.site}, across a loop's boundary" if other else "allocated outside this loop"
            code = "psum-shared-with-loop" if inside and other else "psum-outside-loop"
            message = f"the PSUM tile {name_of(buffer, op.site)} is {where}"
            report(diagnose(code, op.site, message, notes=[describe_buffer(buffer, op.site)]))

    def _visit(self, op: nki.Instruction, boundary: str) -> None:
        form, buffers, offsets = op.form, op.buffers, op.offsets
        positions = [position for position, buffer in enumerate(buffers) if id(buffer) in self.candidates]
        for position in positions:
            buffer = buffers[position]
            if id(buffer) in self.candidates and self._is_live_in(op, position):
                self.candidates.remove(id(buffer))
                message = f"the PSUM tile {name_of(buffer, op.site)} is live across {boundary}"
                report(diagnose("psum-across-loop", op.site, message, notes=[describe_buffer(buffer, op.site)]))
        for position in positions:
            if form.written[position]:
                buffer, access, offset = buffers[position], form.accesses[position], offsets[position]
                for written in (self.written_in_block, self.written, *[self.written_by_matmul] * is_matmul(form)):
                    _add_write(written.setdefault(id(buffer), Coverage()), buffer, access, offset)

    def _is_live_in(self, op: nki.Instruction, position: int) -> bool:
        """Whether an operand reads, or accumulates onto, data that was written before the current basic block."""
        form = op.form
        is_written, accumulate = form.written[position], accumulate_mode(form)
        if is_written and accumulate is False:
            return False
        buffer, access, offset = operands_of(op)[position], form.accesses[position], op.offsets[position]
        local, is_static = self.written_in_block.get(id(buffer)), is_in_bounds(access, buffer, offset)
        if local is not None and (not is_static or local.covers(access, offset)):
            return False
        if local is None and _is_allocated_outside_loop(buffer, op):
            return True
        earlier = (self.written_by_matmul if is_written and accumulate is None else self.written).get(id(buffer))
        if earlier is None or not is_static:
            return earlier is not None
        return _byte_count(earlier.missing(access, offset)) < _byte_count((local or Coverage()).missing(access, offset))


def _byte_count(masks: Iterable[tuple[int, int]]) -> int:
    return sum(partitions.bit_count() * columns.bit_count() for partitions, columns in masks)


def _is_allocated_outside_loop(buffer: SSAValue, user: Operation) -> bool:
    """Whether `user` is inside a loop that does not contain the buffer's allocation."""
    scope = buffer.owner.parent
    return isinstance(scope, Block) and user.parent is not scope and scope.is_ancestor(user)


def _check_fully_written(loop: BodyOp, device: Device) -> None:
    """Report each tile of a loop's body that is partly written and then read as a whole.

    Pinned tiles are skipped, because they share storage and so may be written through another tile.
    """
    pending: dict[int, Coverage | None] = {}  # A tile maps to None until its first write.
    for op in all_ops_of(loop.block):
        if type(op) is nki.AllocOp and op.buffer.on_chip and "pinned" not in op.properties:
            pending[id(op.results[0])] = None
        elif nki.is_instruction(op) and not pending.keys().isdisjoint(map(id, operands_of(op))):
            form = op.form
            operands = zip(form.written, operands_of(op), form.accesses, op.offsets)
            for is_written, buffer, access, offset in sorted(operands, key=itemgetter(0)):  # Reads come first.
                if id(buffer) not in pending:
                    continue
                coverage = pending[id(buffer)]
                if is_written and access is nki.buffer_of(buffer).whole:
                    del pending[id(buffer)]
                elif is_written:
                    coverage = pending[id(buffer)] = coverage or Coverage()
                    _add_write(coverage, buffer, access, offset)
                elif coverage is not None and _spans_whole_tile(access, buffer, offset):
                    del pending[id(buffer)]
                    if not coverage.covers(access, offset):
                        _report_partly_written(op, buffer, device)


def _spans_whole_tile(access: Access, buffer: SSAValue, offset: int) -> bool:
    tile = nki.buffer_of(buffer)
    is_as_large = access.partitions == tile.partitions and access.span[1] - access.span[0] == tile.bytes
    return is_as_large and is_in_bounds(access, buffer, offset)


def _report_partly_written(op: nki.Instruction, buffer: SSAValue, device: Device) -> None:
    message = (
        f"{name_of(buffer, op.site)} is allocated in a device loop and partly written, but {op.kind()} reads all of it"
    )
    is_known_to_fail = device.loop_tiles_must_be_filled and type(op.parent_op()) is nki.ForOp
    code = "loop-tile-unfilled" if is_known_to_fail else "loop-tile-partly-written"
    notes = [describe_buffer(buffer, op.site), f"the target checked is {device}"]
    report(diagnose(code, op.site, message, notes=notes))
