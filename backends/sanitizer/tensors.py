"""Which bytes of each tensor hold defined data.

The shadow goes with the tensor and not with the address, so a new tile is unwritten wherever it is placed.
"""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.sanitizer.report import CLEAN, FRESH, Moment, Origin, Reporter, describe
from nki_compiler.backends.sanitizer.shadow import Shadow, bytes_of
from nki_compiler.dialects.trn import Instruction, Tensor

DEFINED_ROLES = ("argument", "constant")


def outline_of(tensor: Tensor) -> tuple[int, int]:
    """Its rows and their bytes."""
    buffer = tensor.buffer
    return buffer.partitions if buffer.on_chip else 1, buffer.bytes


class Tracked:
    """A tensor that shares its bytes with no other."""

    __slots__ = ("outline", "shadow", "tensor", "uses_left", "writer")

    def __init__(self, tensor: Tensor, uses: int = 0) -> None:
        self.tensor, self.outline = tensor, outline_of(tensor)
        self.shadow = Shadow(tensor, CLEAN if tensor.role in DEFINED_ROLES else FRESH)
        self.uses_left = uses
        self.writer: Instruction | None = None

    def is_clean(self, place: Place) -> bool:
        """True only if all of a place is defined. `load` has the last word."""
        shadow = self.shadow
        return shadow.base == CLEAN if shadow.space is None else shadow.holds(place, CLEAN)

    def load(self, place: Place, reporter: Reporter, moment: Moment) -> Array:
        """The tags of a place, as words. Bytes that nothing wrote get this tensor as their origin."""
        words, tensor = self.shadow.load(place), self.tensor
        tags = bytes_of(words)
        if (fresh := tags == FRESH).any():
            description = f"a part of {describe(tensor)} that nothing had written"
            np.putmask(tags, fresh, reporter.tag(tensor.site, lambda: Origin(description)))
        return words

    def store(self, place: Place, words: Array | None, mask: Array | None = None) -> None:
        """None stands for defined data."""
        if words is None:
            self.shadow.fill(place, CLEAN, mask)
        else:
            self.shadow.store(place, words, mask)

    def define(self) -> None:
        """All of it is written with defined data."""
        self.shadow.reset(CLEAN)

    def forget(self) -> None:
        """Its life begins again."""
        if self.tensor.role not in DEFINED_ROLES:
            self.shadow.reset(FRESH)

    def release(self) -> None:
        """It has had its last use. The shadows of partly written tiles must not pile up."""
        if self.shadow.space is not None and self.tensor.buffer.on_chip:
            self.forget()


class Sure(Tracked):
    """A tensor that is proved to give only defined data. It has no state, so every run can use the same one."""

    __slots__ = ()

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor)
        self.shadow.reset(CLEAN)

    def forget(self) -> None:
        pass


class Tainted(Tracked):
    """A tensor as one read sees it: some elements count as undefined, whatever they hold."""

    __slots__ = ("_tag", "_tracked", "_where")

    def __init__(self, tracked: Tracked, where: Array, tag: int) -> None:
        super().__init__(tracked.tensor)
        self._tracked, self._where, self._tag = tracked, where, tag

    def is_clean(self, place: Place) -> bool:
        return False

    def load(self, place: Place, reporter: Reporter, moment: Moment) -> Array:
        words = self._tracked.load(place, reporter, moment)
        bytes_of(words)[self._where] = self._tag
        return words
