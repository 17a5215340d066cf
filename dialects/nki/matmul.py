"""Matrix products, transposes and MX quantisation.

`accumulate` is unset in a traced product that leaves the choice to PSUM's written bits. Lowering makes it True or
False. Where a product adds to some elements and is the first to write others, it is True, and `overwrite` lists
those others as [first row, end row, first column, end column] of `dst` with its free dims flattened.
"""

from dataclasses import replace

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    BITS,
    PACKED,
    PSUM,
    SBUF,
    reads,
    writes,
)
from nki_compiler.dialects.schema import Operand, Signature, choice, flag, integers, rows
from nki_compiler.dialects.traits import Float32Arithmetic, Mnemonics, OverwritesDestination
from nki_compiler.target.dtypes import (
    BFLOAT16,
    FLOAT8_E4M3FN_X4,
    FLOAT8_E5M2_X4,
    FLOAT8_E8M0FNU,
    FLOAT16,
    FLOAT32,
    UINT8,
)

_FACTOR = reads(4, None, SBUF, indirect=True, paired=False)
_MX_FACTOR = reads(5, PACKED, SBUF, indirect=True, paired=False)
_MX_SCALE = Operand(memories=SBUF, dtypes=(FLOAT8_E8M0FNU, UINT8), indirect=True, aligned=False)


@irdl_op_definition
class NcMatmulOp(ComputeInstruction):
    """`dst (+)= stationary.T @ moving`"""

    name = "nki.nc_matmul"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, None, PSUM, indirect=True, paired=False),
                "stationary": _FACTOR,
                "moving": _FACTOR,
            },
            crosses_partitions=True,
            register_patterns=True,
            options={
                "is_stationary_onezero": flag(),
                "is_moving_onezero": flag(),
                "is_transpose": flag(),
                "accumulate": flag(None),
                "tile_position": integers(()),
                "tile_size": integers(()),
                "perf_mode": choice(("none", "double_row"), "none"),
                "overwrite": rows(4, ()),
            },
            engines=("tensor",),
        ),
        Mnemonics("LDWEIGHTS", "MATMUL"),
        OverwritesDestination(),
    )


@irdl_op_definition
class NcMatmulMxOp(ComputeInstruction):
    """The product `stationary.T @ moving` of MX operands, each with its scales."""

    name = "nki.nc_matmul_mx"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(4, (FLOAT32, BFLOAT16), PSUM, indirect=True, paired=False),
                "stationary": _MX_FACTOR,
                "moving": _MX_FACTOR,
                "stationary_scale": _MX_SCALE,
                "moving_scale": _MX_SCALE,
            },
            crosses_partitions=True,
            options={
                "accumulate": flag(None),
                "tile_position": integers(()),
                "tile_size": integers(()),
                "overwrite": rows(4, ()),
            },
            engines=("tensor",),
            since=4,
        ),
        Mnemonics("LDWEIGHTS_MX", "MATMUL_MX"),
    )


@irdl_op_definition
class NcTransposeOp(ComputeInstruction):
    """Swap the partitions with the flattened free dims."""

    name = "nki.nc_transpose"
    traits = traits_def(
        Signature(
            operands={"dst": writes(2, BITS, paired=False), "data": reads(5, BITS, paired=False)},
            crosses_partitions=True,
            engines=("tensor", "vector"),
        ),
        Mnemonics(
            "LDWEIGHTS", "MATMUL", special=lambda form: ("STREAM_TRANSPOSE",) if form.engine == "vector" else None
        ),
        OverwritesDestination(),
        Float32Arithmetic("converting"),
    )


@irdl_op_definition
class QuantizeMxOp(ComputeInstruction):
    """Turn 16-bit floats into packed float8 values and their scales."""

    name = "nki.quantize_mx"
    traits = traits_def(
        Signature(
            operands={
                "dst": writes(5, (FLOAT8_E4M3FN_X4, FLOAT8_E5M2_X4), SBUF, paired=False),
                "src": reads(4, (FLOAT16, BFLOAT16), SBUF, paired=False),
                "dst_scale": replace(_MX_SCALE, written=True, indirect=False),
            },
            crosses_partitions=True,
            engines=("vector",),
            since=4,
        ),
        Mnemonics("QUANTIZE_MX"),
    )
