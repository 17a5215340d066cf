"""Helpers for the predictions. Each prediction is in ns, in ns per element or in GB/s."""

from functools import partial

import nki
import nki.isa as nisa
import nki.language as nl

import nki_compiler


def _new_in(memory, *shape, dtype="float32"):
    return nl.ndarray(shape, dtype, memory)


sbuf, psum, hbm = (partial(_new_in, memory) for memory in (nl.sbuf, nl.psum, nl.shared_hbm))


def load(source, dtype=None, **options):
    tile = sbuf(*source.shape, dtype=dtype or source.dtype)
    nisa.dma_copy(dst=tile, src=source, **options)
    return tile


def my_half(rows, step):
    """The first row of each tile in this core's half."""
    half = rows // 2
    return range(nl.program_id(0) * half, (nl.program_id(0) + 1) * half, step)


def build(kernel, *args, **options):
    """Compile a kernel. A kernel must have an output, so one without is given a tensor that costs no instruction."""

    def with_output(*tensors):
        result = kernel(*tensors)
        return hbm(1, 1) if result is None else result

    return nki_compiler.compile(nki.jit(with_output), *args, **options)


def profile(kernel, *args, **options):
    return build(kernel, *args, **options).profile()


def time_of(kernel, *args, lnc=2):
    """The prediction of a whole kernel's time."""
    return lambda: profile(kernel, *args, lnc=lnc).time_ns


def events(timed, kind, *, moving=False):
    """Core 0's events for one kind of instruction. With `moving`, the intervals in which such a DMA moves data."""
    of_kind = (event for event in timed.timeline.events if event.core == 0 and event.op.form.kind == kind)
    return [event for event in of_kind if (event.engine == "dma") == moving]


def latency(event):
    return event.done_ns - event.start_ns


def held(event):
    return event.end_ns - event.start_ns


def interval(runs):
    """The steady-state issue interval: the time between the last two starts."""
    return runs[-1].start_ns - runs[-2].start_ns


def line(name, time_at, small, large):
    """Predictions for the rows `name-base` and `name-slope`, from a line through the times at two sizes."""

    def slope():
        return (time_at(large) - time_at(small)) / (large - small)

    return {f"{name}-base": lambda: time_at(small) - small * slope(), f"{name}-slope": slope}
