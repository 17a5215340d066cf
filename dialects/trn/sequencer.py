"""Instructions that a sequencer runs itself: register arithmetic, branches, waits and barriers.

A sequencer instruction sees the registers that earlier ones wrote at once. A data instruction sees them only when the
writer has completed, and so must wait for it.
"""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.vocabulary import DMA_IN, DMA_OUT
from nki_compiler.dialects.schema import Signature, choice, flag, integer, text
from nki_compiler.dialects.traits import ControlFlow, Mnemonics
from nki_compiler.dialects.trn.instruction import Instruction
from nki_compiler.target.alu import ALU_OPERATORS, CONDITIONS


class SequencerInstruction(Instruction):
    """An instruction that needs no data path."""


class ImmediateInstruction(SequencerInstruction):
    """An instruction whose last input is a register or, if the option is set, `immediate`."""

    def verify_(self) -> None:
        super().verify_()
        inputs = len(self.placement.registers) - self.DEFINES + (self.form.options["immediate"] is not None)
        self.require(inputs == self.INPUTS[-1], "the last input must be a register or an immediate, and not both")


@irdl_op_definition
class MoveOp(ImmediateInstruction):
    """Copy a register, a pair or an immediate. With `unset` the value is arbitrary, and counts as unwritten data."""

    name = "trn.move"
    DEFINES: ClassVar[bool] = True
    INPUTS: ClassVar[tuple[int, ...]] = (0, 1)
    traits = traits_def(Signature(options={"immediate": integer(None), "unset": flag()}), Mnemonics("MOVE"))


@irdl_op_definition
class WidenOp(SequencerInstruction):
    """Sign-extend a register into a pair: a MOVE for the low half and an ALU_OP for the high one."""

    name = "trn.widen"
    DEFINES: ClassVar[bool] = True
    INPUTS: ClassVar[tuple[int, ...]] = (1,)
    traits = traits_def(Signature(), Mnemonics("MOVE", "ALU_OP"))


@irdl_op_definition
class AluOp(ImmediateInstruction):
    """`first op second`, wrapped at the width that all its registers share."""

    name = "trn.alu"
    DEFINES: ClassVar[bool] = True
    INPUTS: ClassVar[tuple[int, ...]] = (1, 2)
    traits = traits_def(
        Signature(options={"op": choice(tuple(ALU_OPERATORS)), "immediate": integer(None)}), Mnemonics("ALU_OP")
    )


@irdl_op_definition
class TensorLoadOp(SequencerInstruction):
    """Read one element into a register, or an int64 into a pair."""

    name = "trn.tensor_load"
    DEFINES: ClassVar[bool] = True
    traits = traits_def(Signature(operands={"src": DMA_IN}), Mnemonics("TENSOR_LOAD"))


@irdl_op_definition
class TensorStoreOp(SequencerInstruction):
    """Write a register or a pair to one element."""

    name = "trn.tensor_store"
    INPUTS: ClassVar[tuple[int, ...]] = (1,)
    traits = traits_def(Signature(operands={"dst": DMA_OUT}), Mnemonics("TENSOR_STORE"))


class RankInstruction(SequencerInstruction):
    """An instruction that writes the number of a rank to a register."""

    DEFINES: ClassVar[bool] = True
    traits = traits_def(*nki.RankIdOp.get_traits_of_type(Mnemonics))


@irdl_op_definition
class RankIdOp(RankInstruction):
    """Write the number of the rank that runs it to a register."""

    name = "trn.rank_id"
    traits = traits_def(nki.RankIdOp.signature())


@irdl_op_definition
class RingRankIdOp(RankInstruction):
    """Write to a register the rank whose data has arrived after `iteration_id` steps around the ring."""

    name = "trn.collective_permute_implicit_current_processing_rank_id"
    traits = traits_def(nki.RingRankIdOp.signature())


@irdl_op_definition
class LabelOp(SequencerInstruction):
    """A branch target in its stream. It takes no time."""

    name = "trn.label"
    traits = traits_def(Signature(options={"target": text()}), Mnemonics(), ControlFlow())


@irdl_op_definition
class CompareBranchOp(ImmediateInstruction):
    """Go to the label `target` if `first condition second` holds, at 32 bits."""

    name = "trn.compare_branch"
    INPUTS: ClassVar[tuple[int, ...]] = (1, 2)
    traits = traits_def(
        Signature(options={"condition": choice(tuple(CONDITIONS)), "immediate": integer(None), "target": text()}),
        Mnemonics("COMPARE_BRANCH"),
        ControlFlow(),
    )


@irdl_op_definition
class EventSemaphoreOp(SequencerInstruction):
    """A wait alone. It precedes an instruction that needs more than one wait."""

    name = "trn.event_semaphore"
    traits = traits_def(Signature(), Mnemonics("EVENT_SEMAPHORE"))


@irdl_op_definition
class BarrierOp(SequencerInstruction):
    """A barrier at the edge of a device loop: DRAIN, a rendezvous on semaphore 2, and EVENT_SEMAPHORE_RANGE_CLEAR.

    The engine lets its own instructions complete, then waits until every engine of every core stands at the barrier
    of the same number. All semaphores are zero when they go on. A barrier does not wait for DMAs: waits before it must.
    """

    name = "trn.barrier"
    traits = traits_def(
        Signature(options={"number": integer()}),
        Mnemonics("DRAIN", "EVENT_SEMAPHORE", "EVENT_SEMAPHORE_RANGE_CLEAR"),
        ControlFlow(),
    )


@irdl_op_definition
class ActTableLoadOp(Instruction):
    """Load a set of activation functions into the Scalar engine."""

    name = "trn.act_table_load"
    traits = traits_def(Signature(options={"table": text()}), Mnemonics("ACT_TABLE_LOAD"))
