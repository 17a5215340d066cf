"""Rules of the loads and stores of scalars and registers."""

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, RuleTable
from nki_compiler.target.dtypes import INT32, INT64

SCALAR_DTYPES = (INT32, INT64)


def _one_element(call: Call) -> Findings:
    operand = call.operands[0]
    if operand.access.size != 1:
        help = "slice out one element, as in `tile[0:1, 0:1]`"
        yield Finding("scalar-tile", f"{operand} has shape {operand.shape}, but must be 1x1", help)


def scalar_load(call: Call) -> Findings:
    operand = call.operands[0]
    yield from _one_element(call)
    if operand.dtype not in SCALAR_DTYPES:
        signed = INT64 if operand.dtype.size == INT64.size else INT32
        help = f"a scalar is signed: make the tile `nl.{signed}`, which is as wide" if operand.dtype.size >= 4 else None
        message = f"{operand} is {operand.dtype}, but a scalar is int32 or int64"
        yield Finding("scalar-tile", message, help if operand.dtype.kind == "uint" else None)


def scalar_store(call: Call) -> Findings:
    yield from scalar_load(call)
    if call.has("literal"):
        yield Finding(
            "scalar-store-constant", f"the value is the Python constant {call.option('literal')}, not a scalar"
        )


def register_load(call: Call) -> Findings:
    operand = call.operands[0]
    yield from _one_element(call)
    if operand.dtype not in NUMBERS:
        yield Finding(
            "scalar-tile",
            f"{operand} is {operand.dtype}, but a register holds one value of up to 32 bits",
            "use a 32-bit tile; an int64 offset into HBM goes through `nisa.scalar_load`",
        )


RULES: RuleTable = {
    nki.ScalarLoadOp: scalar_load,
    nki.ScalarStoreOp: scalar_store,
    nki.RegisterLoadOp: register_load,
    nki.RegisterStoreOp: register_load,
}
