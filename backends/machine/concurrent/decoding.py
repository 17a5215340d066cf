"""Streams as the literal machine wants them: all that is the same in every run, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory import Place
from nki_compiler.backends.runtime.execution import static_places
from nki_compiler.backends.runtime.link import LINK_KINDS
from nki_compiler.backends.runtime.registers import Reader, Writer, evaluator_of, readers_of, writer_of
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Form
from nki_compiler.target.semaphores import SEMAPHORES

EVALUATED = (trn.MoveOp, trn.WidenOp, trn.AluOp, trn.CompareBranchOp)
_TRANSFERS = {
    op for kind, op in trn.INSTRUCTIONS.items() if issubclass(op, trn.DmaInstruction) and kind not in LINK_KINDS
}


@dataclass(slots=True, eq=False)
class Step:
    """One instruction of a stream."""

    op: trn.Instruction
    form: Form
    site: Site
    wait: tuple[int, int] | None
    update: int | None
    loop: Site | None
    """The innermost loop around it."""
    places: Sequence[Place]
    is_transfer: bool
    """It is a DMA within its own core."""
    readers: Sequence[Reader] = ()
    evaluate: Reader | None = None
    write: Writer | None = None
    target: int = 0
    """Where a branch goes."""


class DecodedCore(NamedTuple):
    site: Site
    tensors: Sequence[trn.Tensor]
    streams: dict[str, list[Step]]


def decode_core(core: trn.CoreOp) -> DecodedCore:
    if not core.has_streams:
        raise fault("invalid-program", core.site, "the core is not split into streams yet")
    tensors = core.tensors
    return DecodedCore(core.site, tensors, {engine: _decode(ops, tensors) for engine, ops in core.streams().items()})


def branch_targets(ops: Sequence[trn.Instruction]) -> dict[int, int]:
    """For the position of each branch, that of its label."""
    labels = {(op.form.engine, op.form.options["target"]): at for at, op in enumerate(ops) if type(op) is trn.LabelOp}
    targets = {}
    for position, op in enumerate(ops):
        if type(op) is trn.CompareBranchOp:
            if (label := (op.form.engine, op.form.options["target"])) not in labels:
                raise fault("invalid-program", op.site, f"the {label[0]} stream has no label {label[1]!r}")
            targets[position] = labels[label]
    return targets


def innermost_loops(ops: Sequence[trn.Instruction], targets: dict[int, int]) -> list[Site | None]:
    """For each op, the site of the nearest branch that goes back over it."""
    loops: list[Site | None] = [None] * len(ops)
    for branch, label in reversed(targets.items()):
        if label < branch:
            loops[label : branch + 1] = [ops[branch].site] * (branch + 1 - label)
    return loops


def _decode(ops: Sequence[trn.Instruction], tensors: Sequence[trn.Tensor]) -> list[Step]:
    targets, steps = branch_targets(ops), []
    for op, loop in zip(ops, innermost_loops(ops, targets)):
        form, (addresses, numbers, registers) = op.form, op.placement
        places = static_places(form, addresses, [tensors[number] for number in numbers])
        step = Step(op, form, op.site, op.get("wait"), op.get("update"), loop, places, type(op) in _TRANSFERS)
        for semaphore in (step.wait[0] if step.wait else 0, step.update or 0):
            if semaphore >= SEMAPHORES:
                raise fault(
                    "invalid-program", op.site, f"a core has {SEMAPHORES} semaphores, so there is no S{semaphore}"
                )
        if registers:
            step.readers = readers_of(op)
            step.evaluate = evaluator_of(op) if type(op) in EVALUATED else None
            step.write = writer_of(op) if op.DEFINES else None
        steps.append(step)
    for branch, label in targets.items():
        steps[branch].target = label
    return steps
