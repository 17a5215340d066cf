"""Rules of reductions, scans and statistics."""

from math import prod

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operators import bitwise_operands, operator, stage_operand
from nki_compiler.target.devices import BN_STATS_ELEMENTS
from nki_compiler.target.operators import ARITHMETIC, BINARY, BITWISE, REDUCTIONS

_REDUCE_OPERATORS = ("add", "multiply", "maximum", "minimum")
_REDUCE_COMMANDS = ("reset_reduce", "reduce", "load_reduce")


def tensor_reduce(call: Call) -> Findings:
    data, axes = call["data"], sorted(call.option("axis"))
    yield from operator(call, "op", REDUCTIONS)
    yield from bitwise_operands(call, "op")
    if call.option("negate") and call.option("op") in BITWISE:
        yield Finding("option-value", f"`negate` needs an arithmetic operator, not nl.{call.option('op')}")
    kept = len(data.shape) - len(axes)
    if not axes or kept < 1 or axes != list(range(kept, len(data.shape))):
        help = "reduce the partitions with `nisa.tensor_partition_reduce`, or transpose first" if 0 in axes else None
        message = f"`axis` is {axes}, but must be the last free dims of {data}, which has shape {data.shape}"
        yield Finding("reduce-axis", message, help)
    else:
        yield from call.expect_free_size(call["dst"], prod(data.shape[1:kept]), f"{data.shape} without the axes {axes}")


def tensor_partition_reduce(call: Call) -> Findings:
    dst, data = call["dst"], call["data"]
    yield from operator(call, "op", ("add", "average", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor"))
    yield from bitwise_operands(call, "op")
    if (dst.partitions, dst.free_size) != (1, data.free_size):
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {data} reduces to {(1, data.free_size)}")


def _initial_value(call: Call, name: str, only_for_load: bool) -> Findings:
    yield from call.expect_one_of("reduce_cmd", _REDUCE_COMMANDS)
    command = call.option("reduce_cmd")
    if command == "load_reduce" and not call.has(name):
        yield Finding("option-value", f"`reduce_cmd.load_reduce` needs `{name}`")
    elif command != "load_reduce" and call.has(name) and only_for_load:
        yield Finding("option-value", f"`{name}` is given, but `reduce_cmd` is {command}, not load_reduce")


def tensor_scalar_reduce(call: Call) -> Findings:
    yield from operator(call, "op0", ARITHMETIC, "an arithmetic operator")
    yield from stage_operand(call, "op0", "operand0")
    yield from operator(call, "reduce_op", _REDUCE_OPERATORS)
    yield from call.expect_one_of("reverse0", (False,))
    yield from _initial_value(call, "reduce_init", only_for_load=True)


def tensor_scalar_cumulative(call: Call) -> Findings:
    yield from operator(call, "op0", ARITHMETIC, "an arithmetic operator")
    yield from stage_operand(call, "op0", "imm0")
    yield from operator(call, "op1", (*_REDUCE_OPERATORS, "subtract"))
    yield from _initial_value(call, "imm1", only_for_load=False)


def tensor_tensor_scan(call: Call) -> Findings:
    for name in ("op0", "op1"):
        yield from operator(call, name, BINARY, "an arithmetic operator of two operands")
    yield from call.expect_not_both_in_psum("data0", "data1")


def bn_stats(call: Call) -> Findings:
    data = call["data"]
    yield from call.expect_free_size(call["dst"], 6, "two triples of count, mean and variance")
    if data.free_size > BN_STATS_ELEMENTS:
        yield Finding(
            "operand-size",
            f"{data} has {data.free_size} elements a partition, but at most {BN_STATS_ELEMENTS} fit",
            "run `nisa.bn_stats` on slices, and merge their results with one `nisa.bn_aggr`",
        )


def bn_aggr(call: Call) -> Findings:
    data = call["data"]
    yield from call.expect_free_size(call["dst"], 2, "a mean and a variance")
    if data.free_size % 3:
        yield Finding("operand-size", f"{data} has {data.free_size} elements a partition, which is not a multiple of 3")


RULES: RuleTable = {
    nki.TensorReduceOp: tensor_reduce,
    nki.TensorPartitionReduceOp: tensor_partition_reduce,
    nki.TensorScalarReduceOp: tensor_scalar_reduce,
    nki.TensorScalarCumulativeOp: tensor_scalar_cumulative,
    nki.TensorTensorScanOp: tensor_tensor_scan,
    nki.BnStatsOp: bn_stats,
    nki.BnAggrOp: bn_aggr,
}
