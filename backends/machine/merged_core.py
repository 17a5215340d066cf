"""Merges the five streams of a core into one sequence, sorted by `order`.

All engines take the same branches, so one of them, the leader, decides each branch for the whole core.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nki_compiler.backends.faults import check_labels
from nki_compiler.backends.runtime.registers import may_fault
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import trn
from nki_compiler.dialects.traits import ControlFlow, Exchange, Rendezvous
from nki_compiler.dialects.trn.cfg import ControlFlowGraph
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import Form

LEADER = "sync"


class MergedCore(NamedTuple):
    """The instructions of one core. `forms`, `placements`, `block_numbers` and `loop_sites` are parallel to `ops`."""

    tensors: Sequence[trn.Tensor]
    ops: Sequence[trn.Instruction]
    forms: Sequence[Form]
    distinct_forms: Collection[Form]
    placements: Sequence[trn.Placement]
    graph: ControlFlowGraph
    """The leader's control flow through `ops`."""
    block_numbers: Sequence[int]
    """The basic block of each op."""
    loop_sites: Sequence[Site | None]
    """The source location of the innermost loop around each op."""
    idle_engines: frozenset[str]
    """The engines that use their registers only to take the same branches as the leader."""


def merge_streams(core: trn.CoreOp) -> MergedCore | None:
    """The merged core, or None unless the order of its ops is known and all engines' control flow is in lockstep."""
    if core.has_streams:
        ops = [op for stream in core.streams().values() for op in stream]
        try:
            ops.sort(key=lambda op: op.properties["order"].data)  # type: ignore[attr-defined]
        except KeyError:
            return None
    else:
        ops = core.sequence()
    forms: list[Form] = [op.properties["form"].data for op in ops]  # type: ignore[attr-defined]
    placements: list[trn.Placement] = [op.properties["placement"].data for op in ops]  # type: ignore[attr-defined]
    distinct, idle = set(forms), frozenset[str]()
    if any(ControlFlow.of(form) or form.scalar_count or trn.TensorLoadOp.matches(form) for form in distinct):
        if not _is_in_lockstep(forms):
            return None
        busy = {op.form.engine for op, placement in zip(ops, placements) if placement.registers and _has_effect(op)}
        idle = frozenset(ENGINES) - busy - {LEADER}
    graph = ControlFlowGraph(ops, LEADER)
    check_labels(graph)
    blocks, loops = graph.block_numbers(), graph.loop_sites()
    return MergedCore(core.tensors, ops, forms, distinct, placements, graph, blocks, loops, idle)


def _has_effect(op: trn.Instruction) -> bool:
    """Whether an op that uses registers does more than write a register or branch."""
    return may_fault(op) or not (op.DEFINES or type(op) is trn.CompareBranchOp)


def _is_in_lockstep(forms: Sequence[Form]) -> bool:
    """Whether each label, branch and barrier appears once for each engine, with only waits between the copies."""
    waits = {form for form in set(forms) if trn.EventSemaphoreOp.matches(form)}
    control = {form for form in set(forms) if ControlFlow.of(form)}
    forms = [form for form in forms if form not in waits]
    positions = [position for position, form in enumerate(forms) if form in control]
    for first in positions[:: len(ENGINES)]:
        copies = forms[first : first + len(ENGINES)]
        distinct = {(form.kind, form.options.get("target"), form.options.get("number")) for form in copies}
        if len(distinct) > 1 or {form.engine for form in copies} != set(ENGINES):
            return False
    return True


def synchronize_in_same_order(cores: Sequence[MergedCore]) -> bool:
    """Whether all cores reach their synchronization points in the same order.

    Only then can a whole core block at such a point without holding up a later one that the other core waits for.
    """

    def points(number: int) -> list[object]:
        forms = cores[number].forms
        keys = {form: _point(form, number) for form in set(forms) if Rendezvous.of(form) or trn.BarrierOp.matches(form)}
        return [keys[form] for form in forms if form in keys]

    return all(points(number) == points(0) for number in range(1, len(cores)))


def _point(form: Form, core: int) -> object:
    """A key that is equal for the two sides of one synchronization point."""
    options = form.options
    if Exchange.of(form):
        return form.kind, options.get("pipe_id"), options["send_to_rank"] ^ core, options["recv_from_rank"] ^ core
    return form.kind, options.get("number")
