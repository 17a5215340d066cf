"""Gathers and shuffles on chip."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import IN, OUT, SBUF_IN, SBUF_OUT
from nki_compiler.dialects.schema import Signature, integer, integers


@irdl_op_definition
class NcNGatherOp(ComputeInstruction):
    """Gather within each partition."""

    name = "nki.nc_n_gather"
    traits = traits_def(Signature(operands={"dst": SBUF_OUT, "data": SBUF_IN, "indices": SBUF_IN}, engines=("gpsimd",)))


@irdl_op_definition
class LocalGatherOp(ComputeInstruction):
    """Gather with one list of indices for each group of 16 partitions."""

    name = "nki.local_gather"
    traits = traits_def(
        Signature(
            operands={"dst": SBUF_OUT, "src_buffer": SBUF_IN, "index": SBUF_IN},
            options={"num_elem_per_idx": integer(1), "num_valid_indices": integer(None)},
            engines=("gpsimd",),
        )
    )


@irdl_op_definition
class NcStreamShuffleOp(ComputeInstruction):
    """Move rows within each quadrant."""

    name = "nki.nc_stream_shuffle"
    traits = traits_def(
        Signature(operands={"dst": OUT, "src": IN}, options={"shuffle_mask": integers()}, engines=("vector",))
    )
