"""The `nki` dialect: a kernel as it was traced, legal or not. docs/ir.md describes its text."""

from xdsl.ir import Dialect, Operation

from nki_compiler.dialects.attributes import ContentsAttr, FormAttr, NumberAttr, NumbersAttr, SiteAttr, TextAttr
from nki_compiler.dialects.nki.activations import Activate2Op, ActivationOp, ActivationReduceOp, ExponentialOp
from nki_compiler.dialects.nki.canonicalization import ConstantMaterializer
from nki_compiler.dialects.nki.elementwise import (
    IotaOp,
    MemsetOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorCopyOp,
    TensorScalarOp,
    TensorTensorOp,
)
from nki_compiler.dialects.nki.gathers import LocalGatherOp, NcNGatherOp, NcStreamShuffleOp
from nki_compiler.dialects.nki.instruction import (
    ComputeInstruction,
    DmaInstruction,
    Instruction,
    SequencerInstruction,
    instructions_of,
    is_instruction,
)
from nki_compiler.dialects.nki.matmul import NcMatmulMxOp, NcMatmulOp, NcTransposeOp, QuantizeMxOp
from nki_compiler.dialects.nki.operands import TensorOperand
from nki_compiler.dialects.nki.randomness import DropoutOp, Rand2Op, RandGetStateOp, RandSetStateOp, RngOp, SetRngSeedOp
from nki_compiler.dialects.nki.reductions import (
    BnAggrOp,
    BnStatsOp,
    TensorPartitionReduceOp,
    TensorReduceOp,
    TensorScalarCumulativeOp,
    TensorScalarReduceOp,
    TensorTensorScanOp,
)
from nki_compiler.dialects.nki.scalars import (
    AddOp,
    BinaryOp,
    CompareOp,
    ConstantOp,
    FloorDivOp,
    ModOp,
    MulOp,
    RegisterAllocOp,
    RegisterMoveOp,
    RegisterReadOp,
    ScalarOp,
    SubOp,
    can_fault,
    literal_of,
    width_of,
)
from nki_compiler.dialects.nki.search import (
    Max8Op,
    NcFindIndex8Op,
    NcMatchReplace8Op,
    NonzeroWithCountOp,
    SequenceBoundsOp,
    TopkOp,
)
from nki_compiler.dialects.nki.selection import AffineSelectOp, RangeSelectOp, SelectReduceOp, TensorCopyPredicatedOp
from nki_compiler.dialects.nki.sequencer import (
    DevicePrintOp,
    LoadInstruction,
    RegisterLoadOp,
    RegisterStoreOp,
    ReturnOp,
    ScalarLoadOp,
    ScalarStoreOp,
    StoreInstruction,
)
from nki_compiler.dialects.nki.structure import (
    BUFFER_OPS,
    LOOP_OPS,
    AllocOp,
    ArgumentOp,
    BufferOp,
    CoreOp,
    ForOp,
    WhileOp,
    cores_of,
    is_loop,
)
from nki_compiler.dialects.nki.transfers import (
    RENDEZVOUS_OPS,
    CoreBarrierOp,
    DmaComputeOp,
    DmaCopyOp,
    DmaTransposeOp,
    SendrecvComputeOp,
    SendrecvOp,
)
from nki_compiler.dialects.nki.types import REGISTER, Buffer, BufferType, RegisterType, buffer_of, buffer_type

__all__ = [
    "BUFFER_OPS",
    "INSTRUCTIONS",
    "INSTRUCTION_OPS",
    "LOOP_OPS",
    "MEETING_OPS",
    "NKI",
    "REGISTER",
    "RENDEZVOUS_OPS",
    "Activate2Op",
    "ActivationOp",
    "ActivationReduceOp",
    "AddOp",
    "AffineSelectOp",
    "AllocOp",
    "ArgumentOp",
    "BinaryOp",
    "BnAggrOp",
    "BnStatsOp",
    "Buffer",
    "BufferOp",
    "BufferType",
    "CompareOp",
    "ComputeInstruction",
    "ConstantOp",
    "CoreBarrierOp",
    "CoreOp",
    "DevicePrintOp",
    "DmaComputeOp",
    "DmaCopyOp",
    "DmaInstruction",
    "DmaTransposeOp",
    "DropoutOp",
    "ExponentialOp",
    "FloorDivOp",
    "ForOp",
    "Instruction",
    "IotaOp",
    "LoadInstruction",
    "LocalGatherOp",
    "Max8Op",
    "MemsetOp",
    "ModOp",
    "MulOp",
    "NcFindIndex8Op",
    "NcMatchReplace8Op",
    "NcMatmulMxOp",
    "NcMatmulOp",
    "NcNGatherOp",
    "NcStreamShuffleOp",
    "NcTransposeOp",
    "NonzeroWithCountOp",
    "QuantizeMxOp",
    "Rand2Op",
    "RandGetStateOp",
    "RandSetStateOp",
    "RangeSelectOp",
    "ReciprocalOp",
    "RegisterAllocOp",
    "RegisterLoadOp",
    "RegisterMoveOp",
    "RegisterReadOp",
    "RegisterStoreOp",
    "RegisterType",
    "ReturnOp",
    "RngOp",
    "ScalarLoadOp",
    "ScalarOp",
    "ScalarStoreOp",
    "ScalarTensorTensorOp",
    "SelectReduceOp",
    "SendrecvComputeOp",
    "SendrecvOp",
    "SequenceBoundsOp",
    "SequencerInstruction",
    "SetRngSeedOp",
    "StoreInstruction",
    "SubOp",
    "TensorCopyOp",
    "TensorCopyPredicatedOp",
    "TensorOperand",
    "TensorPartitionReduceOp",
    "TensorReduceOp",
    "TensorScalarCumulativeOp",
    "TensorScalarOp",
    "TensorScalarReduceOp",
    "TensorTensorOp",
    "TensorTensorScanOp",
    "TopkOp",
    "WhileOp",
    "buffer_of",
    "buffer_type",
    "can_fault",
    "cores_of",
    "instructions_of",
    "is_instruction",
    "is_loop",
    "literal_of",
    "width_of",
]

_OPS = [
    op for op in list(globals().values()) if isinstance(op, type) and issubclass(op, Operation) and "name" in vars(op)
]

INSTRUCTIONS: dict[str, type[Instruction]] = {op.kind(): op for op in _OPS if issubclass(op, Instruction)}
"""The op class of each kind of form."""
INSTRUCTION_OPS = frozenset(INSTRUCTIONS.values())
MEETING_OPS = RENDEZVOUS_OPS
"""An alias that released programs may use."""

NKI = Dialect(
    "nki",
    _OPS,
    [BufferType, RegisterType, ContentsAttr, FormAttr, NumberAttr, NumbersAttr, SiteAttr, TextAttr],
    [ConstantMaterializer()],
)
