"""Def-use chains through memory: which instructions read the data that a write leaves in a tile or a tensor.

Every query is conservative. It gives up on pinned buffers, which may alias each other, and after a bounded search.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from operator import attrgetter
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.dialects.traits import OverwritesDestination, Rendezvous
from nki_compiler.passes.analysis.affine import Footprint
from nki_compiler.passes.analysis.footprints import Coverage
from nki_compiler.passes.analysis.sharing import is_written_by_any_core
from nki_compiler.target.forms import INDEX_SUFFIX, Form

Position: TypeAlias = int | Fraction
"""An op's place in program order. Positions are spaced, so that new ops fit between them."""

_SPACING, _INSERTION_STEP = 1 << 48, 1 << 24
_MAX_SEARCH_ON_CHIP, _MAX_SEARCH_IN_HBM = 96, 24
"""How many other accesses to a buffer a query looks past."""
_POSITION, _WRITES = attrgetter("position"), attrgetter("writes")


@dataclass(slots=True, eq=False)
class Use:
    """One access of an instruction to a buffer."""

    op: nki.Instruction
    role: str
    index: int
    """The position of the access in the op's form."""
    buffer: SSAValue
    position: Position
    footprint: Footprint
    writes: bool
    reads: bool
    """Whether the old contents matter. They do for a write that is masked or that accumulates."""

    @property
    def operand(self) -> nki.TensorOperand:
        """The operand of a use that is static."""
        return nki.TensorOperand(self.buffer, self.op.form.accesses[self.index], self.op.offsets[self.index])

    @property
    def is_plain_read(self) -> bool:
        """Whether the use only reads data at a static address, so that it could read a copy of it."""
        return not self.writes and self.footprint.access.is_static and not self.role.endswith(INDEX_SUFFIX)


def is_pinned(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, Operation) and "pinned" in buffer.owner.properties


def is_fence(form: Form) -> bool:
    """Whether another core or rank may read or write shared tensors at this instruction."""
    if is_fence not in form.memo:
        has_state = bool(nki.INSTRUCTIONS[form.kind].signature().state(form))
        form.memo[is_fence] = bool(Rendezvous.of(form)) or (has_state and not nki.ComputeInstruction.matches(form))
    return bool(form.memo[is_fence])


class Dataflow:
    """The uses of each buffer of one legal core, in program order. Report changes to it with `add` and `remove`."""

    def __init__(self, core: nki.CoreOp) -> None:
        self.core = core
        self.positions: dict[Operation, Position] = {}
        self._ends: dict[Operation, Position] = {}
        """The position just after the body of the core and of each loop."""
        self._of_op: dict[Operation, list[Use]] = {}
        self._of_buffer: dict[SSAValue, tuple[list[Use], list[Use]] | None] = {}
        """All uses of a buffer, and those that write it. None for a buffer that cannot be analysed."""
        self._is_volatile: dict[SSAValue, bool] = {}
        self.positions[core] = 0
        self._ends[core] = self._number(core.block, _SPACING)

    def _number(self, block: Block, position: int) -> int:
        for op in ops_of(block):
            self.positions[op] = position
            position += _SPACING
            if op.regions:
                self._ends[op] = position = self._number(op.regions[0].block, position)
                position += _SPACING
        return position

    def add(self, op: Operation) -> None:
        """Take note of an op without regions that was inserted or moved."""
        before, after, parent = op.prev_op, op.next_op, op.parent_op()
        while after is not None and after not in self.positions:
            after = after.next_op
        assert parent is not None
        low = self.positions[parent] if before is None else self.end_of(before)
        high = self._ends[parent] if after is None else self.positions[after]
        self.positions[op] = low + (min(_INSERTION_STEP, (high - low) // 2) or Fraction(high - low, 2))
        for use in self.uses_of(op) if nki.is_instruction(op) else ():
            if lists := self._of_buffer.get(use.buffer):
                for uses in lists[: 1 + use.writes]:
                    insort(uses, use, key=_POSITION)

    def remove(self, op: Operation) -> None:
        """Take note of an op that is about to be erased or moved."""
        for use in self._of_op.pop(op, ()):
            if lists := self._of_buffer.get(use.buffer):
                for uses in lists[: 1 + use.writes]:
                    del uses[uses.index(use, bisect_left(uses, use.position, key=_POSITION))]
        del self.positions[op]

    def end_of(self, op: Operation) -> Position:
        """The last position that an op takes up, which for a loop is after its body."""
        return self._ends[op] if op.regions else self.positions[op]

    def uses_of(self, op: nki.Instruction) -> list[Use]:
        """The accesses of an instruction, the reads before the writes."""
        uses = self._of_op.get(op)
        if uses is None:
            form, position = op.form, self.positions[op]
            footprints = map(Footprint, form.accesses, op.offsets) if form.is_static else _footprints(op)
            operands = zip(form.roles, operands_of(op), footprints, form.written)
            merges = not OverwritesDestination.holds_for(form)
            uses = self._of_op[op] = [
                Use(op, role, index, buffer, position, footprint, writes, merges or not writes)
                for index, (role, buffer, footprint, writes) in enumerate(operands)
            ]
            uses.sort(key=_WRITES)
        return uses

    def use(self, op: nki.Instruction, role: str) -> Use:
        for use in self.uses_of(op):
            if use.role == role:
                return use
        raise KeyError(role)

    def uses_of_buffer(self, buffer: SSAValue, *, writes_only: bool = False) -> list[Use] | None:
        """The uses of a buffer in program order, or None if it is pinned, or an exchange or unknown op takes it."""
        if buffer not in self._of_buffer:
            self._of_buffer[buffer] = self._find_uses(buffer)
        lists = self._of_buffer[buffer]
        return None if lists is None else lists[writes_only]

    def _find_uses(self, buffer: SSAValue) -> tuple[list[Use], list[Use]] | None:
        if is_pinned(buffer):
            return None
        uses = []
        for op in {use.operation for use in buffer.uses}:
            if not nki.is_instruction(op) or _is_exchange(op.form):
                return None
            uses += [use for use in self.uses_of(op) if use.buffer is buffer]
        uses.sort(key=_POSITION)
        return uses, [use for use in uses if use.writes]

    def is_volatile(self, buffer: SSAValue) -> bool:
        """Whether a buffer is a shared tensor that some core writes, so that fences order the accesses to it."""
        if buffer not in self._is_volatile:
            is_shared = nki.buffer_of(buffer).memory == "shared_hbm"
            self._is_volatile[buffer] = is_pinned(buffer) or (is_shared and is_written_by_any_core(buffer))
        return self._is_volatile[buffer]

    @cached_property
    def _fences(self) -> list[Position]:
        """The positions of the fences. On two cores the edges of a loop are fences too."""
        fences = [at for op, at in self.positions.items() if nki.is_instruction(op) and is_fence(op.form)]
        if self.core.prev_op or self.core.next_op:
            fences += [at for op, end in self._ends.items() if op is not self.core for at in (self.positions[op], end)]
        return sorted(fences)

    def _is_fenced(self, buffer: SSAValue, start: Position, end: Position) -> bool:
        return self.is_volatile(buffer) and bisect_left(self._fences, start) < bisect_right(self._fences, end)

    def uses_between(self, buffer: SSAValue, start: Position, end: Position, writes_only: bool) -> list[Use] | None:
        """The uses of a buffer strictly between two positions, or None if they are unknown or too many."""
        uses = self.uses_of_buffer(buffer, writes_only=writes_only)
        if uses is None or self._is_fenced(buffer, start, end):
            return None
        first, last = bisect_right(uses, start, key=_POSITION), bisect_left(uses, end, key=_POSITION)
        return uses[first:last] if last - first <= _MAX_SEARCH_ON_CHIP else None

    def can_move(self, use: Use, position: Position) -> bool:
        """Whether no access that conflicts with this one lies between it and another position of its block."""
        start, end = sorted((use.position, position))
        others = self.uses_between(use.buffer, start, end, writes_only=not use.writes)
        return others is not None and not any(use.footprint.may_overlap(other.footprint) for other in others)

    def is_intact(self, write: Use, position: Position) -> bool:
        """Whether nothing overwrites any of the data of a write before a later position of its block."""
        others = self.uses_between(write.buffer, write.position, position, writes_only=True)
        return others is not None and not any(write.footprint.may_overlap(other.footprint) for other in others)

    def source(self, read: Use) -> Use | None:
        """The one write in the same block that gives all the data of a read, if there is one."""
        writes = self.uses_of_buffer(read.buffer, writes_only=True) or []
        end = bisect_left(writes, read.position, key=_POSITION)
        for write in reversed(writes[max(end - _search_limit(read), 0) : end]):
            if write.footprint.may_overlap(read.footprint):
                is_whole = not write.reads and write.op.parent is read.op.parent
                is_whole = is_whole and write.footprint.covers(read.footprint)
                return write if is_whole and not self._is_fenced(read.buffer, write.position, read.position) else None
        return None

    def readers(self, write: Use) -> list[Use] | None:
        """All reads of the data of a write, provided that each is a plain read in its block whose `source` it is."""
        found = []
        for reader in self._flow(write):
            if reader is None or write.reads or not reader.is_plain_read:
                return None
            found.append(reader)
        return found

    def is_dead(self, write: Use) -> bool:
        """Whether nothing can read the data of a write."""
        return not any(True for _ in self._flow(write))

    def _flow(self, write: Use) -> Iterator[Use | None]:
        """Yield each read that takes all its data from a write, and None if the data may reach anything else."""
        buffer, written, block = write.buffer, write.footprint, write.op.parent
        uses, owner = self.uses_of_buffer(buffer), write.op.parent_op()
        if uses is None:
            yield None
            return
        assert owner is not None
        overwrites: list[Use] = []
        coverage, search_left, end = Coverage(), _search_limit(write), self._ends[owner]
        is_volatile = self.is_volatile(buffer)
        for index in range(bisect_right(uses, write.position, key=_POSITION), len(uses)):
            use = uses[index]
            if use.position > end:
                break
            if not search_left or (is_volatile and self._is_fenced(buffer, write.position, use.position)):
                yield None
                return
            if not written.may_overlap(use.footprint):
                search_left -= 1
                continue
            is_in_block = use.op.parent is block
            if use.reads:
                partly = [other for other in overwrites if other.footprint.may_overlap(use.footprint)]
                if not any(_kills(other, block) and other.footprint.covers(use.footprint) for other in partly):
                    yield use if is_in_block and not partly and written.covers(use.footprint) else None
            if use.writes:
                if _kills(use, block) and _completes_cover(use.footprint, written, coverage):
                    return
                overwrites.append(use)
                search_left -= 1
        if self._outlives_block(write, uses):
            yield None

    def _outlives_block(self, write: Use, uses: list[Use]) -> bool:
        """Whether data that a write's block leaves behind may be read: on a later trip, after it, or by the caller."""
        buffer = write.buffer
        if nki.buffer_of(buffer).memory == "shared_hbm":
            return True
        if buffer.owner.parent is write.op.parent:
            return False
        if len(uses) > _MAX_SEARCH_ON_CHIP:
            return True
        # A read at a run-time offset may meet the write on another trip, whatever their offsets are on the same one.
        reads = (
            use for use in uses if use.reads and (use.footprint.terms or write.footprint.may_overlap(use.footprint))
        )
        return any(self.source(read) is None for read in reads)


def _is_exchange(form: Form) -> bool:
    """Whether other cores or ranks access an instruction's operands, which they may do after it has been issued."""
    return is_fence(form) and nki.DmaInstruction.matches(form)


def _footprints(op: nki.Instruction) -> Iterator[Footprint]:
    for _, operand in op.tensor_operands():
        yield Footprint.of(operand)
        if operand.index is not None:
            yield Footprint.of(operand.index)


def _search_limit(use: Use) -> int:
    return _MAX_SEARCH_ON_CHIP if use.footprint.access.on_chip else _MAX_SEARCH_IN_HBM


def _kills(write: Use, block: Block | None) -> bool:
    """Whether a write is certain to replace the data in its footprint before the end of a block."""
    return not write.reads and write.op.parent is block


def _completes_cover(piece: Footprint, whole: Footprint, coverage: Coverage) -> bool:
    """Add a piece to the bytes that have been overwritten. Returns whether they now hold all of `whole`."""
    if piece.covers(whole):
        return True
    if not (whole.access.on_chip and piece.access.is_static and whole.access.is_static):
        return False
    coverage.add(piece.access, piece.offset)
    return coverage.covers(whole.access, whole.offset)
