"""Computes the live interval of each virtual register of one engine, for linear-scan register allocation."""

from __future__ import annotations

from dataclasses import dataclass

from nki_compiler.dialects import trn
from nki_compiler.dialects.trn import Register
from nki_compiler.dialects.trn.cfg import ControlFlowGraph

_WEIGHT_PER_SPAN = 3
"""The estimated factor by which code runs more often for each span around it. A loop has two: guard and back edge."""


@dataclass(eq=False)
class _BranchSpan:
    """The instructions between a branch and its label, in the time units of `Lifetime`."""

    start: int
    end: int
    parent: _BranchSpan | None = None
    weight: float = 1.0

    def outermost_after(self, position: int) -> _BranchSpan:
        """This span or the outermost one around it that starts after a position."""
        span = self
        while span.parent is not None and span.parent.start > position:
            span = span.parent
        return span


@dataclass(eq=False)
class Lifetime:
    """The live interval of a virtual register. The instruction at position `n` reads at `2n` and writes at `2n + 1`."""

    register: Register
    start: int
    end: int
    uses: float = 0.0
    """The number of reads and writes, weighted by loop depth."""

    @property
    def density(self) -> float:
        """The spill weight: uses per unit of time for which it occupies a physical register."""
        return self.uses / (self.end - self.start + 1)


def register_lifetimes(graph: ControlFlowGraph) -> list[Lifetime]:
    """The live intervals of the virtual registers, sorted by start. The graph must hold one engine's ops only."""
    lifetimes: dict[Register, Lifetime] = {}
    defined_in: dict[Register, _BranchSpan | None] = {}
    for position, (op, span) in enumerate(zip(graph.ops, _innermost_spans(graph))):
        registers = op.placement.registers
        for index in reversed(range(len(registers))):
            register, writes = registers[index], op.DEFINES and index == 0
            if not register.virtual:
                continue
            time = 2 * position + (writes and type(op) is not trn.WidenOp)  # widen's two writes must spare its input
            life = lifetimes.get(register)
            if life is None:
                life = lifetimes[register] = Lifetime(register, time, time)
                defined_in[register] = span
                escapes = not writes
            else:
                first_span = defined_in[register]
                escapes = first_span is not None and first_span.end < time
            if escapes and (first_span := defined_in[register]) is not None:
                # The first write may not have run in this trip, so the value may come from any earlier trip.
                around = first_span.outermost_after(-1)
                life.start, life.end, defined_in[register] = around.start, max(life.end, around.end), None
            if span is not None and span.start > life.start:  # a later trip needs the value again
                time = span.outermost_after(life.start).end
            life.end = max(life.end, time)
            life.uses += span.weight if span else 1.0
    return sorted(lifetimes.values(), key=lambda life: life.start)


def _innermost_spans(graph: ControlFlowGraph) -> list[_BranchSpan | None]:
    """For each op, the innermost span around it."""
    jumps = [sorted((block.end - 1, block.target.start)) for block in graph.blocks if block.target]
    spans = [_BranchSpan(2 * first + 1, 2 * last + 1) for first, last in jumps]
    spans.sort(key=lambda span: (-span.start, span.end))
    innermost: list[_BranchSpan | None] = []
    current = None
    for position in range(len(graph.ops)):
        while current is not None and current.end < 2 * position:
            current = current.parent
        while spans and spans[-1].start < 2 * position:
            span = spans.pop()
            span.parent, span.weight = current, min(1e12, _WEIGHT_PER_SPAN * (current.weight if current else 1.0))
            while current is not None and current.end < span.end:  # if two spans cross, extend the outer one
                current.end, current = span.end, current.parent
            current = span
        innermost.append(current)
    return innermost
