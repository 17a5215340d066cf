"""The instructions that keep their meaning through lowering: one `trn` op for each such `nki` op, of the same name.

One op can stand for a fixed group of machine instructions, as `trn.nc_matmul` does for LDWEIGHTS and MATMUL.
The first of the group has the op's wait, and the last its update. `trn.return` ends the Sync stream.
"""

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects import nki
from nki_compiler.dialects.schema import Signature
from nki_compiler.dialects.traits import InstructionTrait
from nki_compiler.dialects.trn.instruction import Instruction


class ComputeInstruction(Instruction):
    """It reads its inputs when it starts, and writes when it completes.

    A matmul adds to PSUM as it completes, so a chain of them needs no waits.
    """


class DmaInstruction(Instruction):
    """Its engine issues it and goes on. It reads and writes at any time until it completes, in 16 parts."""


def _lowered(source: type[nki.Instruction]) -> type[Instruction]:
    bases = {nki.ComputeInstruction: ComputeInstruction, nki.DmaInstruction: DmaInstruction}
    base = next((lowered for kind, lowered in bases.items() if issubclass(source, kind)), Instruction)
    traits = [trait for trait in source.traits if isinstance(trait, Signature | InstructionTrait)]
    members = {"name": f"trn.{source.kind()}", "traits": traits_def(*traits), "__doc__": source.__doc__}
    return irdl_op_definition(type(source.__name__, (base,), members | {"__module__": __name__}))


DATA_INSTRUCTIONS = {kind: _lowered(op) for kind, op in nki.INSTRUCTIONS.items() if not (op.LOADS or op.STORES)}
