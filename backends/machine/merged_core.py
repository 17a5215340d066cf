"""The five streams of a core as one sequence, by rising `order`, with one engine deciding each branch for all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from nki_compiler.backends.machine.concurrent.decoding import branch_targets, innermost_loops
from nki_compiler.backends.runtime.link import LINK_KINDS
from nki_compiler.backends.runtime.registers import may_fault
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import trn
from nki_compiler.dialects.building import ops_of
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import Form

LEADER = "sync"
CONTROL_KINDS = frozenset(("label", "compare_branch", "barrier"))
MEETING_KINDS = frozenset(("core_barrier", *LINK_KINDS))


class MergedCore(NamedTuple):
    """The instructions of one core, and lists that run parallel to them."""

    tensors: Sequence[trn.Tensor]
    ops: Sequence[trn.Instruction]
    forms: Sequence[Form]
    placements: Sequence[trn.Placement]
    block_numbers: Sequence[int]
    """It grows at each label and branch."""
    loop_sites: Sequence[Site | None]
    targets: dict[int, int]
    idle: frozenset[str]
    """The engines whose registers serve only to keep step with the leader."""


def sequence_of(core: trn.CoreOp) -> MergedCore | None:
    """None unless every op has an `order`, and the engines go through each label, branch and barrier together."""
    if not core.has_streams:
        return None
    try:
        ops: list[Any] = [op for stream in ops_of(core.block) for op in ops_of(stream.block)]
        ops.sort(key=lambda op: op.properties["order"].data)
    except KeyError:
        return None
    forms: list[Form] = [op.properties["form"].data for op in ops]
    placements: list[trn.Placement] = [op.properties["placement"].data for op in ops]
    if not any(form.kind in CONTROL_KINDS or form.scalar_count or form.kind == "tensor_load" for form in set(forms)):
        return MergedCore(core.tensors, ops, forms, placements, [0] * len(ops), [None] * len(ops), {}, frozenset())
    if not _keeps_step(forms):
        return None
    stretches, stretch, busy = [], 0, {LEADER}
    for op, form, placement in zip(ops, forms, placements):
        stretch += form.kind in ("label", "compare_branch")
        stretches.append(stretch)
        if placement.registers and (may_fault(op) or not (op.DEFINES or form.kind == "compare_branch")):
            busy.add(form.engine)
    targets = branch_targets(ops)
    loops = innermost_loops(ops, targets)
    return MergedCore(core.tensors, ops, forms, placements, stretches, loops, targets, frozenset(ENGINES) - busy)


def _keeps_step(forms: Sequence[Form]) -> bool:
    forms = [form for form in forms if form.kind != "event_semaphore"]
    positions = [position for position, form in enumerate(forms) if form.kind in CONTROL_KINDS]
    for first in positions[:: len(ENGINES)]:
        row = forms[first : first + len(ENGINES)]
        alike = {(form.kind, form.options.get("target"), form.options.get("number")) for form in row}
        if len(alike) > 1 or {form.engine for form in row} != set(ENGINES):
            return False
    return True


def meet_alike(cores: Sequence[MergedCore]) -> bool:
    """Whether all cores meet in the same order. Then each can wait at a meeting without holding up a later one."""

    def meetings(number: int) -> list[object]:
        found: list[object] = []
        for form in cores[number].forms:
            if form.kind in LINK_KINDS:
                ranks = form.options["send_to_rank"] ^ number, form.options["recv_from_rank"] ^ number
                found.append((form.kind, form.options.get("pipe_id"), ranks))
            elif form.kind in ("core_barrier", "barrier"):
                found.append((form.kind, form.options.get("number")))
        return found

    return all(meetings(number) == meetings(0) for number in range(1, len(cores)))
