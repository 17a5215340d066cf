"""Instructions that find values or positions."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import IN, OUT, SBUF_IN, SBUF_OUT
from nki_compiler.dialects.schema import Operand, Signature, flag, integer, number


@irdl_op_definition
class Max8Op(ComputeInstruction):
    """The 8 largest values of each row."""

    name = "nki.max8"
    traits = traits_def(Signature(operands={"dst": OUT, "src": IN}, engines=("vector",)))


@irdl_op_definition
class NcFindIndex8Op(ComputeInstruction):
    """The positions of 8 values in each row."""

    name = "nki.nc_find_index8"
    traits = traits_def(Signature(operands={"dst": OUT, "data": IN, "vals": IN}, engines=("vector",)))


@irdl_op_definition
class NcMatchReplace8Op(ComputeInstruction):
    """Copy, with `imm` in the place of 8 values of each row."""

    name = "nki.nc_match_replace8"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "data": IN, "vals": IN, "dst_idx": Operand(written=True, optional=True)},
            options={"imm": number()},
            engines=("vector",),
        )
    )


@irdl_op_definition
class TopkOp(ComputeInstruction):
    """The largest values of each group of 16 partitions, and their positions."""

    name = "nki.topk"
    traits = traits_def(
        Signature(
            operands={"val_dst": SBUF_OUT, "idx_dst": SBUF_OUT, "src": SBUF_IN},
            options={"n": integer(), "sorted": flag()},
            engines=("gpsimd",),
            since=3,
        )
    )


@irdl_op_definition
class NonzeroWithCountOp(ComputeInstruction):
    """The positions of the nonzero values of every 16th partition, and their count."""

    name = "nki.nonzero_with_count"
    traits = traits_def(
        Signature(
            operands={"dst": SBUF_OUT, "src": SBUF_IN},
            options={"index_offset": integer(0), "padding_val": integer(-1)},
            engines=("gpsimd",),
            since=3,
        )
    )


@irdl_op_definition
class SequenceBoundsOp(ComputeInstruction):
    """The start and the end of each element's run of equal ids."""

    name = "nki.sequence_bounds"
    traits = traits_def(Signature(operands={"dst": SBUF_OUT, "segment_ids": SBUF_IN}, engines=("gpsimd",)))
