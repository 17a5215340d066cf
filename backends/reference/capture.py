"""Captures the values that one line of a kernel writes."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from nki_compiler.backends.memory import Array
from nki_compiler.backends.reference.watcher import Watcher
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.semantics.state import Position
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of

_NEARBY_LINES = 4


class CapturedValue(NamedTuple):
    """One value that a line has written."""

    line: int
    trips: tuple[int, ...]
    """The trip of each device loop around the write, outermost first, counted from 0."""
    core: int
    value: Array
    """The elements that were written, in the shape of the operand. A scalar has the shape ()."""
    rank: int
    name: str
    """The name of the tensor or the scalar."""
    site: Site
    """The call that wrote the value. It is on another line if `line` calls a helper."""


class NothingToCaptureError(ValueError):
    """Raised for a line that writes nothing."""


class Capture(Watcher):
    """Records what a line writes. `file` is by default that of the kernel, and may be only the end of a path."""

    def __init__(self, line: int, file: str | None = None) -> None:
        self._line, self._file = line, file
        self._records: list[CapturedValue] = []
        self._operands: dict[Operation, list[int]] = {}
        """The outputs to record of each op of the line. An op that gives a scalar has none."""

    @property
    def records(self) -> list[CapturedValue]:
        """The values by rank, then by core, and then in the order of their writing."""
        return sorted(self._records, key=lambda record: (record.rank, record.core))

    def start(self, module: ModuleOp) -> None:
        cores = nki.cores_of(module)
        ops = [op for core in cores for op in all_ops_of(core.block) if isinstance(op, LocatedOp)]
        writers = list(filter(_writes, ops))
        frames = {site: (site, *site.callers()) for site in {op.site for op in writers}}
        file = self._file or cores[0].site.file
        files = {name for name in {each.file for own in frames.values() for each in own} if _is_named(name, file)}
        spans = {each for own in frames.values() for each in own if each.file in files}
        chosen = {each for each in spans if each.line == self._line}
        chosen = chosen or {each for each in spans if each.line < self._line <= each.end_line}
        if not chosen:
            raise NothingToCaptureError(self._why_nothing(file, {each.line for each in spans}))
        writers = [op for op in writers if not chosen.isdisjoint(frames[op.site])]
        instructions = [op for op in writers if nki.is_instruction(op) and any(op.form.written)]
        if not instructions:  # beside a tensor, scalars are only its offsets
            self._operands = {op: [] for op in writers}
        uses = Counter(buffer for op in ops if nki.is_instruction(op) for buffer in op.buffers)
        for call in _calls(instructions):
            self._operands.update(_results_of(call, uses))

    def instruction(self, op: nki.Instruction, execution: Execution, position: Position) -> None:
        for operand in self._operands.get(op, ()):
            place = execution.places[operand]
            self._record(op.site, place.tensor.display_name, place.load(execution.spaces[operand]).copy(), position)

    def scalar(self, op: Operation, value: int, position: Position) -> None:
        if op in self._operands and isinstance(op, LocatedOp):
            self._record(op.site, op.site.assigned_name() or "scalar", np.array(value), position)

    def _record(self, site: Site, name: str, value: Array, at: Position) -> None:
        self._records.append(CapturedValue(self._line, at.trips, at.core or 0, value, at.rank or 0, name, site))

    def _why_nothing(self, file: str, lines: set[int]) -> str:
        name = os.path.basename(file)
        if not lines:
            return f"no line of {name} writes anything in this kernel"
        nearest = sorted(sorted(lines, key=lambda line: (abs(line - self._line), line))[:_NEARBY_LINES])
        return f"line {self._line} of {name} writes nothing; nearby lines that do: {', '.join(map(str, nearest))}"


def _is_named(path: str, name: str) -> bool:
    return path.endswith(os.sep + name) or os.path.realpath(path) == os.path.realpath(name)


def _writes(op: Operation) -> bool:
    if nki.is_instruction(op):
        return op.LOADS or any(op.form.written)
    return isinstance(op, nki.BinaryOp | nki.RegisterMoveOp)


def _calls(ops: Sequence[nki.Instruction]) -> Iterator[Sequence[nki.Instruction]]:
    """Group instructions by the call that recorded them, since a function of `nki.language` may record several.

    The instructions of one call have one site. So do those of a Python loop's trips, in which the kinds repeat.
    """
    for _, group in groupby(ops, lambda op: (op.site, op.parent)):
        run = list(group)
        kinds, count = list(map(type, run)), len(run)
        size = next(n for n in range(1, count + 1) if not count % n and kinds == kinds[:n] * (count // n))
        yield from (run[start : start + size] for start in range(0, count, size))


def _results_of(call: Sequence[nki.Instruction], uses: Counter[SSAValue]) -> Iterator[tuple[Operation, list[int]]]:
    """The outputs of each instruction of a call, without the call's temporaries and what it overwrites itself."""
    own_uses = Counter(buffer for op in call for buffer in op.buffers)
    read_later: set[SSAValue] = set()
    written_later: set[object] = set()
    for op in reversed(call):
        outputs, buffers = [], op.buffers
        for operand in compress(range(len(buffers)), op.form.written):
            buffer = buffers[operand]
            place = buffer, op.form.accesses[operand], op.offsets[operand]
            is_temporary = buffer in read_later and own_uses[buffer] == uses[buffer]
            if not is_temporary and place not in written_later:
                outputs.append(operand)
            written_later.add(place)
        read_later.update(buffer for buffer, written in zip(buffers, op.form.written) if not written)
        yield op, outputs
