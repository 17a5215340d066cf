"""Matrix multiplications and transposes.

A matmul has three steps, which are separate functions so that a backend can cache or batch them: `matrix_conversion`
converts an operand to a matrix, `product` multiplies two matrices, and `psum_writer` writes the result to PSUM.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nki_compiler.backends.semantics.casts import Cast, conversion, narrowing, round_to_tfloat32, widening
from nki_compiler.backends.semantics.operands import Builder, Function, cast_reader, cast_writer
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.backends.semantics.systolic import EXACT_MATMULS, systolic_product
from nki_compiler.target.dtypes import FLOAT32, TFLOAT32
from nki_compiler.target.forms import Form


def is_matrix(array: Array) -> bool:
    """Whether BLAS can take a float32 array without a copy. The row stride does not affect a product's bits."""
    if array.ndim != 2:
        return False
    row_stride, stride = array.strides
    return stride == 4 and row_stride >= 4 * array.shape[1] and array.flags.aligned


def matrix_shape(form: Form, role: str) -> tuple[int, int]:
    """The (contracted, free) shape of an operand. `double_row` also contracts the first free dim."""
    access, folded = form[role], 2 if form.options.get("perf_mode") == "double_row" else 1
    return access.partitions * folded, access.free_size // folded


def matrix_conversion(form: Form, role: str) -> Cast:
    """The cast from a view of `stationary` or `moving` to the matrix that `product` takes, without a needless copy."""
    dtype, shape = form[role].dtype, matrix_shape(form, role)
    widen = widening(dtype)
    if dtype is TFLOAT32:
        return lambda view: round_to_tfloat32(widen(view)).reshape(shape)
    if dtype is FLOAT32 and form[role].shape == shape:
        return lambda view: view if is_matrix(view) else widen(view)
    return lambda view: widen(view).reshape(shape)


def product(stationary: Array, moving: Array, out: Array | None = None) -> Array:
    """`stationary.T @ moving`. Each argument must pass `is_matrix`."""
    rows, columns = stationary.shape[1], moving.shape[1]
    if rows == 1 or columns == 1:  # BLAS's routines for vectors sum in an order that depends on the strides
        result: Array = np.matmul(stationary.copy().T, moving.copy())
        if out is not None:
            out[...] = result
    elif rows == columns and np.may_share_memory(stationary[0, :1], moving[0, :1]):
        result = np.matmul(stationary.T, moving.copy(), out=out)  # NumPy has another routine for x.T @ x
    else:
        result = np.matmul(stationary.T, moving, out=out)
    return result


def psum_writer(form: Form) -> Callable[[Array, Array], None]:
    """A function that writes or adds a product to the view of `dst`. A bfloat16 PSUM is rounded every time."""
    dst, accumulate, overwrite = form["dst"], form.options["accumulate"], form.options["overwrite"]
    shape, widen, narrow = dst.shape, widening(dst.dtype), narrowing(dst.dtype)

    def add_in_place(view: Array, result: Array) -> None:
        np.add(view, result.reshape(shape), out=view)

    def write(view: Array, result: Array) -> None:
        total = widen(view).reshape(result.shape) + result if accumulate else result
        for top, bottom, left, right in overwrite:
            total[top:bottom, left:right] = result[top:bottom, left:right]
        view[...] = narrow(total).reshape(shape)

    return add_in_place if accumulate and not overwrite and dst.dtype is FLOAT32 else write


def _transpose(form: Form, role: str) -> Function:
    read = cast_reader(form, role, conversion(form[role].dtype, form["dst"].dtype))
    write = cast_writer(form)
    return lambda state, *views: write(views, read(views).T)


def is_transpose(form: Form) -> bool:
    """Whether an `nc_matmul` is a transpose, which only moves bits."""
    return bool(form.options["is_transpose"]) and form["dst"].size == form["stationary"].size


def nc_matmul(form: Form) -> Function:
    """`tile_position` and `tile_size` affect only timing: a tile of the array computes the same values as all of it."""
    if is_transpose(form):
        return _transpose(form, "stationary")
    left, right = form.roles.index("stationary"), form.roles.index("moving")
    stationary, moving, write_psum = (
        matrix_conversion(form, "stationary"),
        matrix_conversion(form, "moving"),
        psum_writer(form),
    )
    direct = form["dst"].dtype is FLOAT32 and not form.options["accumulate"]

    lanes = (form["moving"].partitions, matrix_shape(form, "moving")[0] // form["moving"].partitions, -1)

    def run(state: CoreState, *views: Array) -> None:
        if EXACT_MATMULS.get():
            factors = stationary(views[left]).reshape(lanes), moving(views[right]).reshape(lanes)
            write_psum(views[0], systolic_product(*factors))
        elif direct and is_matrix(views[0]):
            product(stationary(views[left]), moving(views[right]), views[0])
        else:
            write_psum(views[0], product(stationary(views[left]), moving(views[right])))

    return run


def nc_transpose(form: Form) -> Function:
    return _transpose(form, "data")


SEMANTICS: dict[str, Builder] = {"nc_matmul": nc_matmul, "nc_transpose": nc_transpose}
