"""Forecasts how many instructions a counted loop will run, so that one past the step limit is refused at its entry."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from nki_compiler.backends.runtime.registers import Reader, Registers, positions_of, readers_of
from nki_compiler.dialects import trn
from nki_compiler.dialects.trn.cfg import ControlFlowGraph, Loop


class CountedLoop(NamedTuple):
    """A loop that adds `stride` to a counter while that is below a bound."""

    counter: Reader
    bound: Reader
    stride: int
    steps_per_trip: int
    """A lower bound. It includes the inner loops that have constant bounds, and no others."""

    def steps(self, registers: Registers) -> int:
        """The least number of instructions that the loop runs, given the registers at its entry."""
        return len(range(self.counter(registers), self.bound(registers), self.stride)) * self.steps_per_trip


class _Analyzed(NamedTuple):
    start: int
    """The position of the loop's entry branch."""
    length: int
    """The number of ops that the entry branch can skip."""
    branches: int
    """The branches of the loop and its inner loops, if each has just an entry and a back edge."""
    constant_steps: int = 0
    """The instructions of all its trips if its bounds are constant, and otherwise 0."""


def counted_loops(graph: ControlFlowGraph) -> dict[trn.Instruction, CountedLoop]:
    """The counted loops by the branch that enters each, without those that an outer one's forecast includes."""
    found: dict[trn.Instruction, CountedLoop] = {}
    targets = {block.end - 1: block.target.start for block in graph.blocks if block.target}
    branches = list(targets)
    pending: list[_Analyzed] = []  # the loops whose parent is still to come
    for loop in graph.loops:
        children = []
        while pending and pending[-1].start >= loop.start:
            children.append(pending.pop())
        first, last = bisect(branches, loop.start) - 1, bisect(branches, loop.end - 1)
        at, stride = branches[first], _stride(graph.ops, loop)
        entry = graph.ops[at]
        pending.append(_Analyzed(at, targets[at] - at, 2 + sum(child.branches for child in children)))
        if first < 0 or last - first != pending[-1].branches or stride <= 0 or not _is_entry(entry, loop.back_edge):
            continue
        steps = loop.end - loop.start - 1 + sum(child.constant_steps - child.length for child in children)
        for child in children:
            if child.constant_steps:
                del found[graph.ops[child.start]]
        readers, bound = readers_of(entry), entry.form.options["immediate"]
        found[entry] = CountedLoop(readers[0], readers[-1] if bound is None else _constant(bound), stride, steps)
        if bound is not None and (start := _initial_value(graph.ops, at)) is not None:
            pending[-1] = pending[-1]._replace(constant_steps=len(range(start, bound, stride)) * steps)
    return found


def _constant(value: int) -> Reader:
    return lambda _: value


def _is_entry(branch: trn.Instruction, back_edge: trn.Instruction) -> bool:
    """Whether a branch skips a loop on the opposite of the condition that repeats it."""
    first, second = ((op.placement.registers, op.form.options["immediate"]) for op in (branch, back_edge))
    return first == second and (branch.form.options["condition"], back_edge.form.options["condition"]) == ("ge", "lt")


def _writes(op: trn.Instruction, register: trn.Register) -> bool:
    return op.DEFINES and positions_of(op, register).start in positions_of(op, op.placement.registers[0])


def _stride(ops: Sequence[trn.Instruction], loop: Loop) -> int:
    """What a trip adds to the counter, or 0 if it changes the counter in another way, or changes the bound."""
    counter, *bound = loop.back_edge.placement.registers
    stride, engine = 0, loop.back_edge.form.engine
    for op in (op for op in ops[loop.start : loop.end] if op.DEFINES and op.form.engine == engine):
        if any(_writes(op, register) for register in bound):
            return 0
        if _writes(op, counter):
            # `min` keeps the counter from overflowing, and can only add trips.
            is_increment = type(op) is trn.AluOp and op.form.options["op"] in ("add", "min")
            if not is_increment or tuple(op.placement.registers) != (counter, counter):
                return 0
            stride += op.form.options["immediate"] if op.form.options["op"] == "add" else 0
    return stride


def _initial_value(ops: Sequence[trn.Instruction], entry: int) -> int | None:
    """The constant that the counter holds at the entry branch `ops[entry]`, if it is one."""
    counter, engine = ops[entry].placement.registers[0], ops[entry].form.engine
    for op in (ops[position] for position in range(entry - 1, -1, -1) if ops[position].form.engine == engine):
        if type(op) is trn.LabelOp or _writes(op, counter):
            value: int | None = op.form.options["immediate"] if type(op) is trn.MoveOp else None
            return value
    return None
