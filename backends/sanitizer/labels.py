"""Labels, which say which element of which instruction instance made a NaN or an infinity.

A label is a 32-bit tag. Labels count down, so where the rules join several by their maximum, the earliest wins.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.sanitizer.propagation import move_tags, words_of
from nki_compiler.backends.sanitizer.report import Instance
from nki_compiler.backends.sanitizer.shadow import Shadow, bytes_of
from nki_compiler.target.forms import Form

NO_LABEL, GIVEN = 0, 1
"""GIVEN marks a NaN or an infinity that is no finding, such as one of the kernel's input."""

_FIRST_LABEL = (1 << 32) - 1
_SHIFTS = (0, 8, 16, 24)


class Source(NamedTuple):
    """An instruction instance that made NaNs, or whose cast overflowed."""

    code: str
    instance: Instance
    rank: int


class Explanation(NamedTuple):
    """The part of a finding that needs the operands of its instruction."""

    message: str
    notes: list[str]


class Sources:
    """Allocates the labels of one run, for all ranks. A run that repeats it allocates the same ones."""

    def __init__(self, wanted: Collection[int] = ()) -> None:
        """The run explains the `wanted` labels. Keeping the operands of every source would take too much memory."""
        self.explanations: dict[int, Explanation] = {}
        self.sources: list[Source] = []
        self._wanted, self._used = wanted, 0
        self._starts: list[int] = []
        """For each source, the number of labels that were in use before it."""

    def assign(
        self, labels: Array, chosen: Array, source: Source, explain: Callable[[tuple[int, ...]], Explanation]
    ) -> None:
        """Give each chosen element of `labels` a new label. `explain` takes the index of an element."""
        count, first = int(np.count_nonzero(chosen)), _FIRST_LABEL - self._used
        if not count or first - count < GIVEN:
            return
        labels[chosen] = np.arange(first, first - count, -1)
        self.sources.append(source)
        self._starts.append(self._used)
        self._used += count
        for label in self._wanted:
            if first - count < label <= first:
                self.explanations[label] = explain(tuple(np.argwhere(chosen)[first - label].tolist()))

    def positions_of(self, labels: Array) -> Array:
        """The position in `sources` of each label's source."""
        return np.asarray(np.searchsorted(self._starts, _FIRST_LABEL - labels.astype(np.int64), "right") - 1)

    def __getitem__(self, label: int) -> Source:
        return self.sources[int(self.positions_of(np.array(label)))]


class LabelMemory:
    """The label of each byte, kept in four shadows. A tensor is identified by its shadow, which its aliases share."""

    def __init__(self) -> None:
        self._planes: dict[Shadow, list[Shadow]] = {}

    def __contains__(self, tensor: Shadow) -> bool:
        return tensor in self._planes

    def load(self, tensor: Shadow, place: Place) -> Array:
        """The label of each element, which is that of the byte with its exponent."""
        labels = np.zeros(place.access.shape, np.uint32)
        for shift, plane in zip(_SHIFTS, self._planes.get(tensor, ())):
            labels |= bytes_of(plane.load(place))[..., -1].astype(np.uint32) << shift
        return labels

    def store(self, tensor: Shadow, place: Place, labels: Array, mask: Array | None) -> None:
        if not (labels > GIVEN).any():
            self.clear(tensor, place, mask)
            return
        labels = labels.reshape(place.access.shape)
        for shift, plane in zip(_SHIFTS, self._planes_of(tensor)):
            plane.store(place, words_of((labels >> shift).astype(np.uint8), place.access.dtype), mask)

    def clear(self, tensor: Shadow, place: Place, mask: Array | None) -> None:
        for plane in self._planes.get(tensor, ()):
            plane.fill(place, NO_LABEL, mask)

    def move(self, form: Form, tensors: Sequence[Shadow], places: Sequence[Place], mask: Array | None) -> None:
        """Follow an instruction that only moves bits. It may move floats through a view of another dtype."""
        source = form.roles.index("src")
        if tensors[source] not in self:
            self.clear(tensors[0], places[0], mask)
            return
        for old, new in zip(self._planes[tensors[source]], self._planes_of(tensors[0])):
            new.store(places[0], move_tags(form, {source: old.load(places[source])}), mask)

    def release(self, tensor: Shadow) -> None:
        self._planes.pop(tensor, None)

    def _planes_of(self, tensor: Shadow) -> list[Shadow]:
        if tensor not in self._planes:
            self._planes[tensor] = [Shadow(tensor.extent, NO_LABEL) for _ in _SHIFTS]
        return self._planes[tensor]
