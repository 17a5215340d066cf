"""Names the lines that last wrote the wrong elements of a result."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nki_compiler.api.arrays import Array
from nki_compiler.api.errors import UsageError
from nki_compiler.api.program import Program
from nki_compiler.backends.reference.last_writers import LastWriters
from nki_compiler.cli.building.units import Arguments
from nki_compiler.cli.running.results import run_watched
from nki_compiler.diagnostics import DeviceError, Site

_SHOWN = 5
_CHUNK = 1 << 18


class Writers(NamedTuple):
    """The source lines that last wrote the wrong elements of one tensor."""

    site: Site | None
    """The line that wrote the most wrong elements."""
    note: str


class Blame:
    """Finds the last writer of each element. The first query runs the program again, on the reference interpreter."""

    def __init__(self, program: Program, arguments: Arguments, results: list[str]) -> None:
        """`arguments` are those from before the run, and `results` are the names of the returned tensors, in order."""
        self._program, self._arguments, self._results = program, arguments, results

    def writers(self, name: str, wrong: Array) -> Writers | None:
        """The writers of the elements of a result or an argument that the mask `wrong` selects, if they are known."""
        if (watcher := self._watcher) is None:
            return None
        names = self._results if name in self._results else list(self._program.arguments)
        read = watcher.result if name in self._results else watcher.argument
        numbers = np.stack([read(rank, names.index(name)) for rank in range(self._program.ranks)]).reshape(-1)
        counts, firsts = _tally(numbers, wrong.reshape(-1))
        ranked, sites, lines = sorted(counts, key=lambda number: (-counts[number], number)), watcher.sites, []
        for number in ranked[:_SHOWN]:
            site, element = sites[number], list(map(int, np.unravel_index(firsts[number], wrong.shape)))
            where = "no line" if site is None else " from ".join(map(str, (site, *site.callers())[:3]))
            lines.append(f"{where} wrote {counts[number]:,}, starting at {name}{element}")
        lines += [f"and {len(ranked) - _SHOWN} more"] if len(ranked) > _SHOWN else []
        site = next(filter(None, (sites[number] for number in ranked)), None)
        return Writers(site, "\n".join(["the last writers of the wrong elements:", *lines]))

    @cached_property
    def _watcher(self) -> LastWriters | None:
        try:
            run_watched(self._program, self._arguments, watcher := LastWriters())
        except (UsageError, DeviceError):  # `trn` IR cannot be interpreted, and after a bad address the runs may differ
            return None
        return watcher


def _tally(numbers: Array, selected: Array) -> tuple[Counter[int], dict[int, int]]:
    """How often each number is among the selected ones, and its first position. It works in chunks, to save memory."""
    counts: Counter[int] = Counter()
    firsts: dict[int, int] = {}
    for start in range(0, len(numbers), _CHUNK):
        positions = start + np.flatnonzero(selected[start : start + _CHUNK])
        for number, first, count in zip(*np.unique(numbers[positions], return_index=True, return_counts=True)):
            counts[int(number)] += int(count)
            firsts.setdefault(int(number), int(positions[first]))
    return counts, firsts
