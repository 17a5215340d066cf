"""Random numbers, and the state of each engine's generator."""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import ComputeInstruction
from nki_compiler.dialects.nki.vocabulary import IN, OUT, SBUF_IN, VEC, generator
from nki_compiler.dialects.schema import Signature, engine, number


@irdl_op_definition
class RngOp(ComputeInstruction):
    """Fill with random bits."""

    name = "nki.rng"
    traits = traits_def(
        Signature(
            operands={"dst": OUT}, options={"engine": engine("vector")}, engines=("vector", "gpsimd"), state=generator
        )
    )


@irdl_op_definition
class Rand2Op(ComputeInstruction):
    """Fill with uniform values between two bounds."""

    name = "nki.rand2"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "min": VEC, "max": VEC},
            options={"min": number(), "max": number()},
            engines=("vector",),
            since=4,
            state=generator,
        )
    )


@irdl_op_definition
class DropoutOp(ComputeInstruction):
    """Copy, and zero each element with probability `prob`."""

    name = "nki.dropout"
    traits = traits_def(
        Signature(
            operands={"dst": OUT, "data": IN, "prob": VEC},
            options={"prob": number()},
            engines=("vector",),
            state=generator,
        )
    )


@irdl_op_definition
class SetRngSeedOp(ComputeInstruction):
    """Seed the Vector engine's generator."""

    name = "nki.set_rng_seed"
    traits = traits_def(Signature(operands={"src_seeds": IN}, engines=("vector",), state=generator))


@irdl_op_definition
class RandSetStateOp(ComputeInstruction):
    """Load each lane's generator state."""

    name = "nki.rand_set_state"
    traits = traits_def(
        Signature(
            operands={"src_seeds": SBUF_IN},
            options={"engine": engine("gpsimd")},
            engines=("gpsimd", "vector"),
            since=3,
            state=generator,
        )
    )


@irdl_op_definition
class RandGetStateOp(ComputeInstruction):
    """Store each lane's generator state."""

    name = "nki.rand_get_state"
    traits = traits_def(
        Signature(
            operands={"dst": OUT},
            options={"engine": engine("gpsimd")},
            engines=("gpsimd", "vector"),
            since=3,
            state=generator,
        )
    )
