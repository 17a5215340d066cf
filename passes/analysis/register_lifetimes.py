"""Where in a `trn` sequence each virtual register must keep its value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nki_compiler.dialects import trn
from nki_compiler.dialects.trn import Register

_TRIPS = 3
"""How much more often code is guessed to run for each branch around it. A loop has two."""


@dataclass(eq=False)
class _Span:
    """The instructions between a branch and its label."""

    start: int
    end: int
    parent: _Span | None = None
    weight: float = 1.0

    def outermost_after(self, position: int) -> _Span:
        """This span or the outermost one around it that starts after a position."""
        span = self
        while span.parent is not None and span.parent.start > position:
            span = span.parent
        return span


@dataclass(eq=False)
class Lifetime:
    """Times count half instructions: the one at position `n` reads at `2n` and writes at `2n + 1`."""

    register: Register
    start: int
    end: int
    uses: float = 0.0
    """Reads and writes, those in loops counted several times."""

    @property
    def density(self) -> float:
        """What it gains by a real register, for each unit of time that it holds one."""
        return self.uses / (self.end - self.start + 1)


def register_lifetimes(ops: Sequence[trn.Instruction]) -> list[Lifetime]:
    """The lifetimes of the virtual registers in one engine's instructions, by their starts."""
    lifetimes: dict[Register, Lifetime] = {}
    homes: dict[Register, _Span | None] = {}
    for position, (op, span) in enumerate(zip(ops, _innermost_spans(ops))):
        registers = op.placement.registers
        for index in reversed(range(len(registers))):
            register, writes = registers[index], op.DEFINES and index == 0
            if not register.virtual:
                continue
            time = 2 * position + (writes and type(op) is not trn.WidenOp)  # its two halves are written one by one
            life = lifetimes.get(register)
            if life is None:
                life = lifetimes[register] = Lifetime(register, time, time)
                homes[register] = span
                escapes = not writes
            else:
                home = homes[register]
                escapes = home is not None and home.end < time
            if escapes and (home := homes[register]) is not None:
                # Its first write may not have run in this trip, so it may carry a value from any earlier one.
                around = home.outermost_after(-1)
                life.start, life.end, homes[register] = around.start, max(life.end, around.end), None
            if span is not None and span.start > life.start:  # a later trip needs the value again
                time = span.outermost_after(life.start).end
            life.end = max(life.end, time)
            life.uses += span.weight if span else 1.0
    return sorted(lifetimes.values(), key=lambda life: life.start)


def _innermost_spans(ops: Sequence[trn.Instruction]) -> list[_Span | None]:
    labels = {op.form.options["target"]: index for index, op in enumerate(ops) if type(op) is trn.LabelOp}
    spans = []
    for index, op in enumerate(ops):
        if type(op) is trn.CompareBranchOp and (label := labels.get(op.form.options["target"])) is not None:
            spans.append(_Span(2 * min(index, label) + 1, 2 * max(index, label) + 1))
    spans.sort(key=lambda span: (-span.start, span.end))
    innermost: list[_Span | None] = []
    current = None
    for position in range(len(ops)):
        while current is not None and current.end < 2 * position:
            current = current.parent
        while spans and spans[-1].start < 2 * position:
            span = spans.pop()
            span.parent, span.weight = current, min(1e12, _TRIPS * (current.weight if current else 1.0))
            while current is not None and current.end < span.end:  # branches that cross: widen the outer one
                current.end, current = span.end, current.parent
            current = span
        innermost.append(current)
    return innermost
