"""The control-flow graph of a `trn` core: basic blocks, loops, and the roles of barriers.

Device loop number `n` is lowered to this pattern, on every engine. Loops are numbered in pre-order, so an inner loop
has a higher number than the loops around it.

      trn.barrier {number = 2n}           the entry barrier
      trn.compare_branch -> end<n>        skips a loop that has no trips
    loop<n>:
      ...
      trn.barrier {number = 2n + 1}       the latch barrier, which ends every trip
      trn.compare_branch -> loop<n>       the back edge; falling through exits the loop
    end<n>:

Hand-written IR need not follow the pattern: the graph is built from whatever labels and branches there are.
`verify-trn` does not use this module, so that it checks the passes independently.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from nki_compiler.diagnostics import Site
from nki_compiler.dialects.trn.instruction import Instruction
from nki_compiler.dialects.trn.sequencer import BarrierOp, CompareBranchOp, LabelOp

_CONTROL_OPS = frozenset((LabelOp, CompareBranchOp, BarrierOp))


class BarrierRole(NamedTuple):
    """The place of a barrier in its loop, which the barrier's `number` encodes."""

    loop: int
    """The number of the loop."""
    is_latch: bool
    """True for the barrier that ends each trip, before the back edge or the exit. False for the entry barrier."""

    @staticmethod
    def of(barrier: Instruction) -> BarrierRole:
        return _decode_role(barrier.form.options["number"])

    @property
    def number(self) -> int:
        """The `number` option of a `trn.barrier` with this role."""
        return 2 * self.loop + self.is_latch


@lru_cache(maxsize=1024)  # the backends ask in every trip
def _decode_role(number: int) -> BarrierRole:
    loop, is_latch = divmod(number, 2)
    return BarrierRole(loop, bool(is_latch))


def loop_labels(loop: int) -> tuple[str, str]:
    """The names of the labels at the header and at the exit of a lowered loop."""
    return f"loop{loop}", f"end{loop}"


@dataclass(slots=True, eq=False)
class BasicBlock:
    """The ops `ops[start:end]` of a graph. Only the first can be a label, and only the last a branch or a barrier.

    Unless its branch is taken, control falls through to the next block of the graph.
    """

    start: int
    end: int
    barrier: BarrierOp | None = None
    branch: CompareBranchOp | None = None
    target: BasicBlock | None = None
    """The block that `branch` jumps to. It is None if there is no branch, or if its label does not exist."""


class Loop(NamedTuple):
    """The ops `ops[start:end]` of a graph, from a label to a branch that jumps back to it."""

    start: int
    end: int
    back_edge: CompareBranchOp
    number: int | None
    """The loop number of its latch barrier, or None for a hand-written loop that has no such barrier."""

    @property
    def is_while(self) -> bool:
        """Whether it is a lowered `while_loop`, which repeats until a register is zero, and not a counted loop."""
        return bool(self.back_edge.form.options["condition"] == "ne")


class ControlFlowGraph:
    """The control flow of one engine through `ops`.

    `ops` is either that engine's stream or a sequence that interleaves all engines, as a core is before
    `split-streams`. The labels, branches and barriers of other engines count as ordinary instructions.
    """

    def __init__(self, ops: Sequence[Instruction], engine: str) -> None:
        self.ops = ops
        control = [(at, op) for at, op in enumerate(ops) if type(op) in _CONTROL_OPS and op.form.engine == engine]
        boundaries = {0, len(ops), *(at if type(op) is LabelOp else at + 1 for at, op in control)}
        self.blocks = [BasicBlock(start, end) for start, end in pairwise(sorted(boundaries))]
        """The basic blocks, in the order of `ops`."""
        self.loops: list[Loop] = []
        """The loops, in the order of their back edges, so an inner loop comes before the loops around it."""
        starting, ending = {block.start: block for block in self.blocks}, {block.end: block for block in self.blocks}
        labels = {op.form.options["target"]: starting[at] for at, op in control if type(op) is LabelOp}
        latch, latch_position = None, -1
        for at, op in control:
            if type(op) is BarrierOp:
                ending[at + 1].barrier = op
                if (role := BarrierRole.of(op)).is_latch:
                    latch, latch_position = role.loop, at
            elif type(op) is CompareBranchOp:
                block = ending[at + 1]
                block.branch, block.target = op, labels.get(op.form.options["target"])
                if block.target is not None and (start := block.target.start) < at:
                    self.loops.append(Loop(start, at + 1, op, latch if latch_position > start else None))

    def block_numbers(self) -> list[int]:
        """For each op, the index of its basic block."""
        numbers: list[int] = []
        for number, block in enumerate(self.blocks):
            numbers += [number] * (block.end - block.start)
        return numbers

    def loop_sites(self) -> list[Site | None]:
        """For each op, the source location of the innermost loop around it, or None outside all loops."""
        sites: list[Site | None] = [None] * len(self.ops)
        for loop in reversed(self.loops):
            sites[loop.start : loop.end] = [loop.back_edge.site] * (loop.end - loop.start)
        return sites
