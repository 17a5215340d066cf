"""Rules of reductions, scans and statistics."""

from math import prod

from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule
from nki_compiler.passes.verify.rules.operators import bit_operands, operator, stage
from nki_compiler.target.devices import BN_STATS_ELEMENTS
from nki_compiler.target.operators import ARITHMETIC, BINARY, BITWISE, REDUCTIONS

_FOLDS = ("add", "multiply", "maximum", "minimum")
_COMMANDS = ("reset_reduce", "reduce", "load_reduce")


def tensor_reduce(call: Call) -> Findings:
    data, axes = call["data"], sorted(call.option("axis"))
    yield from operator(call, "op", REDUCTIONS)
    yield from bit_operands(call, "op")
    if call.option("negate") and call.option("op") in BITWISE:
        yield Finding("option-value", f"`negate` needs an arithmetic operator, not nl.{call.option('op')}")
    kept = len(data.shape) - len(axes)
    if not axes or kept < 1 or axes != list(range(kept, len(data.shape))):
        help = "fold the partitions with `nisa.tensor_partition_reduce`, or transpose first" if 0 in axes else None
        message = f"`axis` is {axes}, but must be the last free dims of {data}, which has shape {data.shape}"
        yield Finding("reduce-axis", message, help)
    else:
        yield from call.free_size(call["dst"], prod(data.shape[1:kept]), f"{data.shape} less the axes {axes}")


def tensor_partition_reduce(call: Call) -> Findings:
    dst, data = call["dst"], call["data"]
    yield from operator(call, "op", ("add", "average", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor"))
    yield from bit_operands(call, "op")
    if (dst.partitions, dst.free) != (1, data.free):
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {data} folds into {(1, data.free)}")


def _initial_value(call: Call, name: str, only_then: bool) -> Findings:
    yield from call.one_of("reduce_cmd", _COMMANDS)
    command = call.option("reduce_cmd")
    if command == "load_reduce" and not call.has(name):
        yield Finding("option-value", f"`reduce_cmd.load_reduce` needs `{name}`")
    elif command != "load_reduce" and call.has(name) and only_then:
        yield Finding("option-value", f"`{name}` is given, but `reduce_cmd` is {command}, not load_reduce")


def tensor_scalar_reduce(call: Call) -> Findings:
    yield from operator(call, "op0", ARITHMETIC, "an arithmetic operator")
    yield from stage(call, "op0", "operand0")
    yield from operator(call, "reduce_op", _FOLDS)
    yield from call.one_of("reverse0", (False,))
    yield from _initial_value(call, "reduce_init", only_then=True)


def tensor_scalar_cumulative(call: Call) -> Findings:
    yield from operator(call, "op0", ARITHMETIC, "an arithmetic operator")
    yield from stage(call, "op0", "imm0")
    yield from operator(call, "op1", (*_FOLDS, "subtract"))
    yield from _initial_value(call, "imm1", only_then=False)


def tensor_tensor_scan(call: Call) -> Findings:
    for name in ("op0", "op1"):
        yield from operator(call, name, BINARY, "an arithmetic operator of two operands")
    yield from call.not_both_in_psum("data0", "data1")


def bn_stats(call: Call) -> Findings:
    data = call["data"]
    yield from call.free_size(call["dst"], 6, "two triples")
    if data.free > BN_STATS_ELEMENTS:
        yield Finding(
            "operand-size",
            f"{data} has {data.free} elements a partition, but at most {BN_STATS_ELEMENTS} fit",
            "run `nisa.bn_stats` on slices, and merge their results with one `nisa.bn_aggr`",
        )


def bn_aggr(call: Call) -> Findings:
    data = call["data"]
    yield from call.free_size(call["dst"], 2, "a mean and a variance")
    if data.free % 3:
        yield Finding("operand-size", f"{data} has {data.free} elements a partition, which are not whole triples")


RULES: dict[str, Rule] = {
    rule.__name__: rule
    for rule in (
        tensor_reduce,
        tensor_partition_reduce,
        tensor_scalar_reduce,
        tensor_scalar_cumulative,
        tensor_tensor_scan,
        bn_stats,
        bn_aggr,
    )
}
