"""What a worker tells the language server about the cases that it checked."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nki_compiler.diagnostics import Diagnostic


class LineShare(NamedTuple):
    """A line's part of the time of one call on one target."""

    file: str
    line: int
    time_ns: float
    share: float
    call: str


@dataclass
class Findings:
    """The findings of all the cases that one config file has for one kernel file, or the config file's own error."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    shares: list[LineShare] = field(default_factory=list)


Reply = dict[Path, dict[Path, Findings | None]]
"""The findings by config file and kernel file. None stands for a kernel file whose cases were not checked."""
