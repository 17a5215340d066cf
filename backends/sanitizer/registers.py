"""Scalars that wrapped, and scalars loaded from unwritten memory or never set.

Both are findings only where the scalar is used, since the compiler may compute one ahead of a loop that never runs.
"""

from __future__ import annotations

from typing import NamedTuple

from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.sanitizer.report import CLEAN, Moment, Origin, Reporter
from nki_compiler.dialects import trn
from nki_compiler.target.alu import wrap

_RESULTS = {"add": "sum", "subtract": "difference", "multiply": "product", "divide": "quotient"}


class _Wrap(NamedTuple):
    op: trn.Instruction
    exact: int
    moment: Moment


class _Mark(NamedTuple):
    tag: int = CLEAN
    wraps: tuple[_Wrap, ...] = ()
    """One for each line whose arithmetic wrapped on the way to this value."""


_UNMARKED = _Mark()
_SPILLED = "spilled"


class Registers:
    """The marks of all registers. A pair goes by its first."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.marks: dict[tuple[int, str, int], _Mark] = {}
        """By core, engine and number, or for one that is spilled by address. It is empty while all is well."""

    def compute(self, core: int, op: trn.Instruction, exact: int) -> None:
        """A move, widen or alu gives this result, not yet wrapped."""
        target, *sources = op.placement.registers
        wrapped = type(op) is trn.AluOp and wrap(exact, 64 if target.wide else 32) != exact
        if op.form.options.get("unset"):
            origin = Origin(f"the register that is allocated at {op.site}, which nothing had set")
            self._set(core, op, _Mark(self._reporter.tag(origin, lambda: origin)))
        elif wrapped or self.marks:
            marks = [self._mark(core, op, register) for register in sources]
            wraps = {item.op: item for mark in marks for item in mark.wraps}
            if wrapped:
                wraps.setdefault(op, _Wrap(op, exact, self._reporter.now(core, op.site)))
            self._set(core, op, _Mark(max([CLEAN, *(mark.tag for mark in marks)]), tuple(wraps.values())))

    def load(self, core: int, op: trn.Instruction, tag: int) -> None:
        self._set(core, op, _Mark(tag))

    def store(self, core: int, op: trn.Instruction) -> int:
        """The tag of the scalar that a tensor_store writes."""
        mark = self._mark(core, op, op.placement.registers[-1])
        if mark.tag == CLEAN:
            self._warn(mark)
        return mark.tag

    def spill(self, core: int, op: trn.Instruction, address: int) -> None:
        """The compiler's own store or load of a register, which is no use of it."""
        if op.DEFINES:
            self._set(core, op, self.marks.get((core, _SPILLED, address), _UNMARKED))
        else:
            self._put((core, _SPILLED, address), self._mark(core, op, op.placement.registers[-1]))

    def check_branch(self, core: int, op: trn.Instruction) -> None:
        for register in op.placement.registers:
            self._use(self._mark(core, op, register), core, op, "the number of trips of this loop")

    def check_accesses(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        registers = iter(op.placement.registers[op.DEFINES :])
        for (role, access), place in zip(op.form.operands(), execution.places):
            name = place.tensor.display_name
            for position in range(access.scalar_count):
                mark = self._mark(core, op, next(registers))
                is_offset = position < access.scalar_count - len(access.slots)
                if is_offset and access.dynamic is not None and mark.tag == CLEAN:
                    mark = self._without_scaling(mark, access.dynamic.step, core, op, f"`{role}` outside `{name}`")
                self._use(mark, core, op, f"the {'offset' if is_offset else 'pattern'} of `{role}` in `{name}`")

    def _without_scaling(self, mark: _Mark, step: int, core: int, op: trn.Instruction, where: str) -> _Mark:
        """The compiler multiplies an offset by its step. If that wraps, the offset is far outside any tensor."""
        if not mark.wraps or step == 1:
            return mark
        last, target = mark.wraps[-1], mark.wraps[-1].op.placement.registers[0]
        options = last.op.form.options
        if (options["op"], options["immediate"]) != ("multiply", step) or target not in op.placement.registers:
            return mark
        mark = mark._replace(wraps=mark.wraps[:-1])
        if op.form.options.get("oob_mode") == "skip":
            return mark
        self._warn(mark)
        message = f"offset {last.exact // step} takes {where}"
        raise self._reporter.error("offset-out-of-bounds", self._reporter.now(core, op.site), message)

    def _use(self, mark: _Mark, core: int, op: trn.Instruction, use: str) -> None:
        if mark.tag != CLEAN:
            moment = self._reporter.now(core, op.site)
            raise self._reporter.undefined("unwritten-address", moment, f"{use} depends on unwritten data", mark.tag)
        self._warn(mark)

    def _warn(self, mark: _Mark) -> None:
        for op, exact, moment in mark.wraps:
            width, result = 64 if op.placement.registers[0].wide else 32, _RESULTS.get(op.form.options["op"], "result")
            message = f"the {result} {exact} does not fit in int{width}, and wrapped to {wrap(exact, width)}"
            self._reporter.warn("scalar-wrapped", moment, message)

    def _mark(self, core: int, op: trn.Instruction, register: trn.Register) -> _Mark:
        return self.marks.get((core, op.form.engine, register.number), _UNMARKED)

    def _set(self, core: int, op: trn.Instruction, mark: _Mark) -> None:
        self._put((core, op.form.engine, op.placement.registers[0].number), mark)

    def _put(self, key: tuple[int, str, int], mark: _Mark) -> None:
        if mark == _UNMARKED:
            self.marks.pop(key, None)
        else:
            self.marks[key] = mark
