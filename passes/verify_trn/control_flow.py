"""The control-flow graph that a core's five streams share, and the paths through it from barrier to barrier."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from nki_compiler.dialects.traits import ControlFlow
from nki_compiler.dialects.trn import BarrierOp, CompareBranchOp, Instruction, LabelOp
from nki_compiler.passes.verify_trn.reporting import FatalViolation, violation
from nki_compiler.target.devices import ENGINES

State = TypeVar("State")

MAX_PATHS = 64
"""The limit on the number of paths that start at one barrier. A device loop has two."""


class Terminator(NamedTuple):
    """The label, branch or barrier that ends a basic block, reduced to what must be equal in all streams."""

    op_class: type[Instruction]
    number: int
    """The number of a barrier. For a label or a branch, the index of the block that the label ends."""


@dataclass(frozen=True)
class ControlFlowGraph:
    """Basic blocks that span all five streams. Each block except the last has a terminator."""

    blocks: list[dict[str, list[Instruction]]]
    terminators: list[Terminator]

    @staticmethod
    def of(streams: Mapping[str, Sequence[Instruction]]) -> ControlFlowGraph:
        """Build the graph. Raises `FatalViolation` if the streams differ in their control flow."""
        blocks = {engine: _split_into_blocks(ops) for engine, ops in streams.items()}
        terminators = {engine: _terminators([block[-1] for block in own[:-1]]) for engine, own in blocks.items()}
        longest = max(ENGINES, key=lambda engine: len(terminators[engine]))
        for engine, own in terminators.items():
            if (index := first_difference(terminators[longest], own)) is not None:
                op = blocks[longest][index][-1]
                raise FatalViolation(violation("trn-control-flow", op, f"has no match in the {engine} stream"))
        return ControlFlowGraph([dict(zip(blocks, block)) for block in zip(*blocks.values())], terminators[longest])

    def last_op(self, block: int) -> Instruction:
        return self.blocks[block]["sync"][-1]

    def successors(self, block: int) -> tuple[int, ...]:
        if block == len(self.terminators):
            return ()
        terminator = self.terminators[block]
        return (block + 1, terminator.number + 1) if terminator.op_class is CompareBranchOp else (block + 1,)

    def loops(self) -> list[tuple[int, int]]:
        """The header and the latch block of each loop, inner loops first."""
        edges = [(to, block) for block in range(len(self.blocks)) for to in self.successors(block) if to <= block]
        return sorted(edges, key=lambda loop: loop[1] - loop[0])

    def segment_paths(self) -> Iterator[tuple[int, ...]]:
        """Yield each path of blocks from the entry or a barrier to the next barrier or the exit.

        After a barrier nothing is in flight and every semaphore is zero, so each path can be checked separately.
        """
        barriers = {block for block, terminator in enumerate(self.terminators) if terminator.op_class is BarrierOp}
        for start in (0, *(block + 1 for block in sorted(barriers))):
            paths: list[tuple[int, ...]] = [(start,)]
            count = 0
            while paths:
                path = paths.pop()
                block = path[-1]
                if block in barriers or block == len(self.terminators):
                    count += 1
                    yield path
                elif count > MAX_PATHS or any(successor in path for successor in self.successors(block)):
                    op = self.last_op(block)
                    raise FatalViolation(violation("trn-control-flow", op, "branches without a barrier"))
                else:
                    paths += [(*path, successor) for successor in self.successors(block)]

    def solve_forward(
        self, initial: State, transfer: Callable[[int, State], State], meet: Callable[[State, State], State]
    ) -> dict[int, State]:
        """Solve a forward data-flow problem, and return the state on entry to each reachable block."""
        states, worklist = {0: initial}, [0]
        while worklist:
            block = worklist.pop()
            on_exit = transfer(block, states[block])
            for successor in reversed(self.successors(block)):
                merged = meet(states[successor], on_exit) if successor in states else on_exit
                if successor not in states or merged != states[successor]:
                    states[successor] = merged
                    worklist.append(successor)
        return states


def first_difference(expected: list[Terminator], actual: list[Terminator]) -> int | None:
    """The index of the first terminator of `expected` that is different or missing in `actual`."""
    return next((index for index, item in enumerate(expected) if actual[index : index + 1] != [item]), None)


def _split_into_blocks(ops: Sequence[Instruction]) -> list[list[Instruction]]:
    terminator_classes = {op_class for op_class in {type(op) for op in ops} if op_class.has_trait(ControlFlow)}
    blocks: list[list[Instruction]] = [[]]
    for op in ops:
        blocks[-1].append(op)
        if type(op) in terminator_classes:
            blocks.append([])
    return blocks


def _terminators(ops: Sequence[Instruction]) -> list[Terminator]:
    labels = {op.form.options["target"]: index for index, op in enumerate(ops) if type(op) is LabelOp}
    return [
        Terminator(type(op), op.form.options["number"] if type(op) is BarrierOp else labels[op.form.options["target"]])
        for op in ops
    ]
