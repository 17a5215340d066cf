"""Rules of copies, fills and element-wise arithmetic."""

from math import prod

from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule
from nki_compiler.passes.verify.rules.operators import bit_operands, operator, stage
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.operators import ARITHMETIC, BINARY, BITWISE

_INT32_RANGE = (-(2**31), 2**31 - 1)
_PATTERN_PAIRS = 4


def is_whole(value: float) -> bool:
    return isinstance(value, int) or value.is_integer()


def int32_options(call: Call, *names: str) -> Findings:
    for name in names:
        yield from call.within(name, *_INT32_RANGE)


def constant_for(call: Call, name: str) -> Findings:
    """A constant that is written to `dst` as it is must be of `dst`'s kind."""
    dst, value = call["dst"], call.option(name)
    if dst.dtype.kind == "packed" and value != 0:
        yield Finding("option-value", f"{dst} is {dst.dtype}, which can be filled only with 0, not {value}")
    elif dst.dtype.is_integer and not is_whole(value):
        help = "pass an int, or use a float tile"
        yield Finding("option-value", f"`{name}` is {value}, but {dst} is {dst.dtype} and holds whole numbers", help)


def affine_pattern(call: Call) -> Findings:
    pattern = [list(pair) for pair in call.option("pattern")]
    yield from int32_options(call, "offset", "channel_multiplier")
    if not 1 <= len(pattern) <= _PATTERN_PAIRS or any(count < 1 for _, count in pattern):
        message = f"`pattern` must hold 1 to {_PATTERN_PAIRS} pairs [step, count] with positive counts, not {pattern}"
        yield Finding("option-value", message)
    elif any(not _INT32_RANGE[0] <= step <= _INT32_RANGE[1] for step, _ in pattern):
        yield Finding("option-value", f"the steps of `pattern` must fit int32, and those of {pattern} do not")
    else:
        yield from call.free_size(call["dst"], prod(count for _, count in pattern), f"the counts of {pattern}")


def tensor_copy(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    if "packed" in (dst.dtype.kind, src.dtype.kind):
        yield from call.same_dtype(dst, src)


def memset(call: Call) -> Findings:
    yield from constant_for(call, "value")


def tensor_tensor(call: Call) -> Findings:
    yield from operator(call, "op", BINARY | BITWISE - {"invert"}, "an operator of two operands")
    yield from bit_operands(call, "op")
    yield from call.not_both_in_psum("data1", "data2")


def tensor_scalar(call: Call) -> Findings:
    for name, role in (("op0", "operand0"), ("op1", "operand1")):
        yield from operator(call, name, ARITHMETIC | BITWISE | {"bypass"}, "an arithmetic or a bit operator")
        yield from stage(call, name, role)
    first, second = call.option("op0"), call.option("op1")
    if {first, second} & BITWISE and {first, second} & ARITHMETIC:
        message = f"nl.{first} and nl.{second} mix a bit operator with an arithmetic one"
        yield Finding("operator-unsupported", message, "use one `nisa.tensor_scalar` for each")
        return
    for name, role in (("op0", "operand0"), ("op1", "operand1")):
        tile, constant = call.get(role), call.option(role)
        if call.option(name) in BITWISE:
            yield from bit_operands(call, name)
            if constant is not None and not (is_whole(constant) and _INT32_RANGE[0] <= constant < 2**32):
                yield Finding("option-value", f"`{role}` is {constant}, but a bit operator takes an int of 32 bits")
        elif tile and tile.dtype is not FLOAT32:
            yield Finding(
                "operand-dtype",
                f"{tile} is {tile.dtype}, but the tile operand of an arithmetic operator must be float32",
                "cast it to a float32 tile first, with `nisa.tensor_copy`",
            )


def scalar_tensor_tensor(call: Call) -> Findings:
    yield from operator(call, "op0", ARITHMETIC, "an arithmetic operator")
    yield from stage(call, "op0", "operand0")
    yield from operator(call, "op1", BINARY, "an arithmetic operator of two operands")
    yield from operator(call, "reduce_op", ("add",))
    yield from call.one_of("reduce_cmd", ("reset_reduce", "reduce"))
    yield from call.not_both_in_psum("data", "operand1")


def iota(call: Call) -> Findings:
    yield from affine_pattern(call)


RULES: dict[str, Rule] = {
    rule.__name__: rule for rule in (tensor_copy, memset, tensor_tensor, tensor_scalar, scalar_tensor_tensor, iota)
}
