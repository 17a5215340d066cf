"""Copies, fills and element-wise arithmetic."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.accumulators import epilogue
from nki_compiler.backends.semantics.casts import convert, float32_of, literal
from nki_compiler.backends.semantics.operands import (
    BITS,
    FLOATS,
    INTEGERS,
    Builder,
    DataPath,
    Function,
    cast_writer,
    reader,
    writer,
)
from nki_compiler.backends.semantics.operators import BASIC_UFUNCS, fused_multiply_add, scalar_engine_product, stage
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.backends.semantics.transfers import copy
from nki_compiler.target.dtypes import FLOAT32, INT32
from nki_compiler.target.forms import Form
from nki_compiler.target.operators import BITWISE


def data_path_of(form: Form) -> DataPath:
    """The data path of `tensor_tensor`, `tensor_scalar` or a reduction."""
    operators = [form.options.get(name) for name in ("op", "op0", "op1")]
    if not BITWISE.isdisjoint(operators):
        return BITS
    fractional = any(isinstance(form.options.get(name), float) for name in ("operand0", "operand1"))
    inexact = fractional or not {"rsqrt", "reciprocal", "average", "divide"}.isdisjoint(operators)
    return INTEGERS if form.engine == "gpsimd" and form.is_all_int32 and not inexact else FLOATS


def _is_single_ufunc(form: Form, operator: str, roles: tuple[str, ...]) -> bool:
    """Whether the instruction is one ufunc call on its views, without a cast or a reshape."""
    shape = form["dst"].shape
    alike = all(access.dtype is FLOAT32 and access.shape == shape for access in form.accesses)
    return operator in BASIC_UFUNCS and form.roles == roles and alike


def tensor_copy(form: Form) -> Function:
    if form.engine != "scalar" or form["src"].dtype is FLOAT32:
        return copy(form, form.roles.index("src"))
    read, write = reader(form, "src"), writer(form)  # The Scalar engine always converts through float32.
    return lambda state, *views: write(views, read(views))


def memset(form: Form) -> Function:
    value = literal(form.options["value"], form["dst"].dtype)[0]
    return lambda state, dst, *indices: dst.fill(value)


def tensor_tensor(form: Form) -> Function:
    name = form.options["op"]
    if _is_single_ufunc(form, name, ("dst", "data1", "data2")):
        ufunc = BASIC_UFUNCS[name]

        def run(state: CoreState, dst: Array, data1: Array, data2: Array) -> None:
            ufunc(data1, data2, out=dst)

        return run
    path, operator = data_path_of(form), stage(name)
    left, right, write = reader(form, "data1", path), reader(form, "data2", path), writer(form, "dst", path)
    return lambda state, *views: write(views, operator(left(views), right(views)))


def _single_ufunc_tensor_scalar(form: Form) -> Function:
    ufunc, operand = BASIC_UFUNCS[form.options["op0"]], float32_of(form.options["operand0"])

    def run(state: CoreState, dst: Array, data: Array) -> None:
        ufunc(data, operand, out=dst)

    def run_reversed(state: CoreState, dst: Array, data: Array) -> None:
        ufunc(operand, data, out=dst)

    return run_reversed if form.options["reverse0"] else run


def tensor_scalar(form: Form) -> Function:
    """Vector and GpSimd round after each stage. Scalar runs a multiply and an add as an activation, and rounds once."""
    options = form.options
    flushes = form.engine == "scalar" and options["op0"] == "multiply"
    if (
        options["op1"] is None
        and not flushes
        and _is_single_ufunc(form, options["op0"], ("dst", "data"))
        and options["operand0"] is not None
    ):
        return _single_ufunc_tensor_scalar(form)
    path = data_path_of(form)
    data, operand0, operand1 = (reader(form, role, path) for role in ("data", "operand0", "operand1"))
    first, second = stage(options["op0"], options["reverse0"]), stage(options["op1"], options["reverse1"])
    first, write = scalar_engine_product if flushes else first, writer(form, "dst", path)
    if options["op1"] is None:
        return lambda state, *views: write(views, first(data(views), operand0(views)))
    if form.engine == "scalar" and (options["op0"], options["op1"]) == ("multiply", "add"):
        return lambda state, *views: write(views, fused_multiply_add(data(views), operand0(views), operand1(views)))
    return lambda state, *views: write(views, second(first(data(views), operand0(views)), operand1(views)))


def scalar_tensor_tensor(form: Form) -> Function:
    options, finish = form.options, epilogue(form)
    data, operand0, operand1 = (reader(form, role) for role in ("data", "operand0", "operand1"))
    first, second = stage(options["op0"], options["reverse0"]), stage(options["op1"], options["reverse1"])
    return lambda state, *views: finish(state, views, second(first(data(views), operand0(views)), operand1(views)))


def reciprocal(form: Form) -> Function:
    read, write = reader(form, "data"), writer(form)
    return lambda state, *views: write(views, np.reciprocal(read(views)))


def affine_values(form: Form) -> Array:
    """The (P, F) int32 values of the pattern of `iota` or `affine_select`."""
    options = form.options
    values = literal(options["offset"], INT32)
    for step, count in ((options["channel_multiplier"], form["dst"].partitions), *options["pattern"]):
        values = np.add.outer(values, literal(step, INT32) * np.arange(count, dtype=np.int32))
    return values.reshape(form["dst"].partitions, form["dst"].free_size)


def iota(form: Form) -> Function:
    """The values are computed on each run and not cached, since thousands of forms may differ only in their offset."""
    dtype, write = form["dst"].dtype, cast_writer(form)
    if not dtype.is_integer:
        return lambda state, *views: write(views, convert(affine_values(form), INT32, dtype))
    low, high = max(np.iinfo(dtype.numpy).min, -(2**31)), min(np.iinfo(dtype.numpy).max, 2**31 - 1)
    return lambda state, *views: write(views, np.clip(affine_values(form), low, high))


SEMANTICS: dict[str, Builder] = {
    builder.__name__: builder
    for builder in (tensor_copy, memset, tensor_tensor, tensor_scalar, scalar_tensor_tensor, reciprocal, iota)
}
