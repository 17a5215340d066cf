"""What `-O2` did to a kernel, by source line, with the gain that the timing model estimates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nki_compiler.backends.timing.formatting import duration
from nki_compiler.diagnostics import Site


class Change(NamedTuple):
    site: Site
    description: str
    instructions: int
    """How many of the line's instructions or loops were changed in this way, on all cores."""


class Step(NamedTuple):
    """Changes that were timed together, and kept."""

    codes: tuple[str, ...]
    saved_ns: float
    """The estimated gain over the kernel as the steps before this one left it."""
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class OptimizationReport:
    """`str` gives it as the command line prints it."""

    before_ns: float | None = None
    """The estimated time without `-O2`, or None if the kernel could not be optimized."""
    steps: tuple[Step, ...] = ()
    note: str | None = None
    """What was assumed, or why nothing was tried."""

    @property
    def after_ns(self) -> float | None:
        return None if self.before_ns is None else self.before_ns - sum(step.saved_ns for step in self.steps)

    def __str__(self) -> str:
        if not (self.steps and self.before_ns and self.after_ns):
            return f"-O2 changed nothing: {self.note if self.before_ns is None else 'no change was estimated to gain'}"
        times = f"from {duration(self.before_ns)} to {duration(self.after_ns)}"
        lines = [f"-O2 takes the estimated time {times}, {self.before_ns / self.after_ns:.2f} times as fast"]
        width = max(len(str(change.site)) for step in self.steps for change in step.changes)
        for step in self.steps:
            for number, (site, description, count) in enumerate(step.changes):
                saved = "" if number else f"-{duration(step.saved_ns)}"
                lines.append(f"{saved:>12}  {site!s:{width}}  {description}{f' ({count:,} times)' * (count > 1)}")
        printable = ("".join(char if char.isprintable() else " " for char in line) for line in lines)
        return "\n".join([*printable, *([f"note: {self.note}"] if self.note else [])])
