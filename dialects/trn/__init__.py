"""The `trn` dialect: five streams a core, on physical addresses, registers and semaphores. See docs/ir.md."""

from xdsl.ir import Dialect

from nki_compiler.dialects.trn.attributes import (
    Placement,
    PlacementAttr,
    Register,
    Tensor,
    TensorsAttr,
    UpdateAttr,
    WaitAttr,
)
from nki_compiler.dialects.trn.data import DATA_INSTRUCTIONS, ComputeInstruction, DmaInstruction
from nki_compiler.dialects.trn.instruction import Instruction, PlacedOperand
from nki_compiler.dialects.trn.sequencer import (
    ActTableLoadOp,
    AluOp,
    BarrierOp,
    CompareBranchOp,
    EventSemaphoreOp,
    LabelOp,
    MoveOp,
    RankIdOp,
    RankInstruction,
    RingRankIdOp,
    SequencerInstruction,
    TensorLoadOp,
    TensorStoreOp,
    WidenOp,
)
from nki_compiler.dialects.trn.structure import CoreOp, StreamOp, cores_of

__all__ = [
    "INSTRUCTIONS",
    "TRN",
    "ActTableLoadOp",
    "AluOp",
    "BarrierOp",
    "CompareBranchOp",
    "ComputeInstruction",
    "CoreOp",
    "DmaInstruction",
    "EventSemaphoreOp",
    "Instruction",
    "LabelOp",
    "MoveOp",
    "PlacedOperand",
    "Placement",
    "PlacementAttr",
    "RankIdOp",
    "RankInstruction",
    "Register",
    "RingRankIdOp",
    "SequencerInstruction",
    "StreamOp",
    "Tensor",
    "TensorLoadOp",
    "TensorStoreOp",
    "TensorsAttr",
    "UpdateAttr",
    "WaitAttr",
    "WidenOp",
    "cores_of",
]

_OWN: tuple[type[Instruction], ...] = (
    MoveOp,
    WidenOp,
    AluOp,
    TensorLoadOp,
    TensorStoreOp,
    RankIdOp,
    RingRankIdOp,
    LabelOp,
    CompareBranchOp,
    EventSemaphoreOp,
    BarrierOp,
    ActTableLoadOp,
)

INSTRUCTIONS: dict[str, type[Instruction]] = DATA_INSTRUCTIONS | {op.kind(): op for op in _OWN}
"""The op class of each kind of form."""

TRN = Dialect("trn", [CoreOp, StreamOp, *INSTRUCTIONS.values()], [PlacementAttr, TensorsAttr, UpdateAttr, WaitAttr])
