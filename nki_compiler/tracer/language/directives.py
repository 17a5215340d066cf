"""Directives for the scheduler and the profiler, and printing from the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real

from nki_compiler.dialects.nki import DevicePrintOp, RegisterStoreOp, ScalarStoreOp
from nki_compiler.tracer.context.recorder import current_recorder
from nki_compiler.tracer.emission.emit import emit, record
from nki_compiler.tracer.language.creation import full
from nki_compiler.tracer.language.memory import ndarray
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.scalars import NkiScalar, VirtualRegister, read_scalar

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


def device_print(print_prefix: str, tensor: NkiTensor | NkiScalar | VirtualRegister | float) -> None:
    """Print the line, the loop trips, `print_prefix` and the values each time the running kernel reaches this point.

    `tensor` may also be a scalar, such as a loop's index, a register or a number. That goes through a one-element tile.

    - Engines: Sync.
    - Memories: SBUF or HBM.
    - Dtypes: any.
    """
    given: object = tensor
    if isinstance(given, Integral | NkiScalar | VirtualRegister):
        value = read_scalar(given, "device_print: tensor")
        is_wide = isinstance(given, NkiScalar) and given.dtype == "int64"
        tile = ndarray((1, 1), "int64" if is_wide else "int32")
        record(ScalarStoreOp if is_wide else RegisterStoreOp, None, {"dst": tile}, stored=value)
        tensor = tile.reshape((1,))
    elif isinstance(given, Real):
        tensor = full((1, 1), float(given), "float32").reshape((1,))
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
