"""Matrix products, transposes and MX quantisation.

`accumulate` is unset in a traced product that leaves the choice to PSUM's written bits. Lowering makes it True or
False. Where a product adds to some elements and is the first to write others, it is True, and `overwrite` lists
those others as [first row, end row, first column, end column] of `dst` with its free dims flattened.
"""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import IN, OUT, SBUF_IN, SBUF_OUT
from nki_compiler.dialects.schema import Operand, Signature, choice, flag, integers, rows


@irdl_op_definition
class NcMatmulOp(ComputeInstruction):
    """`dst (+)= stationary.T @ moving`"""

    name = "nki.nc_matmul"
    traits = traits_def(
        Signature(
            operands={"dst": Operand(written=True, memories=("psum",)), "stationary": SBUF_IN, "moving": SBUF_IN},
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
        )
    )


@irdl_op_definition
class NcMatmulMxOp(ComputeInstruction):
    """The same product of MX operands, each with its scales."""

    name = "nki.nc_matmul_mx"
    traits = traits_def(
        Signature(
            operands={
                "dst": Operand(written=True, memories=("psum",)),
                "stationary": SBUF_IN,
                "moving": SBUF_IN,
                "stationary_scale": SBUF_IN,
                "moving_scale": SBUF_IN,
            },
            options={
                "accumulate": flag(None),
                "tile_position": integers(()),
                "tile_size": integers(()),
                "overwrite": rows(4, ()),
            },
            engines=("tensor",),
            since=4,
        )
    )


@irdl_op_definition
class NcTransposeOp(ComputeInstruction):
    """Swap the partitions with the flattened free dims."""

    name = "nki.nc_transpose"
    traits = traits_def(Signature(operands={"dst": OUT, "data": IN}, engines=("tensor", "vector")))


@irdl_op_definition
class QuantizeMxOp(ComputeInstruction):
    """Turn 16-bit floats into packed float8 values and their scales."""

    name = "nki.quantize_mx"
    traits = traits_def(
        Signature(operands={"dst": SBUF_OUT, "src": SBUF_IN, "dst_scale": SBUF_OUT}, engines=("vector",), since=4)
    )
