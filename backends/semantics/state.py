"""What a core's engines remember between instructions, and how an instruction fails."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from nki_compiler.target.devices import PARTITIONS

Array: TypeAlias = npt.NDArray[Any]

LANES = PARTITIONS
"""An engine has one lane for each partition."""


class Fault(Exception):
    """An instruction cannot run on its data. The backend knows the site, and makes the diagnostic."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


class CoreState:
    """The accumulators and the random generators of one core: by engine, then by physical partition."""

    def __init__(self) -> None:
        self.accumulators: dict[str, Array] = {
            engine: np.zeros((LANES, 1), np.float32) for engine in ("vector", "scalar", "gpsimd")
        }
        self.generators: dict[str, Array] = {}
        """Each is made when it is first used."""
