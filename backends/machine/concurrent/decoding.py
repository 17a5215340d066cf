"""Decodes streams for the concurrent simulator. Everything that is the same in every run is computed once, here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from nki_compiler.backends.faults import check_labels, fault
from nki_compiler.backends.memory import Place
from nki_compiler.backends.runtime.counted_loops import CountedLoop, counted_loops
from nki_compiler.backends.runtime.execution import static_places
from nki_compiler.backends.runtime.registers import (
    EVALUATED_OPS,
    Reader,
    Writer,
    check_registers,
    evaluator_of,
    readers_of,
    writer_of,
)
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.traits import Collective, Exchange
from nki_compiler.dialects.trn.cfg import BarrierRole, ControlFlowGraph
from nki_compiler.target.forms import Form
from nki_compiler.target.semaphores import SEMAPHORES


class Action(Enum):
    """How an engine executes an instruction other than a register write, a branch or a loop barrier."""

    CORE_BARRIER = auto()
    EXCHANGE = auto()
    COLLECTIVE = auto()
    TRANSFER = auto()
    """A DMA within one core."""
    STORE = auto()
    RETURN = auto()
    APPLY = auto()
    """The engine itself applies the instruction's semantics to the operands."""
    NOTHING = auto()
    """Only the instruction's wait and update matter."""


@dataclass(slots=True, eq=False)
class Step:
    """One decoded instruction of a stream."""

    op: trn.Instruction
    form: Form
    site: Site
    action: Action
    wait: tuple[int, int] | None
    """The semaphore that it waits for, and the value."""
    update: int | None
    """The semaphore that it increments."""
    loop: Site | None
    """The source location of the innermost loop around it."""
    places: Sequence[Place]
    readers: Sequence[Reader] = ()
    evaluate: Reader | None = None
    write: Writer | None = None
    target: int = 0
    """For a branch, the position of its label."""
    enters: CountedLoop | None = None
    """For the branch before a counted loop, that loop."""
    barrier: BarrierRole | None = None
    reads_committed: bool = False
    """Whether it sees only completed register writes, as compute instructions and DMAs do."""


class DecodedCore(NamedTuple):
    site: Site
    tensors: Sequence[trn.Tensor]
    streams: dict[str, list[Step]]


def decode_core(core: trn.CoreOp) -> DecodedCore:
    """Raises `invalid-program` if the core uses a label, a semaphore or a register that does not exist."""
    if not core.has_streams:
        raise fault("invalid-program", core.site, "the core is not split into streams yet")
    tensors = core.tensors
    streams = {engine: _decode(ControlFlowGraph(ops, engine), tensors) for engine, ops in core.streams().items()}
    return DecodedCore(core.site, tensors, streams)


def _decode(graph: ControlFlowGraph, tensors: Sequence[trn.Tensor]) -> list[Step]:
    check_labels(graph)
    steps = []
    for op, loop in zip(graph.ops, graph.loop_sites()):
        form, (addresses, numbers, registers) = op.form, op.placement
        places = static_places(form, addresses, [tensors[number] for number in numbers])
        step = Step(op, form, op.site, _action_of(form), op.get("wait"), op.get("update"), loop, places)
        for semaphore in (step.wait[0] if step.wait else 0, step.update or 0):
            if semaphore >= SEMAPHORES:
                message = f"a core has {SEMAPHORES} semaphores, so there is no S{semaphore}"
                raise fault("invalid-program", op.site, message)
        if registers:
            check_registers(op)
            step.readers = readers_of(op)
            step.reads_committed = isinstance(op, trn.ComputeInstruction | trn.DmaInstruction)
            step.evaluate = evaluator_of(op) if type(op) in EVALUATED_OPS else None
            step.write = writer_of(op) if op.DEFINES else None
        steps.append(step)
    counted = counted_loops(graph)
    for block in graph.blocks:
        if block.branch:
            steps[block.end - 1].enters = counted.get(block.branch)
        if block.target:
            steps[block.end - 1].target = block.target.start
        if block.barrier:
            steps[block.end - 1].barrier = BarrierRole.of(block.barrier)
    return steps


_ACTIONS = (
    (nki.CoreBarrierOp.matches, Action.CORE_BARRIER),
    (Exchange.of, Action.EXCHANGE),
    (Collective.of, Action.COLLECTIVE),
    (nki.DmaInstruction.matches, Action.TRANSFER),
    (trn.TensorStoreOp.matches, Action.STORE),
    (nki.ReturnOp.matches, Action.RETURN),
)


@lru_cache(maxsize=4096)
def _action_of(form: Form) -> Action:
    default = Action.APPLY if form.accesses else Action.NOTHING
    return next((action for applies, action in _ACTIONS if applies(form)), default)
