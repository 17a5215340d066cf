"""Checks for values that an instruction silently changes. Only defined elements that are really written count."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.sanitizer.report import first_nonzero
from nki_compiler.backends.sanitizer.rules import accumulates
from nki_compiler.backends.semantics import CoreState, function_for
from nki_compiler.backends.semantics.activations import argument_of
from nki_compiler.backends.semantics.casts import extremes, widening
from nki_compiler.backends.semantics.elementwise import data_path_of
from nki_compiler.backends.semantics.operands import FLOATS, DataPath, Reader, Views, reader
from nki_compiler.backends.semantics.operators import BASIC_UFUNCS, fold, stage
from nki_compiler.backends.semantics.reductions import folded_size
from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import Activation, Float32Arithmetic
from nki_compiler.target.dtypes import FLOAT32, INT32
from nki_compiler.target.forms import INDEX_SUFFIX, Form

_EXACT_LIMIT = 1 << 24

DOMAINS: Mapping[str, tuple[float, float, str]] = {
    "log": (2.0**-64, 2.0**64, "2^-64 to 2^64"),
    "sqrt": (2.0**-116, 2.0**118, "2^-116 to 2^118"),
    "rsqrt": (2.0**-87, 2.0**97, "2^-87 to 2^97"),
    "reciprocal": (2.0**-42, 2.0**42, "a magnitude of 2^-42 to 2^42"),
    "sin": (-math.pi, math.pi, "-pi to pi"),
    "arctan": (-math.pi / 2, math.pi / 2, "-pi/2 to pi/2"),
}
"""The input range in which each of the Scalar engine's approximations is valid."""

_FLOAT64 = DataPath(
    lambda dtype: lambda array: array.astype(np.float64, order="C"),
    lambda dtype: np.asarray,
    lambda value: np.array(value, np.float64),
)


class Candidate(NamedTuple):
    """The elements of one operand that are a finding if they are defined."""

    code: str
    operand: int
    where: Array
    """A mask in the operand's shape."""
    message: Callable[[tuple[int, ...]], str]


Check = Callable[[Views], Iterator[Candidate]]


def checks_of(form: Form) -> list[Check]:
    """The numeric checks that apply to a form. They run before the instruction does."""
    checks: list[Check] = []
    if Activation.of(form) is not None and form.engine == "scalar" and form.options["op"] in DOMAINS:
        checks.append(_domain_check(form))
    if form.options.get("is_where") and form["dst"].dtype.kind == "float":
        checks.append(_infinite_branch_check(form))
    if _computes_in_float32(form):
        for index, (role, access) in enumerate(form.operands()):
            is_read = not form.written[index] or form.options.get("dst_rmw_op")
            is_data = role != "predicate" and not role.endswith(INDEX_SUFFIX)
            if is_read and is_data and access.dtype.is_integer and access.dtype.size >= 4:
                checks.append(_rounded_input_check(form, index))
        continues_scan = nki.TensorScalarCumulativeOp.matches(form) and form.options["reduce_cmd"] == "reduce"
        if form["dst"].dtype.is_integer and not nki.NcFindIndex8Op.matches(form) and not continues_scan:
            checks.append(_integer_result_check(form))
    elif nki.IotaOp.matches(form) and form["dst"].dtype.is_integer and form["dst"].dtype is not INT32:
        checks.append(_integer_result_check(form))
    return checks


def _computes_in_float32(form: Form) -> bool:
    trait = Float32Arithmetic.of(form)
    if trait is None:
        return False
    if trait.when == "always":
        return True
    if trait.when == "on the float path":
        return data_path_of(form) is FLOATS
    converts = len({access.dtype for access in form.data_accesses}) > 1
    on_scalar = nki.TensorCopyOp.matches(form) and form.engine == "scalar"
    return converts or on_scalar or form.options.get("dst_rmw_op") is not None


def _domain_check(form: Form) -> Check:
    name, argument = form.options["op"], argument_of(form)
    low, high, domain = DOMAINS[name]

    def check(views: Views) -> Iterator[Candidate]:
        values = argument(views).reshape(form["dst"].shape)
        compared = np.abs(values) if name == "reciprocal" else values
        outside = (compared < low) | (compared > high)
        if name == "sqrt":
            outside &= values != 0  # Zero is outside the documented range, but the engine handles it.
        if outside.any():
            yield Candidate(
                "activation-domain",
                0,
                outside,
                lambda at: f"`{name}` is applied to {values[at]!s} at {list(at)}, outside its domain of {domain}",
            )

    return check


def _infinite_branch_check(form: Form) -> Check:
    """The branch `y` of `nl.where` is in `dst` already, and `x` is the source."""
    x, y = reader(form, "src"), reader(form, "dst")

    def check(views: Views) -> Iterator[Candidate]:
        infinite = (np.isinf(x(views)) | np.isinf(y(views))).reshape(form["dst"].shape)
        if infinite.any():
            yield Candidate("where-infinity", 0, infinite, lambda at: f"a branch of nl.where is infinite at {list(at)}")

    return check


def _rounded_input_check(form: Form, index: int) -> Check:
    def check(views: Views) -> Iterator[Candidate]:
        values = views[index]
        least, most = extremes(values)
        if least >= -_EXACT_LIMIT and most <= _EXACT_LIMIT:
            return
        rounded = values.astype(np.float32)
        changed = (rounded.astype(values.dtype) != values) | (rounded >= np.iinfo(values.dtype).max)
        subject = f"of `{form.roles[index]}` is rounded to"
        yield Candidate(
            "integer-rounded",
            index,
            changed,
            lambda at: (
                f"the integer {values[at]} at {list(at)} {subject} {int(rounded[at])} on its way through float32"
            ),
        )

    return check


def _integer_result_check(form: Form) -> Check:
    """The check runs the instruction on a scratch float32 `dst`, to see the values before their cast."""
    dst = form["dst"]
    function = function_for(form.with_accesses([dst.replace(dtype=FLOAT32), *form.accesses[1:]]))
    low, high = np.iinfo(dst.dtype.numpy).min, np.iinfo(dst.dtype.numpy).max
    widen, exact = widening(dst.dtype), _exact_result(form)
    others = [index for index, written in enumerate(form.written) if written and index]
    # An instruction that leaves the accumulators alone can reuse one state. The others get a new one each time.
    state = None if accumulates(form) or nki.TensorScalarCumulativeOp.matches(form) else CoreState()

    def check(views: Views) -> Iterator[Candidate]:
        values = widen(views[0]).reshape(dst.shape)
        scratch = [values, *views[1:]]
        for index in others:
            scratch[index] = scratch[index].copy()
        function(state or CoreState(), *scratch)
        least, most = extremes(values)
        if not low <= least <= most <= high:
            whole = np.rint(values).astype(np.float64)
            yield Candidate(
                "cast-saturated",
                0,
                ~((whole >= low) & (whole <= high)),
                lambda at: (
                    f"{whole[at]:.10g} at {list(at)} does not fit in {dst.dtype}, and becomes {clamp(whole[at])}"
                ),
            )
        if exact is not None and not max(-least, most) < _EXACT_LIMIT:
            exact_values = exact(views).reshape(dst.shape)
            yield Candidate(
                "integer-rounded",
                0,
                (np.abs(exact_values) > _EXACT_LIMIT)
                & (np.abs(exact_values - values) >= 1)
                & (exact_values >= low)
                & (exact_values <= high),
                lambda at: f"the result {exact_values[at]:.0f} at {list(at)} is rounded to {values[at]:.0f} in float32",
            )

    def clamp(value: float) -> int:
        return 0 if math.isnan(value) else int(min(max(value, low), high))

    return check


def _exact_sum(form: Form) -> Reader:
    terms = [index for index, role in enumerate(form.roles) if role in ("src", "srcs")]
    terms += [0] if form.options.get("dst_rmw_op") else []
    return lambda views: reduce(np.add, (views[index].astype(np.float64).reshape(-1) for index in terms))


def _exact_binary(form: Form) -> Reader:
    left, right = reader(form, "data1", _FLOAT64), reader(form, "data2", _FLOAT64)
    return lambda views: stage(form.options["op"])(left(views), right(views))


def _exact_two_stages(form: Form) -> Reader:
    options = form.options
    data, operand0, operand1 = (reader(form, role, _FLOAT64) for role in ("data", "operand0", "operand1"))
    first, second = stage(options["op0"], options["reverse0"]), stage(options["op1"], options["reverse1"])
    return lambda views: second(first(data(views), operand0(views)), operand1(views))


def _exact_reduction(form: Form) -> Reader:
    read, sign = reader(form, "data", _FLOAT64), -1 if form.options["negate"] else 1
    return lambda views: sign * fold(form.options["op"], read(views).reshape(-1, folded_size(form)))


_EXACT_RESULTS: Mapping[str, Callable[[Form], Reader]] = {
    "dma_copy": _exact_sum,
    "dma_compute": _exact_sum,
    "tensor_tensor": _exact_binary,
    "tensor_scalar": _exact_two_stages,
    "scalar_tensor_tensor": _exact_two_stages,
    "tensor_reduce": _exact_reduction,
}
"""The float64 semantics of the basic arithmetic instructions. Other results are not checked for rounding."""


def _exact_result(form: Form) -> Reader | None:
    """A function that computes the result in float64, to find large integers that round although no input does."""
    operators = [form.options.get(name) for name in ("op", "op0", "op1", "reduce_op", "dst_rmw_op")]
    if form.kind in _EXACT_RESULTS and all(operator is None or operator in BASIC_UFUNCS for operator in operators):
        return _EXACT_RESULTS[form.kind](form)
    return None


def first_defined(candidate: Candidate, tags: Array | None, mask: Array | None) -> tuple[int, ...] | None:
    """The candidate's first element that is defined according to `tags` and not skipped according to `mask`."""
    where = candidate.where if tags is None else candidate.where & (tags == 0)
    if mask is not None and mask.size == where.size:
        where = where & mask.reshape(where.shape)
    return first_nonzero(where) if where.any() else None
