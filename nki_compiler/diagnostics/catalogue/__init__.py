"""The catalogue of diagnostic codes, with a TOML file per topic and a table per code. A code never changes meaning."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

PRELUDE = (
    "import nki\nimport nki.collectives as ncc\nimport nki.isa as nisa\nimport nki.language as nl\nimport numpy as np\n"
)
"""The imports that precede each example."""


@dataclass(frozen=True)
class Entry:
    """A diagnostic code with its explanation, and example kernels with and without the problem."""

    code: str
    topic: str
    title: str
    reason: str
    """Why this is a problem, in a sentence or two. It is the last note of every diagnostic with this code."""
    help: str
    severity: Literal["error", "warning"] = "error"
    stage: Literal["compile", "run", "sanitize", "call"] = "compile"
    """When the diagnostic is reported. "call" means an error in how nkic was invoked, which has no example kernels."""
    allow: Literal["lowered", "interpreted"] | None = None
    """What becomes of a kernel if the user allows this error: it is still lowered, or it runs only on the reference
    interpreter. None if it cannot be allowed. `passes/verify/rules/allowable.py` narrows this for some codes."""
    wrong: str = ""
    """Python source that defines a `kernel` with this diagnostic and no other error."""
    right: str = ""
    """The same kernel with the problem fixed."""
    args: tuple[str, ...] = ()
    """The examples' arguments, as Python expressions, such as `np.ones((4, 8), np.float32)`."""
    target: str = "trn2"
    lnc: int = 1
    ranks: int = 1
    """The number of ranks that the examples are run on, each with the same arguments."""
    limits: Mapping[str, int] = field(default_factory=dict)
    """Fields of `Limits` that the examples are run with."""

    @property
    def allow_note(self) -> str:
        """A sentence on the effect of `--allow`, or "" if it has none."""
        outcome = "still compiles" if self.allow == "lowered" else "runs only on the reference interpreter"
        return f"`--allow {self.code}` makes it a warning, and the kernel {outcome}." if self.allow else ""


@cache
def entries() -> Mapping[str, Entry]:
    """All entries by code, ordered by topic."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        for code, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            found[code] = Entry(code=code, topic=path.stem, **fields | {"args": tuple(fields.get("args", ()))})
    return found


def entry(code: str) -> Entry:
    return entries()[code]
