"""Gathers and shuffles on chip."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    BITS,
    SBUF,
    reads,
    writes,
)
from nki_compiler.dialects.schema import Signature, integer, integers
from nki_compiler.dialects.traits import Elementwise, Gather, MaskedWrite, Mnemonics
from nki_compiler.target.devices import GATHER_GROUP
from nki_compiler.target.dtypes import (
    UINT16,
    UINT32,
)
from nki_compiler.target.forms import Form

_GATHER = ("POOL_BUFFER_LOAD", "GATHER")


def _gather_in_groups(form: Form) -> tuple[str, ...]:
    """The engine takes one pair of instructions for each group of indices."""
    return _GATHER * -(-form["indices"].free_size // GATHER_GROUP)


@irdl_op_definition
class NcNGatherOp(ComputeInstruction):
    """Gather within each partition."""

    name = "nki.nc_n_gather"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(5, BITS, SBUF),
                "data": reads(5, BITS, SBUF, paired=False),
                "indices": reads(5, (UINT32,), SBUF),
            },
            engines=("gpsimd",),
        ),
        Mnemonics(*_GATHER, special=_gather_in_groups),
        Gather(table_role="data", index_role="indices"),
    )


@irdl_op_definition
class LocalGatherOp(ComputeInstruction):
    """Gather with one list of indices for each group of 16 partitions."""

    name = "nki.local_gather"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(5, BITS, SBUF),
                "src_buffer": reads(5, BITS, SBUF, paired=False),
                "index": reads(5, (UINT16,), SBUF, paired=False),
            },
            options={"num_elem_per_idx": integer(1), "num_valid_indices": integer(None)},
            engines=("gpsimd",),
        ),
        Mnemonics("INDIRECT_COPY"),
        Gather(table_role="src_buffer", index_role="index"),
    )


@irdl_op_definition
class NcStreamShuffleOp(ComputeInstruction):
    """Move rows within each quadrant."""

    name = "nki.nc_stream_shuffle"
    traits = traits_def(
        Signature(
            operands={"dst": writes(5, BITS, paired=False), "src": reads(5, BITS)},
            crosses_partitions=True,
            options={"shuffle_mask": integers()},
            engines=("vector",),
        ),
        Mnemonics("LOAD_MASK_SELECT", "STREAM_SHUFFLE"),
        Elementwise(),
        MaskedWrite(),
    )
