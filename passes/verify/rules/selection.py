"""Rules of the select instructions, which choose between two values for each element."""

from math import isclose

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.selection import FP32_MIN
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.elementwise import affine_pattern, fill_value
from nki_compiler.passes.verify.rules.operators import operator
from nki_compiler.target.operators import COMPARISONS

_EXACT_IN_FLOAT32 = 2**24


def _running_maximum(call: Call) -> Findings:
    yield from operator(call, "reduce_op", ("maximum",))
    yield from call.expect_one_of("reduce_cmd", ("idle", "reset", "reduce", "reset_reduce"))


def affine_select(call: Call) -> Findings:
    yield from affine_pattern(call)
    yield from operator(call, "cmp_op", COMPARISONS)


def range_select(call: Call) -> Findings:
    yield from _running_maximum(call)
    for name in ("comp_op0", "comp_op1"):
        yield from operator(call, name, COMPARISONS - {"not_equal"})
    yield from call.expect_in_range(
        "range_start", -_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT32 - call["on_true_tile"].free_size
    )
    fill = call.option("on_false_value")
    if not (2 * FP32_MIN < fill < 0 and isclose(fill, FP32_MIN, rel_tol=3e-8)):
        yield Finding(
            "option-value",
            f"`on_false_value` must be {FP32_MIN}, the lowest float32, not {fill}",
            "leave it out; `nisa.affine_select` and `nisa.select_reduce` fill with any value",
        )


def select_reduce(call: Call) -> Findings:
    yield from _running_maximum(call)
    yield from call.expect_not_both_in_psum("predicate", "on_true")


def _constant_source(call: Call) -> Findings:
    """Check that the constant is an int for an integer `dst`, and a float for a float `dst`."""
    dst, value = call["dst"], call.option("src")
    if findings := list(fill_value(call, "src")):
        yield from findings
    elif dst.dtype.kind != "packed" and dst.dtype.is_integer != isinstance(value, int):
        wanted = int(value) if dst.dtype.is_integer else float(value)
        message = f"`src` is the {type(value).__name__} {value}, but {dst} is {dst.dtype}"
        yield Finding("option-value", message, f"write {wanted}: the constant must be of the same kind as `dst`")


def tensor_copy_predicated(call: Call) -> Findings:
    src = call.get("src")
    if src is None:
        yield from _constant_source(call)
        return
    yield from call.expect_same_dtype(call["dst"], src)
    yield from call.expect_not_both_in_psum("src", "predicate")
    if call.option("reverse_pred"):
        help = "invert the predicate with `nisa.tensor_scalar`, `op0=nl.equal` and `operand0=0`"
        yield Finding("option-value", "`reverse_pred` needs a constant as `src`", help)


RULES: RuleTable = {
    nki.AffineSelectOp: affine_select,
    nki.RangeSelectOp: range_select,
    nki.SelectReduceOp: select_reduce,
    nki.TensorCopyPredicatedOp: tensor_copy_predicated,
}
