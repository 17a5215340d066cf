"""Instructions that find values or positions."""

from dataclasses import replace

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    SBUF,
    reads,
    writes,
)
from nki_compiler.dialects.schema import Signature, flag, integer, number
from nki_compiler.dialects.traits import Float32Arithmetic, Mnemonics
from nki_compiler.target.dtypes import (
    BFLOAT16,
    FLOAT32,
    INT32,
    UINT16,
    UINT32,
)

_POSITIONS = writes(3, (UINT16, UINT32), paired=False)


@irdl_op_definition
class Max8Op(ComputeInstruction):
    """The 8 largest values of each row."""

    name = "nki.max8"
    traits = traits_def(
        Signature(operands={"dst": writes(3, paired=False), "src": reads(5)}, engines=("vector",)),
        Mnemonics("MAX8"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class NcFindIndex8Op(ComputeInstruction):
    """The positions of 8 values in each row."""

    name = "nki.nc_find_index8"
    traits = traits_def(
        Signature(operands={"dst": _POSITIONS, "data": reads(5), "vals": reads(3, paired=False)}, engines=("vector",)),
        Mnemonics("MATCH_VALUE_LOAD", "FIND_INDEX8"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class NcMatchReplace8Op(ComputeInstruction):
    """Copy each row, and replace 8 given values in it with `imm`."""

    name = "nki.nc_match_replace8"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(5),
                "data": reads(5),
                "vals": reads(3, paired=False),
                "dst_idx": replace(_POSITIONS, rank=5, optional=True),
            },
            options={"imm": number()},
            engines=("vector",),
        ),
        Mnemonics("MATCH_VALUE_LOAD", "MATCH_REPLACE8"),
        Float32Arithmetic(),
    )


@irdl_op_definition
class TopkOp(ComputeInstruction):
    """The largest values of each group of 16 partitions, and their positions."""

    name = "nki.topk"
    traits = traits_def(
        Signature(
            operands={
                "val_dst": writes(3, (BFLOAT16,), SBUF),
                "idx_dst": writes(3, (UINT32,), SBUF),
                "src": reads(4, (BFLOAT16,), SBUF, paired=False),
            },
            options={"n": integer(), "sorted": flag()},
            engines=("gpsimd",),
            since=3,
        ),
        Mnemonics("TOP_K"),
    )


@irdl_op_definition
class NonzeroWithCountOp(ComputeInstruction):
    """The positions of the nonzero values of every 16th partition, and their count."""

    name = "nki.nonzero_with_count"
    traits = traits_def(
        Signature(
            operands={"dst": writes(4, (INT32,), SBUF, paired=False), "src": reads(4, (FLOAT32, INT32), SBUF)},
            options={"index_offset": integer(0), "padding_val": integer(-1)},
            engines=("gpsimd",),
            since=3,
        ),
        Mnemonics("NONZERO_WITH_COUNT"),
    )


@irdl_op_definition
class SequenceBoundsOp(ComputeInstruction):
    """The start and the end of each element's run of equal ids."""

    name = "nki.sequence_bounds"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, (FLOAT32, INT32), SBUF, paired=False),
                "segment_ids": reads(3, (FLOAT32, INT32), SBUF),
            },
            engines=("gpsimd",),
        ),
        Mnemonics("GET_SEQUENCE_BOUNDS"),
    )
