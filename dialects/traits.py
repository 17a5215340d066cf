"""Traits that say what an instruction is. Passes and backends query these, and keep no lists of instruction names.

The `nki` op and the `trn` op of one instruction have the same traits. An op without a trait gets the conservative
treatment everywhere.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self

from xdsl.ir import Operation
from xdsl.traits import OpTrait

from nki_compiler.target.forms import Form

DEFINITIONS: dict[str, type[Operation]] = {}
"""The op class that first defined each kind of form. `FormOp` enters its subclasses here."""


class InstructionTrait(OpTrait):
    """A trait that can be looked up from a form as well as from an op."""

    @classmethod
    def of(cls, form: Form) -> Self | None:
        """This trait of the form's instruction, or None if the instruction lacks it."""
        return cls._of_kind(form.kind)

    @classmethod
    @cache
    def _of_kind(cls, kind: str) -> Self | None:
        return DEFINITIONS[kind].get_trait(cls)


class Elementwise(InstructionTrait):
    """The n-th result of a partition depends only on the n-th element of each input, so free dims can be split."""


class OverwritesDestination(InstructionTrait):
    """The instruction writes every element of its outputs and reads none of them, unless an option says otherwise."""

    @classmethod
    def holds_for(cls, form: Form) -> bool:
        """Whether the old contents of the form's outputs cannot matter, given its options."""
        options = form.options
        merges = options.get("accumulate", False) is not False or options.get("dst_rmw_op")
        return cls.of(form) is not None and not merges and options.get("oob_mode") != "skip"


class MaskedWrite(InstructionTrait):
    """The instruction writes only the elements that a predicate or a mask selects, and the others keep their values."""


class AcceptsVectorOffset(InstructionTrait):
    """The instruction can gather or scatter the rows of an HBM operand that has a `vector_offset`."""


class RejectsScalarOffset(InstructionTrait):
    """No operand of the instruction may have a run-time `scalar_offset`."""


class SplittableTransfer(InstructionTrait):
    """A DMA that gives the same result when it is split into several DMAs that each move some of its elements."""


class PartitionRelocatable(InstructionTrait):
    """The result is the same whichever partition each operand starts at."""


@dataclass(frozen=True)
class Float32Arithmetic(InstructionTrait):
    """The instruction converts its data to float32, which rounds integers of more than 24 bits."""

    when: Literal["always", "on the float path", "converting"] = "always"
    """Some instructions also have an integer path. Copies move bits unchanged unless they have to convert them."""


class Activation(InstructionTrait):
    """The instruction applies the activation function that its `op` option names."""


@dataclass(frozen=True)
class Gather(InstructionTrait):
    """The instruction looks up elements of one operand at the positions that another operand holds."""

    table_role: str
    index_role: str


class Rendezvous(InstructionTrait):
    """A synchronization point: the instruction completes only once the other cores or ranks reach their own."""


class Exchange(Rendezvous):
    """A rendezvous that also moves data between the cores of one rank."""


class Collective(Rendezvous):
    """A rendezvous that also moves data between ranks."""


class ControlFlow(InstructionTrait):
    """A label, a branch or a loop barrier. Every stream of a core has the same sequence of them."""


@dataclass(frozen=True, init=False)
class Mnemonics(InstructionTrait):
    """The machine instructions that an op stands for, in order."""

    usual: tuple[str, ...]
    special: Callable[[Form], tuple[str, ...] | None]
    """Gives the mnemonics of a form that is encoded in another way, and None for the usual case."""

    def __init__(self, *usual: str, special: Callable[[Form], tuple[str, ...] | None] = lambda form: None) -> None:
        object.__setattr__(self, "usual", usual)
        object.__setattr__(self, "special", special)


READ_ACCUMULATOR = {"scalar": "ACTIVATION_READ_ACCUMULATOR", "vector": "DVE_READ_ACCUMULATOR"}
"""By engine, the machine instruction that follows one with a `reduce_res`."""


def mnemonics(form: Form) -> tuple[str, ...]:
    """The machine instructions of a form of the `trn` dialect, in order. A label has none."""
    trait = Mnemonics.of(form)
    assert trait is not None, f"{form.kind} declares no Mnemonics"
    names = trait.special(form) or trait.usual
    if "reduce_res" in form.roles and form.engine in READ_ACCUMULATOR:
        return (*names, READ_ACCUMULATOR[form.engine])
    return names
