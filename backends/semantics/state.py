"""The engine state that persists between instructions, and the exception that a failing instruction raises."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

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


class CoreState:
    """The accumulators and random generators of one core, indexed by engine and then by physical partition."""

    def __init__(self) -> None:
        self.accumulators: dict[str, Array] = {
            engine: np.zeros((LANES, 1), np.float32) for engine in ("vector", "scalar", "gpsimd")
        }
        self.generators: dict[str, Array] = {}
        """The state of each engine's generator, which is created on first use."""
