"""The options of one `nkic exec`, which reach its processes through environment variables."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass

_VARIABLE = "NKIC_EXEC"
_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")


@dataclass(frozen=True)
class ExecSettings:
    log: str
    """The file to which each process appends its kernel calls."""
    target: str | None
    sanitize: bool
    seed: int | None
    limits: dict[str, int]
    stubs: list[str]
    """More packages to provide as stub modules, where they are missing."""

    @staticmethod
    def inherited() -> ExecSettings | None:
        """The settings of the `nkic exec` that this process runs under, if any."""
        return ExecSettings(**json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None

    def variables(self) -> dict[str, str]:
        """The environment variables that make a Python process run with these settings."""
        path = os.pathsep.join(filter(None, (_STARTUP_FOLDER, os.environ.get("PYTHONPATH"))))
        target = {"NEURON_PLATFORM_TARGET_OVERRIDE": self.target} if self.target else {}
        return {_VARIABLE: json.dumps(asdict(self)), "PYTHONPATH": path, **target}
