"""The engine state that persists between instructions, and the exception that a failing instruction raises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.target.devices import PARTITIONS

Array: TypeAlias = npt.NDArray[Any]

LANES = PARTITIONS
"""An engine has one lane for each partition."""


class Fault(Exception):
    """An instruction cannot run on its data. The backend catches this and adds the site to make a diagnostic."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


@dataclass(slots=True)
class Position:
    """The point that a core has reached in the kernel, which `device_print` shows. The backend keeps it up to date."""

    rank: int | None = None
    """None if the run has only one rank."""
    core: int | None = None
    """None if a rank has only one core."""
    site: Site = UNKNOWN_SITE
    trips: tuple[int, ...] = ()
    """The current trip of each active device loop, outermost first."""

    @staticmethod
    def start(rank: int, ranks: int, core: int, cores: int) -> Position:
        return Position(rank if ranks > 1 else None, core if cores > 1 else None)

    def follow_branch(self, is_back_edge: bool, taken: bool) -> None:
        """Count trips. A loop starts with a branch that skips it, and ends with one that repeats it."""
        number = 0
        if is_back_edge and self.trips:
            self.trips, number = self.trips[:-1], self.trips[-1] + 1
        if taken == is_back_edge:
            self.trips += (number,)

    def __str__(self) -> str:
        parts = [("rank", self.rank), ("core", self.core), *(("trip", number) for number in self.trips)]
        return ", ".join([str(self.site), *(f"{name} {number}" for name, number in parts if number is not None)])


class CoreState:
    """The accumulators and random generators of one core, indexed by engine and then by physical partition."""

    def __init__(self, position: Position | None = None) -> None:
        self.position = position or Position()
        self.accumulators: dict[str, Array] = {
            engine: np.zeros((LANES, 1), np.float32) for engine in ("vector", "scalar", "gpsimd")
        }
        self.generators: dict[str, Array] = {}
        """The state of each engine's generator, which is created on first use."""
