"""DMA transfers, including the exchanges between the two cores."""

from __future__ import annotations

from functools import reduce

import numpy as np

from nki_compiler.backends.semantics.casts import conversion, narrowing, unsigned, widening
from nki_compiler.backends.semantics.operands import Builder, Function, writer
from nki_compiler.backends.semantics.operators import stage
from nki_compiler.backends.semantics.state import Array, CoreState
from nki_compiler.target.devices import DMA_TRANSPOSE_AXES
from nki_compiler.target.forms import Form
from nki_compiler.target.overlap import Repeats, repeats_of


def _assign(state: CoreState, dst: Array, src: Array) -> None:
    dst[...] = src


def copy(form: Form, source: int) -> Function:
    """Copy the view at position `source` to `dst`, each walked row-major. Equal dtypes keep their bits."""
    dst, src = form.accesses[0], form.accesses[source]
    shape, cast = dst.shape, conversion(src.dtype, dst.dtype)
    bitwise = dst.dtype is src.dtype and len(shape) > 1  # NumPy misses some overlaps between 1-D views.
    if bitwise and shape == src.shape and source == 1 == len(form.roles) - 1 and dst.dtype.numpy.isbuiltin == 1:
        return _assign
    bits = unsigned(dst.dtype)

    def move(state: CoreState, *views: Array) -> None:
        views[0].view(bits)[...] = views[source].view(bits).reshape(shape)

    def convert(state: CoreState, *views: Array) -> None:
        values = cast(views[source]).reshape(shape)
        views[0][...] = values if len(shape) > 1 else values.copy()

    return move if bitwise else convert


def _reduction(form: Form, sources: list[int], operator: str) -> Function:
    """A function that folds the views at the positions `sources`, in order and in float32."""
    terms = [(index, widening(form.accesses[index].dtype)) for index in sources]
    combine, write = stage(operator), writer(form)

    def run(state: CoreState, *views: Array) -> None:
        write(views, np.array(reduce(combine, (widen(views[index]).reshape(-1) for index, widen in terms))))

    return run


def _accumulation_in_order(form: Form, source: int, repeats: Repeats) -> Function:
    """A read-modify-write whose `dst` overlaps itself. Each visit to an element sees the result of the one before."""
    dst, combine = form["dst"], stage(form.options["dst_rmw_op"])
    widen_dst, widen_src, narrow = widening(dst.dtype), widening(form["src"].dtype), narrowing(dst.dtype)

    def run(state: CoreState, *views: Array) -> None:
        totals, terms = views[0].reshape(-1)[repeats.rounds[0]], widen_src(views[source]).reshape(-1)
        for positions in repeats.rounds:
            elements = repeats.elements[positions]
            totals[elements] = narrow(combine(widen_dst(totals[elements]), terms[positions]))
        views[0][...] = totals[repeats.elements].reshape(dst.shape)

    return run


def dma_copy(form: Form) -> Function:
    source = form.roles.index("src")
    if form.options["dst_rmw_op"] is None:
        return copy(form, source)
    if repeats := repeats_of(form["dst"]):
        return _accumulation_in_order(form, source, repeats)
    return _reduction(form, [0, source], form.options["dst_rmw_op"])


def dma_compute(form: Form) -> Function:
    sources = [index for index, role in enumerate(form.roles) if role == "srcs"]
    return _reduction(form, sources, form.options["reduce_op"])


def transpose_axes(form: Form) -> tuple[int, ...]:
    axes: tuple[int, ...] = form.options["axes"] or DMA_TRANSPOSE_AXES[len(form["src"].shape)]
    return axes


def dma_transpose(form: Form) -> Function:
    source, axes = form.roles.index("src"), transpose_axes(form)
    shape, bits = form["dst"].shape, unsigned(form["dst"].dtype)

    def run(state: CoreState, *views: Array) -> None:
        views[0].view(bits)[...] = views[source].view(bits).transpose(axes).reshape(shape)

    return run


def sendrecv(form: Form) -> Function:
    """The last view is the sender's `src`."""
    return copy(form, -1)


def sendrecv_compute(form: Form) -> Function:
    """The last view is the sender's `src`."""
    return _reduction(form, [form.roles.index("src"), -1], form.options["reduce_op"])


SEMANTICS: dict[str, Builder] = {
    builder.__name__: builder for builder in (dma_copy, dma_compute, dma_transpose, sendrecv, sendrecv_compute)
}
