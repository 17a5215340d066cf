"""Instructions that move one value between a tensor and a sequencer, print, or end the kernel."""

from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.traits import IsTerminator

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
from nki_compiler.dialects.traits import Mnemonics, RejectsScalarOffset
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import HBM


class LoadInstruction(SequencerInstruction):
    """An instruction that reads one element into a scalar."""

    LOADS: ClassVar[bool] = True

    @property
    def result(self) -> SSAValue:
        return self.results[0]


class StoreInstruction(SequencerInstruction):
    """An instruction that writes a scalar to one element."""

    STORES: ClassVar[bool] = True

    @property
    def value(self) -> SSAValue | None:
        """The scalar that is stored, or None if the op stores a literal."""
        return self.scalars[-1] if len(self.scalars) > self.form.scalar_count else None


@irdl_op_definition
class ScalarLoadOp(LoadInstruction):
    """Read a 1x1 tensor as a scalar of its own width."""

    name = "nki.scalar_load"
    traits = traits_def(Signature(operands={"src": DMA_IN}, engines=ENGINES))


@irdl_op_definition
class ScalarStoreOp(StoreInstruction):
    """Write a scalar to a 1x1 tensor. `literal` holds a Python number that was passed in its place."""

    name = "nki.scalar_store"
    traits = traits_def(Signature(operands={"dst": DMA_OUT}, options={"literal": number(None)}, engines=ENGINES))


@irdl_op_definition
class RegisterLoadOp(LoadInstruction):
    """Read one element of up to 32 bits as an i32: for a register, or as the offset that a 1x1 tile holds."""

    name = "nki.register_load"
    traits = traits_def(Signature(operands={"src": DMA_IN}, engines=ENGINES))


@irdl_op_definition
class RegisterStoreOp(StoreInstruction):
    """Write an i32 to one element of up to 32 bits."""

    name = "nki.register_store"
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
        ),
        Mnemonics("DEVICE_PRINT"),
    )


@irdl_op_definition
class ReturnOp(SequencerInstruction):
    """End a core. Its operands are the tensors that the kernel returns, in order."""

    name = "nki.return"
    traits = traits_def(
        Signature(operands={"result": Operand(memories=HBM, repeated=True, optional=True)}, engines=("sync",)),
        Mnemonics("NOTIFY"),
        IsTerminator(),
        RejectsScalarOffset(),
    )
