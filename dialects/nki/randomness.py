"""Random numbers, and the state of each engine's generator."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import (
    FLOATS,
    FP32_VEC,
    INTEGERS,
    SBUF,
    generator,
    numbers_except,
    reads,
    writes,
)
from nki_compiler.dialects.schema import Operand, Signature, engine, number
from nki_compiler.dialects.traits import Mnemonics
from nki_compiler.target.dtypes import (
    FLOAT8_E4M3FN,
    FLOAT32,
    INT32,
    UINT32,
)


@irdl_op_definition
class RngOp(ComputeInstruction):
    """Fill with random bits."""

    name = "nki.rng"
    traits = traits_def(
        Signature(
            operands={"dst": writes(5, INTEGERS)},
            options={"engine": engine("vector")},
            engines=("vector", "gpsimd"),
            state=generator,
        ),
        Mnemonics("RNG"),
    )


@irdl_op_definition
class Rand2Op(ComputeInstruction):
    """Fill with uniform values between two bounds."""

    name = "nki.rand2"
    traits = traits_def(
        Signature(
            operands={"dst": writes(4, dtypes=numbers_except(FLOAT8_E4M3FN)), "min": FP32_VEC, "max": FP32_VEC},
            options={"min": number(), "max": number()},
            engines=("vector",),
            since=4,
            state=generator,
        ),
        Mnemonics("RAND2"),
    )


@irdl_op_definition
class DropoutOp(ComputeInstruction):
    """Copy, and zero each element with probability `prob`."""

    name = "nki.dropout"
    traits = traits_def(
        Signature(
            operands={"dst": writes(4), "data": reads(4), "prob": Operand(vector=True, dtypes=FLOATS)},
            options={"prob": number()},
            engines=("vector",),
            state=generator,
        ),
        Mnemonics("DROPOUT"),
    )


@irdl_op_definition
class SetRngSeedOp(ComputeInstruction):
    """Seed the Vector engine's generator."""

    name = "nki.set_rng_seed"
    traits = traits_def(
        Signature(operands={"src_seeds": reads(5, (UINT32, INT32, FLOAT32))}, engines=("vector",), state=generator),
        Mnemonics("SET_RNG_SEED"),
    )


@irdl_op_definition
class RandSetStateOp(ComputeInstruction):
    """Load each lane's generator state."""

    name = "nki.rand_set_state"
    traits = traits_def(
        Signature(
            operands={"src_seeds": reads(2, (UINT32,), SBUF)},
            options={"engine": engine("gpsimd")},
            engines=("gpsimd", "vector"),
            since=3,
            state=generator,
        ),
        Mnemonics("RAND_SET_STATE"),
    )


@irdl_op_definition
class RandGetStateOp(ComputeInstruction):
    """Store each lane's generator state."""

    name = "nki.rand_get_state"
    traits = traits_def(
        Signature(
            operands={"dst": writes(2, (UINT32,))},
            options={"engine": engine("gpsimd")},
            engines=("gpsimd", "vector"),
            since=3,
            state=generator,
        ),
        Mnemonics("RAND_GET_STATE"),
    )
