"""The catalogue of diagnostic codes, with a TOML file per topic and a table per code. A code never changes meaning."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias

PRELUDE = (
    "import nki\nimport nki.collectives as ncc\nimport nki.isa as nisa\nimport nki.language as nl\nimport numpy as np\n"
)
"""The imports that precede each example."""

Basis: TypeAlias = Literal["documented", "several-reports", "one-report", "disputed", "undefined"]
BASES: Mapping[Basis, str] = {
    "documented": "The vendor documents this rule.",
    "several-reports": "Several independent projects have reported this.",
    "one-report": "Only one project has reported this, so it is a warning.",
    "disputed": "The evidence is mixed, so this is a warning.",
    "undefined": "The vendor documents this behaviour, but still compiles the kernel.",
}
"""The kinds of evidence. At compile time the first two make a rule an error, and the others make it a warning."""


@dataclass(frozen=True)
class Entry:
    """A diagnostic code with its explanation, and example kernels with and without the problem."""

    code: str
    topic: str
    title: str
    reason: str
    """Why this is a problem, in a sentence or two. It is the last note of each diagnostic, unless `is_broad`."""
    help: str
    severity: Literal["error", "warning"] = "error"
    stage: Literal["compile", "run", "sanitize", "call"] = "compile"
    """When the diagnostic is reported. "call" means an error in how nkic was invoked, which has no example kernels."""
    allow: Literal["lowered", "interpreted"] | None = None
    """What becomes of a kernel if the user allows this error: it is still lowered, or it runs only on the reference
    interpreter. None if it cannot be allowed. `passes/verify/rules/allowable.py` narrows this for some codes."""
    is_broad: bool = False
    """Whether the code covers so many faults that its reason tells nothing about any one of them."""
    once_per_file: bool = False
    """Whether all the warnings in one file have one cause, so that they are merged into the first."""
    basis: Basis | None = None
    """The kind of evidence for a device rule, which sets its severity. Other entries have none."""
    evidence: str = ""
    """The sources of a device rule, in a sentence or two."""
    vendor_codes: tuple[str, ...] = ()
    """The error codes that the vendor's compiler gives for this fault, where any is known, such as `NCC_IBIR092`."""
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
    environment: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that the examples are run with."""
    limits: Mapping[str, int] = field(default_factory=dict)
    """Fields of `Limits` that the examples are run with."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The note that ends each diagnostic: the reason, and a caveat if the evidence is weak."""
        caveat = f" {BASES[self.basis]}" if self.basis in ("one-report", "disputed") else ""
        return () if self.is_broad else (self.reason + caveat,)

    @property
    def evidence_note(self) -> str:
        """A paragraph on the rule's evidence and the vendor's error codes, or "" if the entry is no device rule."""
        if self.basis is None:
            return ""
        codes = f" The vendor's compiler reports it as {', '.join(self.vendor_codes)}." if self.vendor_codes else ""
        return f"{BASES[self.basis]} Sources: {self.evidence}{codes}"

    @property
    def allow_note(self) -> str:
        """A sentence on the effect of `--allow`, or "" if it has none."""
        outcome = "still compiles" if self.allow == "lowered" else "runs only on the reference interpreter"
        effect = f"makes it a warning wherever the result is still defined, and the kernel {outcome}"
        return f"`--allow {self.code}` {effect}." if self.allow else ""


@cache
def entries() -> Mapping[str, Entry]:
    """All entries by code, ordered by topic."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        for code, fields in tomllib.loads(path.read_text(encoding="utf-8")).items():
            sequences = {name: tuple(fields.get(name, ())) for name in ("args", "vendor_codes")}
            found[code] = Entry(code=code, topic=path.stem, **fields | sequences)
    return found


def entry(code: str) -> Entry:
    return entries()[code]


def is_once_per_file(code: str) -> bool:
    """Whether a code's warnings merge within a file. A plugin may report a code that has no entry."""
    return code in entries() and entry(code).once_per_file


def entries_for_vendor_code(vendor_code: str) -> list[Entry]:
    """The entries of the rules that the vendor's compiler reports with a code, such as `NCC_IBIR092`."""
    return [each for each in entries().values() if vendor_code in each.vendor_codes]
