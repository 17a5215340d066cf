"""Rules of copies, fills and element-wise arithmetic."""

from math import prod

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operators import bitwise_operands, operator, stage_operand
from nki_compiler.target.dtypes import FLOAT32, INT32, UINT8, UINT32
from nki_compiler.target.operators import ARITHMETIC, BINARY, BITWISE

_INT32_RANGE = (-(2**31), 2**31 - 1)
_MAX_PATTERN_PAIRS = 4
_ADDRESS_PATTERNS = {
    (INT32, "multiply", None, INT32),
    (INT32, "multiply", "add", INT32),
    (UINT32, "subtract", "less", UINT8),
}
"""The dtype of `data`, `op0`, `op1` and the dtype of `dst` for each form of address arithmetic with constants."""


def _is_integral(value: float) -> bool:
    return isinstance(value, int) or value.is_integer()


def int32_options(call: Call, *names: str) -> Findings:
    for name in names:
        yield from call.expect_in_range(name, *_INT32_RANGE)


def fill_value(call: Call, name: str) -> Findings:
    """Check that the dtype of `dst` can represent the constant option `name`, which is written to it unchanged."""
    dst, value = call["dst"], call.option(name)
    if dst.dtype.kind == "packed" and value != 0:
        yield Finding("option-value", f"{dst} is {dst.dtype}, which can be filled only with 0, not {value}")
    elif dst.dtype.is_integer and not _is_integral(value):
        help = "pass an int, or use a float tile"
        yield Finding("option-value", f"`{name}` is {value}, but {dst} is {dst.dtype} and holds whole numbers", help)


def affine_pattern(call: Call) -> Findings:
    pattern = [list(pair) for pair in call.option("pattern")]
    yield from int32_options(call, "offset", "channel_multiplier")
    if not 1 <= len(pattern) <= _MAX_PATTERN_PAIRS or any(count < 1 for _, count in pattern):
        message = (
            f"`pattern` must hold 1 to {_MAX_PATTERN_PAIRS} pairs [step, count] with positive counts, not {pattern}"
        )
        yield Finding("option-value", message)
    elif any(not _INT32_RANGE[0] <= step <= _INT32_RANGE[1] for step, _ in pattern):
        yield Finding("option-value", f"the steps of `pattern` must fit int32, and those of {pattern} do not")
    else:
        yield from call.expect_free_size(call["dst"], prod(count for _, count in pattern), f"the counts of {pattern}")


def tensor_copy(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    if "packed" in (dst.dtype.kind, src.dtype.kind):
        yield from call.expect_same_dtype(dst, src)


def memset(call: Call) -> Findings:
    yield from fill_value(call, "value")


def tensor_tensor(call: Call) -> Findings:
    yield from operator(call, "op", BINARY | BITWISE - {"invert"}, "an operator of two operands")
    yield from bitwise_operands(call, "op")
    yield from call.expect_not_both_in_psum("data1", "data2")


def tensor_scalar(call: Call) -> Findings:
    for name, role in (("op0", "operand0"), ("op1", "operand1")):
        yield from operator(call, name, ARITHMETIC | BITWISE | {"bypass"}, "an arithmetic or a bit operator")
        yield from stage_operand(call, name, role)
    first, second = call.option("op0"), call.option("op1")
    if {first, second} & BITWISE and {first, second} & ARITHMETIC:
        message = f"nl.{first} and nl.{second} mix a bit operator with an arithmetic one"
        yield Finding("operator-unsupported", message, "use one `nisa.tensor_scalar` for each")
        return
    dst, data = call["dst"], call["data"]
    if first in BITWISE and dst.dtype is not data.dtype and dst.dtype.is_integer and data.dtype.is_integer:
        message = f"{dst} is {dst.dtype} and {data} is {data.dtype}, but nl.{first} does not convert"
        yield Finding("bit-operator-cast", message)
    if is_address_arithmetic(call):
        yield from _address_arithmetic(call)
    for name, role in (("op0", "operand0"), ("op1", "operand1")):
        operand, constant = call.get(role), call.option(role)
        if call.option(name) in BITWISE:
            yield from bitwise_operands(call, name)
            if constant is not None and not (_is_integral(constant) and _INT32_RANGE[0] <= constant < 2**32):
                yield Finding("option-value", f"`{role}` is {constant}, but a bit operator takes an int of 32 bits")
        elif operand and operand.dtype is not FLOAT32:
            yield Finding(
                "operand-dtype",
                f"{operand} is {operand.dtype}, but the tile operand of an arithmetic operator must be float32",
                "cast it to a float32 tile first, with `nisa.tensor_copy`",
            )


def is_address_arithmetic(call: Call) -> bool:
    """Whether the vendor's compiler turns a `tensor_scalar` into GpSimd's instruction for address arithmetic."""
    pattern = (call["data"].dtype, call.option("op0"), call.option("op1"), call["dst"].dtype)
    return pattern in _ADDRESS_PATTERNS and len(call.operands) == 2 and call.form.engine in ("unknown", "gpsimd")


def _address_arithmetic(call: Call) -> Findings:
    dst, data = call["dst"], call["data"]
    what = f"{data.dtype} arithmetic of this form becomes an address instruction"
    help = "pass `engine=nisa.engine.vector`, which computes in float32"
    for operand in (dst, data):
        if operand.dynamic == "indirect":
            yield Finding("dynamic-access", f"{operand} is a view from `indirect`, but {what}, which takes none", help)
        elif not operand.access.slots and len(operand.access.free_dims) == 3:
            message = f"{operand} has 3 free dims that cannot be merged, but {what}, which takes at most 2"
            yield Finding("pattern-rank", message, help)


def scalar_tensor_tensor(call: Call) -> Findings:
    yield from operator(call, "op0", ARITHMETIC, "an arithmetic operator")
    yield from stage_operand(call, "op0", "operand0")
    yield from operator(call, "op1", BINARY, "an arithmetic operator of two operands")
    yield from operator(call, "reduce_op", ("add",))
    yield from call.expect_one_of("reduce_cmd", ("reset_reduce", "reduce"))
    yield from call.expect_not_both_in_psum("data", "operand1")


def iota(call: Call) -> Findings:
    yield from affine_pattern(call)


RULES: RuleTable = {
    nki.TensorCopyOp: tensor_copy,
    nki.MemsetOp: memset,
    nki.TensorTensorOp: tensor_tensor,
    nki.TensorScalarOp: tensor_scalar,
    nki.ScalarTensorTensorOp: scalar_tensor_tensor,
    nki.IotaOp: iota,
}
