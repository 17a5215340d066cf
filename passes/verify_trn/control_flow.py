"""The control flow that a core's five streams share, and the stretches of it that lie between two barriers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from nki_compiler.dialects.trn import Instruction
from nki_compiler.passes.verify_trn.reporting import Unprovable, finding
from nki_compiler.target.devices import ENGINES

State = TypeVar("State")
Outline: TypeAlias = list[tuple[str, int]]
"""A stream's labels, branches and barriers: each with a barrier's number, or the place of a branch's label."""

CONTROL = frozenset({"label", "compare_branch", "barrier"})
MOST_PATHS = 64
"""Ways from one barrier to the next. A device loop gives two."""


@dataclass(frozen=True)
class Flow:
    """Basic blocks across all five streams. Each but the last ends in a label, a branch or a barrier."""

    blocks: list[dict[str, list[Instruction]]]
    outline: Outline

    @staticmethod
    def of(streams: Mapping[str, Sequence[Instruction]]) -> Flow:
        pieces = {engine: _cut(ops) for engine, ops in streams.items()}
        outlines = {engine: _outline([piece[-1] for piece in cut[:-1]]) for engine, cut in pieces.items()}
        longest = max(ENGINES, key=lambda engine: len(outlines[engine]))
        for engine, outline in outlines.items():
            if (index := first_difference(outlines[longest], outline)) is not None:
                op = pieces[longest][index][-1]
                raise Unprovable(finding("trn-control-flow", op, f"has no match in the {engine} stream"))
        return Flow([dict(zip(pieces, block)) for block in zip(*pieces.values())], outlines[longest])

    def last_op(self, block: int) -> Instruction:
        return self.blocks[block]["sync"][-1]

    def successors(self, block: int) -> tuple[int, ...]:
        if block == len(self.outline):
            return ()
        kind, target = self.outline[block]
        return (block + 1, target + 1) if kind == "compare_branch" else (block + 1,)

    def loops(self) -> list[tuple[int, int]]:
        """The first and the last block of each loop, inner loops first."""
        back = [(to, block) for block in range(len(self.blocks)) for to in self.successors(block) if to <= block]
        return sorted(back, key=lambda loop: loop[1] - loop[0])

    def epochs(self) -> Iterator[tuple[int, ...]]:
        """Every path of blocks from the start or a barrier to the next barrier or the end.

        A barrier leaves nothing in flight and every semaphore zero, so each path can be judged alone.
        """
        barriers = {block for block, (kind, _) in enumerate(self.outline) if kind == "barrier"}
        for start in (0, *(block + 1 for block in sorted(barriers))):
            paths: list[tuple[int, ...]] = [(start,)]
            count = 0
            while paths:
                path = paths.pop()
                block = path[-1]
                if block in barriers or block == len(self.outline):
                    count += 1
                    yield path
                elif count > MOST_PATHS or any(successor in path for successor in self.successors(block)):
                    raise Unprovable(finding("trn-control-flow", self.last_op(block), "branches without a barrier"))
                else:
                    paths += [(*path, successor) for successor in self.successors(block)]

    def solve(
        self, start: State, after: Callable[[int, State], State], meet: Callable[[State, State], State]
    ) -> dict[int, State]:
        """What holds on entry to each block, whichever way led there."""
        states, pending = {0: start}, [0]
        while pending:
            block = pending.pop()
            leaving = after(block, states[block])
            for successor in reversed(self.successors(block)):
                merged = meet(states[successor], leaving) if successor in states else leaving
                if successor not in states or merged != states[successor]:
                    states[successor] = merged
                    pending.append(successor)
        return states


def first_difference(longer: Outline, other: Outline) -> int | None:
    return next((index for index, item in enumerate(longer) if other[index : index + 1] != [item]), None)


def _cut(ops: Sequence[Instruction]) -> list[list[Instruction]]:
    pieces: list[list[Instruction]] = [[]]
    for op in ops:
        pieces[-1].append(op)
        if op.form.kind in CONTROL:
            pieces.append([])
    return pieces


def _outline(ops: Sequence[Instruction]) -> Outline:
    forms = [op.form for op in ops]
    labels = {form.options["target"]: index for index, form in enumerate(forms) if form.kind == "label"}
    return [
        (form.kind, form.options["number"] if form.kind == "barrier" else labels[form.options["target"]])
        for form in forms
    ]
