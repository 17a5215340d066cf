"""Tracks which bytes of each tensor hold defined data.

The shadow belongs to the tensor and not to its address, so a new tile is unwritten wherever it is placed.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.sanitizer.report import DEFINED, UNWRITTEN, Instance, Origin, Reporter, describe
from nki_compiler.backends.sanitizer.shadow import Shadow, bytes_of
from nki_compiler.dialects.trn import Instruction, Tensor

DEFINED_ROLES = ("argument", "constant")


Rectangle: TypeAlias = tuple[int, int]
"""A size as (rows, bytes per row). In HBM there is one row."""


def rectangle_of(tensor: Tensor) -> Rectangle:
    buffer = tensor.buffer
    return buffer.partitions if buffer.on_chip else 1, buffer.bytes


class TrackedTensor:
    """The definedness state of a tensor that overlaps no other."""

    __slots__ = ("last_writer", "rectangle", "shadow", "tensor", "uses_left")

    def __init__(self, tensor: Tensor, uses: int = 0) -> None:
        self.tensor, self.rectangle = tensor, rectangle_of(tensor)
        self.shadow = Shadow(tensor, DEFINED if tensor.role in DEFINED_ROLES else UNWRITTEN)
        self.uses_left = uses
        self.last_writer: Instruction | None = None

    def is_defined(self, place: Place) -> bool:
        """A quick, conservative test of whether all of a place is defined. `load` gives the exact tags."""
        shadow = self.shadow
        return shadow.base == DEFINED if shadow.space is None else shadow.holds(place, DEFINED)

    def load(self, place: Place, reporter: Reporter, instance: Instance) -> Array:
        """The tags of a place, as words. Bytes that nothing wrote get this tensor as their origin."""
        words, tensor = self.shadow.load(place), self.tensor
        tags = bytes_of(words)
        if (fresh := tags == UNWRITTEN).any():
            description = f"a part of {describe(tensor)} that nothing had written"
            np.putmask(tags, fresh, reporter.tag(tensor.site, lambda: Origin(description)))
        return words

    def store(self, place: Place, words: Array | None, mask: Array | None = None) -> None:
        """Write the tags of a place. If `words` is None, the data is defined."""
        if words is None:
            self.shadow.fill(place, DEFINED, mask)
        else:
            self.shadow.store(place, words, mask)

    def define(self) -> None:
        """Mark the whole tensor as defined."""
        self.shadow.reset(DEFINED)

    def reallocate(self) -> None:
        """Mark the tensor as newly allocated, as at the start of a loop trip."""
        if self.tensor.role not in DEFINED_ROLES:
            self.shadow.reset(UNWRITTEN)

    def release(self) -> None:
        """Free the shadow after the last use, so that the shadows of partly written tiles do not accumulate."""
        if self.shadow.space is not None and self.tensor.buffer.on_chip:
            self.reallocate()


class InitializedTensor(TrackedTensor):
    """A tensor that is proven initialized. It has no state, so all runs can share one instance."""

    __slots__ = ()

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor)
        self.shadow.reset(DEFINED)

    def reallocate(self) -> None:
        pass


class TaintedRead(TrackedTensor):
    """A tensor as one read sees it, with some bytes counted as undefined whatever their tags are."""

    __slots__ = ("_tag", "_tracked", "_where")

    def __init__(self, tracked: TrackedTensor, where: Array, tag: int) -> None:
        super().__init__(tracked.tensor)
        self._tracked, self._where, self._tag = tracked, where, tag

    def is_defined(self, place: Place) -> bool:
        return False

    def load(self, place: Place, reporter: Reporter, instance: Instance) -> Array:
        words = self._tracked.load(place, reporter, instance)
        bytes_of(words)[self._where] = self._tag
        return words
