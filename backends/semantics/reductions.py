"""Reductions, scans and statistics."""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.accumulators import accumulator_initializer, epilogue
from nki_compiler.backends.semantics.elementwise import data_path_of
from nki_compiler.backends.semantics.operands import Builder, Function, reader, writer
from nki_compiler.backends.semantics.operators import BASIC_UFUNCS, fold, stage
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.target.forms import Form


def folded_size(form: Form) -> int:
    """The number of trailing elements of `data` that `tensor_reduce` folds into each result."""
    return form["data"].size // max(form["dst"].size, 1)


def tensor_reduce(form: Form) -> Function:
    path, operator, negate = data_path_of(form), form.options["op"], form.options["negate"]
    read, write = reader(form, "data", path), writer(form, "dst", path)
    shape = (form["dst"].size, folded_size(form))

    def run(state: CoreState, *views: Array) -> None:
        result = fold(operator, read(views).reshape(shape))
        write(views, -result if negate else result)

    return run


def tensor_partition_reduce(form: Form) -> Function:
    path, operator = data_path_of(form), form.options["op"]
    read, write = reader(form, "data", path), writer(form, "dst", path)
    return lambda state, *views: write(views, fold(operator, read(views), 0))


def tensor_scalar_reduce(form: Form) -> Function:
    data, operand, finish = reader(form, "data"), reader(form, "operand0"), epilogue(form)
    operator = stage(form.options["op0"], form.options["reverse0"])
    return lambda state, *views: finish(state, views, operator(data(views), operand(views)))


def _inclusive_scan(operator: str, initial: Array, values: Array) -> Array:
    """The scan `s = values[i] op s` along each row, from `s = initial`. The result's first column is `initial`."""
    scan = np.empty((len(values), values.shape[1] + 1), np.float32)
    scan[:, :1], scan[:, 1:] = initial, values
    if operator != "subtract":
        return BASIC_UFUNCS[operator].accumulate(scan, axis=1)
    for column in range(1, scan.shape[1]):
        scan[:, column] -= scan[:, column - 1]
    return scan


def tensor_scalar_cumulative(form: Form) -> Function:
    src, imm0, write = reader(form, "src"), reader(form, "imm0"), writer(form)
    first, operator = stage(form.options["op0"]), form.options["op1"]
    start = accumulator_initializer(form, operator, "imm1")

    def run(state: CoreState, *views: Array) -> None:
        accumulators = start(state, views)
        scan = _inclusive_scan(operator, accumulators, first(src(views), imm0(views)))
        accumulators[...] = scan[:, -1:]
        write(views, scan[:, 1:])

    return run


def tensor_tensor_scan(form: Form) -> Function:
    options, write = form.options, writer(form)
    data0, data1, initial = (reader(form, role) for role in ("data0", "data1", "initial"))
    first, second = stage(options["op0"], options["reverse0"]), stage(options["op1"], options["reverse1"])
    sums = (options["op0"], options["op1"]) == ("multiply", "add")

    def run(state: CoreState, *views: Array) -> None:
        left, right, carried = data0(views), data1(views), initial(views)
        if sums and (left == 1).all():  # a cumulative sum, for which NumPy has a loop with the same roundings
            write(views, _inclusive_scan("add", carried, right)[:, 1:])
            return
        scan, carried = np.empty(left.shape[::-1], np.float32), carried.reshape(-1)
        for column, (a, b) in enumerate(zip(left.T.copy(), right.T.copy())):
            carried = scan[column] = second(first(a, carried), b)
        write(views, scan.T)

    return run


def bn_stats(form: Form) -> Function:
    read, write = reader(form, "data"), writer(form)

    def triple(values: Array) -> list[Array]:
        count = values.shape[1]
        mean = fold("add", values) / max(count, 1)
        return [np.full_like(mean, count), mean, fold("add", np.square(values - mean))]

    def run(state: CoreState, *views: Array) -> None:
        data = read(views)
        even, odd = (data[:, start::2].astype(np.float64, order="C") for start in (0, 1))
        write(views, np.hstack(triple(even) + triple(odd)).astype(np.float32))

    return run


def bn_aggr(form: Form) -> Function:
    read, write = reader(form, "data"), writer(form)

    def run(state: CoreState, *views: Array) -> None:
        data = read(views)
        counts, means, squares = (data[:, start::3].astype(np.float64, order="C") for start in range(3))
        total = fold("add", counts)
        mean = fold("add", counts * means) / total
        variance = fold("add", squares + counts * np.square(means - mean)) / total
        write(views, np.hstack([mean, variance]).astype(np.float32))

    return run


SEMANTICS: dict[str, Builder] = {
    builder.__name__: builder
    for builder in (
        tensor_reduce,
        tensor_partition_reduce,
        tensor_scalar_reduce,
        tensor_scalar_cumulative,
        tensor_tensor_scan,
        bn_stats,
        bn_aggr,
    )
}
