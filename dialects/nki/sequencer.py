"""Instructions that move one value between a tensor and a sequencer, print, or end the kernel."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import SequencerInstruction
from nki_compiler.dialects.nki.vocabulary import (
    DMA_IN,
    DMA_OUT,
)
from nki_compiler.dialects.schema import (
    Operand,
    Signature,
    number,
    text,
)
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import HBM


@irdl_op_definition
class ScalarLoadOp(SequencerInstruction):
    """Read a 1x1 tensor as a scalar of its own width."""

    name = "nki.scalar_load"
    LOADS: ClassVar[bool] = True
    traits = traits_def(Signature(operands={"src": DMA_IN}, engines=ENGINES))


@irdl_op_definition
class ScalarStoreOp(SequencerInstruction):
    """Write a scalar to a 1x1 tensor. `literal` holds a Python number that was passed in its place."""

    name = "nki.scalar_store"
    STORES: ClassVar[bool] = True
    traits = traits_def(Signature(operands={"dst": DMA_OUT}, options={"literal": number(None)}, engines=ENGINES))


@irdl_op_definition
class RegisterLoadOp(SequencerInstruction):
    """Read one element of up to 32 bits as an i32: for a register, or as the offset that a 1x1 tile holds."""

    name = "nki.register_load"
    LOADS: ClassVar[bool] = True
    traits = traits_def(Signature(operands={"src": DMA_IN}, engines=ENGINES))


@irdl_op_definition
class RegisterStoreOp(SequencerInstruction):
    """Write an i32 to one element of up to 32 bits."""

    name = "nki.register_store"
    STORES: ClassVar[bool] = True
    traits = traits_def(Signature(operands={"dst": DMA_OUT}, engines=ENGINES))


@irdl_op_definition
class DevicePrintOp(SequencerInstruction):
    """Print a tensor while the kernel runs."""

    name = "nki.device_print"
    traits = traits_def(
        Signature(
            operands={"tensor": DMA_IN},
            options={"print_prefix": text()},
            engines=("sync",),
            state=lambda form: ("output",),
        )
    )


@irdl_op_definition
class ReturnOp(SequencerInstruction):
    """End a core. Its operands are the tensors that the kernel returns, in order."""

    name = "nki.return"
    traits = traits_def(
        Signature(operands={"result": Operand(memories=HBM, repeated=True, optional=True)}, engines=("sync",))
    )
