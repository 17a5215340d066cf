"""Undefined data in what the kernel returns, or in an argument that it writes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nki_compiler.backends.memory import Place
from nki_compiler.backends.sanitizer.contests import Store
from nki_compiler.backends.sanitizer.flow import element_tags
from nki_compiler.backends.sanitizer.report import Moment, Reporter, element_at, first_of
from nki_compiler.backends.sanitizer.tensors import Tracked

_PART_ELEMENTS = 1 << 20


def check_result(tracked: Tracked, place: Place, stores: Sequence[Store], reporter: Reporter, end: Moment) -> None:
    """Judge a returned tensor once the kernel has ended, so that what a later store has mended does not count.

    `stores` are those that wrote undefined data to it.
    """
    for part in _parts(place):
        if (found := _first_undefined(tracked, part, reporter, end)) is None:
            continue
        address, tag = found
        store = next((store for store in reversed(stores) if store.touches(address)), None)
        if store is not None:
            _blame(store, address, tag, reporter)
        element, name = element_at(tracked.tensor, address), tracked.tensor.display_name
        message = f"`{name}` is returned, but nothing has written its element {element}"
        raise reporter.undefined("unwritten-output", reporter.now(0, tracked.tensor.site), message, tag)


def check_argument(tracked: Tracked, stores: Sequence[Store], reporter: Reporter, end: Moment) -> None:
    """An argument can be undefined only where one of `stores` wrote, and it may be too large to look through."""
    for store in reversed(stores):
        tags = element_tags(tracked.load(store.place, reporter, end))
        tags = tags if store.mask is None else tags * store.mask
        if tags.any():
            _blame(store, int(store.place.addresses()[first_of(tags)]), int(tags[first_of(tags)]), reporter)


def _parts(place: Place) -> Iterator[Place]:
    """A large place in slices of its first dim, so that no copy of it all is ever made."""
    access = place.access
    rows = max(1, _PART_ELEMENTS // max(access.free_size, 1))
    if access.partitions <= rows:
        yield place
        return
    step = access.dims[0][0]
    for row in range(0, access.partitions, rows):
        part = access.replace(dims=((step, min(rows, access.partitions - row)), *access.dims[1:]))
        yield Place(part, place.address + row * step * access.dtype.size, place.tensor)


def _first_undefined(tracked: Tracked, place: Place, reporter: Reporter, end: Moment) -> tuple[int, int] | None:
    if tracked.is_clean(place):
        return None
    tags = element_tags(tracked.load(place, reporter, end))
    return (int(place.addresses()[first_of(tags)]), int(tags[first_of(tags)])) if tags.any() else None


def _blame(store: Store, address: int, tag: int, reporter: Reporter) -> None:
    tensor = store.place.tensor
    message = f"this stores unwritten data to element {element_at(tensor, address)} of `{tensor.display_name}`"
    raise reporter.undefined("unwritten-output", store.moment, f"{message}, an output of the kernel", tag)
