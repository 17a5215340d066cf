"""Reports undefined data in a returned tensor, or in an argument that the kernel writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nki_compiler.backends.memory import Place
from nki_compiler.backends.sanitizer.propagation import element_tags
from nki_compiler.backends.sanitizer.race_state import MemoryAccess
from nki_compiler.backends.sanitizer.report import Instance, Reporter, element_at, first_nonzero
from nki_compiler.backends.sanitizer.tensors import TrackedTensor

_CHUNK_ELEMENTS = 1 << 20


def check_result(
    tracked: TrackedTensor, place: Place, stores: Sequence[MemoryAccess], reporter: Reporter, end: Instance
) -> None:
    """Check a returned tensor at the end of the run, so that undefined data which was overwritten does not count.

    `stores` are the stores that wrote undefined data to it.
    """
    for chunk in chunks_of(place):
        if (found := _first_undefined(tracked, chunk, reporter, end)) is None:
            continue
        address, tag = found
        store = next((store for store in reversed(stores) if store.touches(address)), None)
        if store is not None:
            _report_store(store, address, tag, reporter)
        element, name = element_at(tracked.tensor, address), tracked.tensor.display_name
        message = f"`{name}` is returned, but nothing has written its element {element}"
        raise reporter.undefined("unwritten-output", reporter.now(0, tracked.tensor.site), message, tag)


def check_argument(tracked: TrackedTensor, stores: Sequence[MemoryAccess], reporter: Reporter, end: Instance) -> None:
    """Check an argument. Only the places of `stores` can be undefined, so the rest of it is not scanned."""
    for store in reversed(stores):
        tags = element_tags(tracked.load(store.place, reporter, end))
        tags = tags if store.mask is None else tags * store.mask
        if tags.any():
            _report_store(
                store, int(store.place.addresses()[first_nonzero(tags)]), int(tags[first_nonzero(tags)]), reporter
            )


def chunks_of(place: Place) -> Iterator[Place]:
    """Split a large place along its first dim, so that its tags are never copied all at once."""
    access = place.access
    rows = max(1, _CHUNK_ELEMENTS // max(access.free_size, 1))
    if access.partitions <= rows:
        yield place
        return
    step = access.dims[0][0]
    for row in range(0, access.partitions, rows):
        chunk = access.replace(dims=((step, min(rows, access.partitions - row)), *access.dims[1:]))
        yield Place(chunk, place.address + row * step * access.dtype.size, place.tensor)


def _first_undefined(tracked: TrackedTensor, place: Place, reporter: Reporter, end: Instance) -> tuple[int, int] | None:
    if tracked.is_defined(place):
        return None
    tags = element_tags(tracked.load(place, reporter, end))
    return (int(place.addresses()[first_nonzero(tags)]), int(tags[first_nonzero(tags)])) if tags.any() else None


def _report_store(store: MemoryAccess, address: int, tag: int, reporter: Reporter) -> None:
    tensor = store.place.tensor
    message = f"this stores unwritten data to element {element_at(tensor, address)} of `{tensor.display_name}`"
    raise reporter.undefined("unwritten-output", store.instance, f"{message}, an output of the kernel", tag)
