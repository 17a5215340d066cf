"""Directives for the scheduler and the profiler, and printing from the device."""

from collections.abc import Iterator
from contextlib import contextmanager

from nki_compiler.dialects.nki import DevicePrintOp
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.emission.emit import emit
from nki_compiler.tracer.tensors.tensor import NkiTensor

_RESERVED_IN_LABELS = ",@#|"


@contextmanager
def no_reorder() -> Iterator[None]:
    """Keep the scheduler from reordering the instructions in a `with` block, which cannot contain a device loop."""
    recorder = current_recorder()
    outside = recorder.no_reorder_ops
    recorder.no_reorder_ops = [] if outside is None else outside
    try:
        yield
    finally:
        recorder.no_reorder_ops = outside


def device_print(print_prefix: str, tensor: NkiTensor) -> None:
    """Print `print_prefix` and the tensor's values each time the running kernel reaches this point.

    - Engines: Sync.
    - Memories: SBUF or HBM.
    - Dtypes: any.
    """
    emit(DevicePrintOp, None, tensor=tensor, print_prefix=print_prefix)


def profiler_region_open(label: str, color: str = "") -> None:
    """Start a named region of the profile, which labels the instructions up to `profiler_region_close`.

    Regions can be nested. The label cannot be empty or contain `,`, `@`, `#` or `|`. `color` is ignored.
    """
    recorder = current_recorder()
    if not isinstance(label, str):
        raise TypeError(f"profiler_region_open: label must be a string, not {type(label).__name__}")
    if not label or any(character in label for character in _RESERVED_IN_LABELS):
        raise ValueError(f"a region's label cannot be empty or hold any of {_RESERVED_IN_LABELS!r}, but is {label!r}")
    recorder.regions.append((label, recorder.site().data))


def profiler_region_close() -> None:
    """End the innermost region that `profiler_region_open` started."""
    recorder = current_recorder()
    if recorder.regions:
        recorder.regions.pop()
    else:
        recorder.report("profiler-region", "no profiler region is open")
