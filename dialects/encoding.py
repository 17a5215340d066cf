"""What a form needs from the hardware: room in its instruction's fields, and an activation table.

The limits and the tables are data in `nki_compiler.target`. This module says how each op uses them.
"""

from __future__ import annotations

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import Activation, SplittableTransfer
from nki_compiler.target.activation_tables import TABLES_BY_FUNCTION
from nki_compiler.target.descriptors import fits_one_instruction, operand_fits
from nki_compiler.target.forms import Form


def fits(form: Form) -> bool:
    """Whether the access patterns of a form, with its DGE mode selected, fit the fields of its instruction.

    Static descriptors are a list in memory, so they can hold any pattern. Transposes and transfers between cores have
    another encoding, whose limits the verifier checks.
    """
    if SplittableTransfer.of(form) is not None:
        return form.queue == "static" or fits_one_instruction(form)
    if nki.DmaInstruction.matches(form) or nki.DevicePrintOp.matches(form):
        return True
    return all(map(operand_fits, form.accesses))


def tables_for(form: Form) -> frozenset[str]:
    """The activation tables with which a form can run. The set is empty if it needs no table."""
    if form.engine == "scalar":
        if Activation.of(form) is not None:
            return TABLES_BY_FUNCTION.get(form.options["op"], TABLES_BY_FUNCTION["copy"])
        if nki.TensorScalarOp.matches(form):  # The Scalar engine runs it as the activation `copy`.
            return TABLES_BY_FUNCTION["copy"]
    return frozenset()
