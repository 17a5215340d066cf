"""Finds the tensor arguments whose data can decide a loop's trips or a run-time shape, and so the kernel's time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.traits import MemoryEffectKind, get_effects

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.dialects.traits import Rendezvous

_SHARED = "shared"
"""One node for all that another tensor or core can write: pinned tiles, shared HBM, and exchanges."""


def control_inputs(module: ModuleOp) -> set[int]:
    """The positions of those arguments, from a backward slice that ignores order and offsets, so it may name more."""
    sources: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    pending: list[Hashable] = []
    for core in nki.cores_of(module):
        ops = all_ops_of(core.block)
        for position, argument in enumerate(op for op in ops if isinstance(op, nki.ArgumentOp)):
            _alias(sources, argument.result, position)
        for op in ops:
            if isinstance(op, nki.BufferOp):
                if isinstance(op, nki.AllocOp) and ("pinned" in op.properties or op.buffer.memory == "shared_hbm"):
                    _alias(sources, op.result, _SHARED)
            elif nki.is_loop(op):
                pending += op.operands
            else:
                effects = get_effects(op) or ()
                written = [each.value or each.resource for each in effects if each.kind is MemoryEffectKind.WRITE]
                state: list[Hashable] = [each for each in written if not isinstance(each, SSAValue)]
                if nki.is_instruction(op):
                    pending += op.scalars if any(access.slots for access in op.form.accesses) else ()
                    state += [_SHARED] if Rendezvous.of(op.form) else []
                for output in (*op.results, *written, *state):
                    sources[output].update(op.operands, state)
    found: set[Hashable] = set()
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += sources[node]
    return {node for node in found if isinstance(node, int)}


def _alias(sources: defaultdict[Hashable, set[Hashable]], first: Hashable, second: Hashable) -> None:
    sources[first].add(second)
    sources[second].add(first)
