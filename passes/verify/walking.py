"""What several verification passes ask of a core."""

from typing import Any

from xdsl.ir import Block

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.target.forms import Form


def instructions_of(block: Block) -> list[tuple[Any, Form]]:
    """The instructions of a block and of the loops inside it, each with its form."""
    return [(op, op.properties["form"].data) for op in all_ops_of(block) if type(op) in nki.INSTRUCTION_OPS]


def is_complete(core: nki.CoreOp) -> bool:
    """False for a trace that an exception cut off: what it lacks may only be missing for that reason."""
    return type(core.block.last_op) is nki.ReturnOp
