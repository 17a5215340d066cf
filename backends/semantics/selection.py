"""Instructions that choose between two values, element by element."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.accumulators import epilogue
from nki_compiler.backends.semantics.casts import conversion, convert, float32_of, literal
from nki_compiler.backends.semantics.elementwise import affine_values
from nki_compiler.backends.semantics.operands import Builder, Function, Reader, Views, cast_reader, cast_writer, reader
from nki_compiler.backends.semantics.operators import PREDICATES
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.dialects import nki
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Form


def condition_of(form: Form) -> Reader:
    """A reader of the (P, F) mask of the elements for which a selection takes its first value."""
    options = form.options
    if nki.AffineSelectOp.matches(form):
        compare = PREDICATES[options["cmp_op"]]
        return lambda views: compare(affine_values(form), 0)
    if nki.RangeSelectOp.matches(form):
        return _within_bounds(form)
    predicate, test = cast_reader(form, "predicate"), np.equal if options["reverse_pred"] else np.not_equal
    return lambda views: test(predicate(views), 0)


def _within_bounds(form: Form) -> Reader:
    options, count = form.options, form["dst"].free_size
    compare0, compare1 = PREDICATES[options["comp_op0"]], PREDICATES[options["comp_op1"]]
    bound0, bound1, start = reader(form, "bound0"), reader(form, "bound1"), float32_of(options["range_start"])

    def condition(views: Views) -> Array:
        positions = start + np.arange(count, dtype=np.float32)
        within: Array = compare0(positions, bound0(views)) & compare1(positions, bound1(views))
        return within

    return condition


def affine_select(form: Form) -> Function:
    dtype, condition, write = form["dst"].dtype, condition_of(form), cast_writer(form)
    on_true = cast_reader(form, "on_true_tile", conversion(form["on_true_tile"].dtype, dtype))
    on_false = float32_of(form.options["on_false_value"]).reshape(1)
    return lambda state, *views: write(
        views, np.where(condition(views), on_true(views), convert(on_false, FLOAT32, dtype))
    )


def _select_and_reduce(form: Form, true_role: str, false_role: str) -> Function:
    condition, finish = condition_of(form), epilogue(form)
    on_true, on_false = reader(form, true_role), reader(form, false_role)
    return lambda state, *views: finish(
        state, views, np.ascontiguousarray(np.where(condition(views), on_true(views), on_false(views)))
    )


def range_select(form: Form) -> Function:
    return _select_and_reduce(form, "on_true_tile", "on_false_value")


def select_reduce(form: Form) -> Function:
    return _select_and_reduce(form, "on_true", "on_false")


def tensor_copy_predicated(form: Form) -> Function:
    dst, condition = form["dst"], condition_of(form)
    src = cast_reader(form, "src", conversion(form["src"].dtype, dst.dtype)) if "src" in form.roles else None
    constant = literal(form.options["src"] if src is None else 0, dst.dtype)

    def run(state: CoreState, *views: Array) -> None:
        values = constant if src is None else src(views).reshape(dst.shape)
        np.copyto(views[0], values, where=condition(views).reshape(dst.shape))

    return run


SEMANTICS: dict[str, Builder] = {
    builder.__name__: builder for builder in (affine_select, range_select, select_reduce, tensor_copy_predicated)
}
