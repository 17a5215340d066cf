"""The memory effects of `nki` ops, through which xDSL's stock passes know what they may merge, move or erase."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Resource

from nki_compiler.dialects.base import FormOp
from nki_compiler.dialects.traits import OverwritesDestination


@dataclass(frozen=True)
class HiddenState(Resource):
    """State that no SSA value stands for, such as an engine's accumulator or the order of instructions."""

    description: str

    def name(self) -> str:
        return self.description


def read_of(value: SSAValue) -> EffectInstance:
    return EffectInstance(MemoryEffectKind.READ, value)


def write_of(value: SSAValue) -> EffectInstance:
    return EffectInstance(MemoryEffectKind.WRITE, value)


def allocation_of(value: SSAValue) -> EffectInstance:
    return EffectInstance(MemoryEffectKind.ALLOC, value)


def change_of(state: str) -> EffectInstance:
    return EffectInstance(MemoryEffectKind.WRITE, resource=HiddenState(state))


class InstructionEffects(MemoryEffect):
    """The reads and writes of an instruction, by buffer, as its signature declares them.

    An output counts as read too, unless the instruction overwrites it. Buffers that are pinned to an address may
    alias each other, which the effects do not show.
    """

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, FormOp)
        form = op.form
        overwrites = OverwritesDestination.holds_for(form)
        effects = {change_of(state) for state in op.signature().state(form)}
        for buffer, is_written in zip(op.operands, form.written):
            if is_written:
                effects.add(write_of(buffer))
            if not (is_written and overwrites):
                effects.add(read_of(buffer))
        if op.has_ordering_edges:
            effects.add(change_of("instruction order"))
        return effects
