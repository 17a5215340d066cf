"""Follows one stream through its control-flow graph, one barrier-to-barrier segment at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.faults import check_labels
from nki_compiler.backends.runtime.registers import Reader, evaluator_of, positions_of, register_reader
from nki_compiler.backends.timing.register_slice import RegisterSlice, Update
from nki_compiler.dialects.trn import CompareBranchOp, Instruction, Register
from nki_compiler.dialects.trn.cfg import BasicBlock, ControlFlowGraph
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Access, Form

Step: TypeAlias = tuple[Instruction, Form]
"""An instruction, and its form with the run-time counts and steps filled in."""


class NeedsData(Exception):
    """A branch or a shape depends on the contents of a tensor."""

    def __init__(self, op: Instruction) -> None:
        self.op, self.what = op, "loop" if type(op) is CompareBranchOp else "shape"


@dataclass(eq=False)
class TimedBlock:
    """A basic block, or the part of one that ends with an instruction whose shape comes from registers."""

    steps: list[Step] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)
    positions: set[int] = field(default_factory=set)
    """The positions in the register file that it reads or writes."""
    linear: bool = True
    """Whether its register updates are linear, and its branch is an ordered compare, which flips at most once."""
    condition: Reader | None = None
    """Evaluates the branch that ends the block, if there is one."""
    target: int = 0
    """The index of the block that the branch jumps to."""
    shape: Callable[[], Form] | None = None
    """Evaluates the form of the last instruction, if that has a run-time shape."""
    barrier: Instruction | None = None


class StreamSegment(NamedTuple):
    """What a stream executes from one barrier to the next, or to its end."""

    path: tuple[TimedBlock | Form, ...]
    """The blocks in order. One whose last instruction has a run-time shape is followed by that instruction's form."""
    length: int
    barrier: Instruction | None

    def steps(self) -> list[Step]:
        steps: list[Step] = []
        for part in self.path:
            if isinstance(part, TimedBlock):
                steps += part.steps
            else:
                steps[-1] = (steps[-1][0], part)
        return steps


class StreamInterpreter:
    """Interprets the control flow of one stream.

    If one segment runs more than `max_steps` instructions, it raises the error that `too_long` makes of the branch.
    """

    def __init__(
        self,
        graph: ControlFlowGraph,
        device: Device,
        loaded: Sequence[int] | None,
        max_steps: int,
        too_long: Callable[[Instruction], Exception],
    ) -> None:
        check_labels(graph)
        self._max_length, self._too_long = max_steps + len(graph.ops), too_long
        steps = [(op, op.properties["form"].data) for op in graph.ops]  # type: ignore[attr-defined]
        shaped = {form for form in {form for _, form in steps} if any(access.slots for access in form.accesses)}
        needed = list(_needed_positions(graph, steps, shaped))
        self._registers = RegisterSlice(graph.ops if needed else (), needed, device, loaded)
        self.values = self._registers.values
        """The known registers. With the index of the next block, they are the whole state of the stream."""
        self._blocks: list[TimedBlock] = []
        first_parts: dict[BasicBlock, int] = {}
        jumps: list[tuple[TimedBlock, BasicBlock]] = []
        for block in graph.blocks:
            first_parts[block], body = len(self._blocks), steps[block.start : block.end]
            self._blocks += self._split(body, shaped) if needed else [TimedBlock(body)]
            last = self._blocks[-1]
            last.barrier = block.barrier
            if block.branch and block.target:
                last.condition = evaluator_of(block.branch)
                last.positions.update(_positions(block.branch))
                last.linear &= block.branch.form.options["condition"] not in ("eq", "ne")
                jumps.append((last, block.target))
        for last, target in jumps:
            last.target = first_parts[target]

    def _split(self, steps: Sequence[Step], shaped: Collection[Form]) -> list[TimedBlock]:
        """Split a basic block after each instruction with a run-time shape."""
        parts = [TimedBlock()]
        for op, form in steps:
            if parts[-1].shape:
                parts.append(TimedBlock())
            part = parts[-1]
            part.steps.append((op, form))
            if update := self._registers.update_of(op):
                part.updates.append(update)
                part.positions.update(self._registers.positions_used(op))
                part.linear &= self._registers.is_linear(op)
            if form in shaped:
                part.shape, part.linear = self._shape(op), False
                part.positions.update(_positions(op))
        return parts

    def _read(self, reader: Reader, op: Instruction) -> int:
        try:
            return reader(self.values)
        except KeyError:
            raise NeedsData(op) from None

    def _shape(self, op: Instruction) -> Callable[[], Form]:
        form = op.form
        readers = [[register_reader(op, register) for register in slots] for slots in _slot_registers(op)]

        def filled(access: Access, slots: list[Reader]) -> Access:
            """A negative count is timed as zero. The machine reports it."""
            values = ((self._read(read, op), is_count) for read, (_, is_count) in zip(slots, access.slots))
            return access.with_slots([max(value, 0) if is_count else value for value, is_count in values])

        return lambda: form.with_accesses(list(map(filled, form.accesses, readers)))

    def branches_at(self, position: int) -> bool:
        """Whether the block at `position` ends with a branch that the registers as they are now would take."""
        block = self._blocks[position] if position < len(self._blocks) else TimedBlock()
        with suppress(KeyError):
            return bool(block.condition and block.condition(self.values))
        return False

    def run_segment(self, position: int) -> tuple[StreamSegment, int]:
        """Run from the block at `position` to the next barrier. Returns the segment and the next block's index."""
        blocks, length = self._blocks, 0
        path: list[TimedBlock | Form] = []
        while position < len(blocks):
            block = blocks[position]
            position += 1
            path.append(block)
            length += len(block.steps)
            for update in block.updates:
                update()
            if block.barrier:
                return StreamSegment(tuple(path), length, block.barrier), position
            if block.shape:
                path.append(block.shape())
            elif block.condition and self._read(block.condition, block.steps[-1][0]):
                position = block.target
                if length > self._max_length:
                    raise self._too_long(block.steps[-1][0])
        return StreamSegment(tuple(path), length, None), position


def _positions(op: Instruction) -> Iterator[int]:
    return (position for register in op.placement.registers for position in positions_of(op, register))


def _needed_positions(graph: ControlFlowGraph, steps: Sequence[Step], shaped: Collection[Form]) -> Iterator[int]:
    """The positions of the registers that branches and run-time shapes read."""
    reads = [(block.branch, block.branch.placement.registers) for block in graph.blocks if block.branch]
    slots = [(op, each) for op, form in steps if form in shaped for each in _slot_registers(op)] if shaped else []
    for op, registers in (*reads, *slots):
        for register in registers:
            yield from positions_of(op, register)


def _slot_registers(op: Instruction) -> list[Sequence[Register]]:
    """For each access, the registers that give its counts and steps."""
    found: list[Sequence[Register]] = []
    end = int(op.DEFINES)
    for access in op.form.accesses:
        end += access.scalar_count
        found.append(op.placement.registers[end - len(access.slots) : end])
    return found
