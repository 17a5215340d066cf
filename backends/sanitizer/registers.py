"""Taint tracking for registers: scalars that wrapped, that were loaded from unwritten memory, or that were never set.

A tainted scalar is reported only where it is used, since the compiler may hoist it out of a loop that never runs.
"""

from __future__ import annotations

from typing import NamedTuple

from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.sanitizer.report import DEFINED, Instance, Origin, Reporter
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import trn
from nki_compiler.target.alu import wrap

_RESULTS = {"add": "sum", "subtract": "difference", "multiply": "product", "divide": "quotient"}


class _Wrap(NamedTuple):
    op: trn.Instruction
    exact: int
    instance: Instance


class _Taint(NamedTuple):
    tag: int = DEFINED
    earlier_wraps: int = 0
    """A bit set of the source locations whose arithmetic wrapped on the way to this value's inputs."""
    wrap: _Wrap | None = None
    """The wrap of the instruction that computed this value, if it wrapped."""


_UNTAINTED = _Taint()
_SPILLED = "spilled"


class RegisterTaints:
    """The taints of all registers. A register pair is keyed by its first register."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.taints: dict[tuple[int, str, int], _Taint] = {}
        """Keyed by (core, engine, number), or by address for a spilled register. Untainted ones have no entry."""
        self._bits: dict[Site, int] = {}
        self._first_wraps: list[_Wrap] = []
        """The first wrap at each source location, by its position in the bit sets."""
        self._reported = 0

    def compute(self, core: int, op: trn.Instruction, exact: int) -> None:
        """Propagate taints through a move, widen or alu. `exact` is its result before wrapping."""
        target, *sources = op.placement.registers
        wrapped = type(op) is trn.AluOp and wrap(exact, 64 if target.wide else 32) != exact
        if op.form.options.get("unset"):
            origin = Origin(f"the register that is allocated at {op.site}, which nothing had set")
            self._set(core, op, _Taint(self._reporter.tag(origin, lambda: origin)))
        elif wrapped or self.taints:
            tag, earlier = DEFINED, 0
            for taint in (self._taint_of(core, op, register) for register in sources):
                tag, earlier = max(tag, taint.tag), earlier | taint.earlier_wraps | self._bit_of(taint.wrap)
            own = _Wrap(op, exact, self._reporter.now(core, op.site)) if wrapped else None
            self._set(core, op, _Taint(tag, earlier, own))

    def _bit_of(self, wrapped: _Wrap | None) -> int:
        if wrapped is None:
            return 0
        position = self._bits.setdefault(wrapped.instance.site, len(self._bits))
        if position == len(self._first_wraps):
            self._first_wraps.append(wrapped)
        return 1 << position

    def load(self, core: int, op: trn.Instruction, tag: int) -> None:
        self._set(core, op, _Taint(tag))

    def store(self, core: int, op: trn.Instruction) -> int:
        """Report wraps in the scalar that a tensor_store writes, and return its tag."""
        taint = self._taint_of(core, op, op.placement.registers[-1])
        if taint.tag == DEFINED:
            self._warn(taint)
        return taint.tag

    def spill(self, core: int, op: trn.Instruction, address: int) -> None:
        """Carry a taint through a spill or a reload, which does not count as a use of the register."""
        if op.DEFINES:
            self._set(core, op, self.taints.get((core, _SPILLED, address), _UNTAINTED))
        else:
            self._put((core, _SPILLED, address), self._taint_of(core, op, op.placement.registers[-1]))

    def check_branch(self, core: int, op: trn.Instruction) -> None:
        for register in op.placement.registers:
            self._use(self._taint_of(core, op, register), core, op, "the number of trips of this loop")

    def check_accesses(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        registers = iter(op.placement.registers[op.DEFINES :])
        for (role, access), place in zip(op.form.operands(), execution.places):
            name = place.tensor.display_name
            for position in range(access.scalar_count):
                taint = self._taint_of(core, op, next(registers))
                is_offset = position < access.scalar_count - len(access.slots)
                if is_offset and access.dynamic is not None and taint.tag == DEFINED:
                    taint = self._check_scaling(taint, access.dynamic.step, core, op, f"`{role}` outside `{name}`")
                self._use(taint, core, op, f"the {'offset' if is_offset else 'pattern'} of `{role}` in `{name}`")

    def _check_scaling(self, taint: _Taint, step: int, core: int, op: trn.Instruction, where: str) -> _Taint:
        """Report a wrap in the compiler's multiplication of an offset by its step as an out-of-bounds offset."""
        if (last := taint.wrap) is None or step == 1:
            return taint
        options, target = last.op.form.options, last.op.placement.registers[0]
        if (options["op"], options["immediate"]) != ("multiply", step) or target not in op.placement.registers:
            return taint
        taint = taint._replace(wrap=None)
        if op.form.options.get("oob_mode") == "skip":
            return taint
        self._warn(taint)
        message = f"offset {last.exact // step} takes {where}"
        raise self._reporter.error("offset-out-of-bounds", self._reporter.now(core, op.site), message)

    def _use(self, taint: _Taint, core: int, op: trn.Instruction, use: str) -> None:
        if taint.tag != DEFINED:
            instance = self._reporter.now(core, op.site)
            raise self._reporter.undefined("unwritten-address", instance, f"{use} depends on unwritten data", taint.tag)
        self._warn(taint)

    def _warn(self, taint: _Taint) -> None:
        pending = taint.earlier_wraps & ~self._reported
        self._reported |= pending
        wraps = [self._first_wraps[position] for position, bit in enumerate(f"{pending:b}"[::-1]) if bit == "1"]
        for op, exact, instance in wraps if taint.wrap is None else [*wraps, taint.wrap]:
            width, result = 64 if op.placement.registers[0].wide else 32, _RESULTS.get(op.form.options["op"], "result")
            message = f"the {result} {exact} does not fit in int{width}, and wrapped to {wrap(exact, width)}"
            self._reporter.warn("scalar-wrapped", instance, message)

    def _taint_of(self, core: int, op: trn.Instruction, register: trn.Register) -> _Taint:
        return self.taints.get((core, op.form.engine, register.number), _UNTAINTED)

    def _set(self, core: int, op: trn.Instruction, taint: _Taint) -> None:
        self._put((core, op.form.engine, op.placement.registers[0].number), taint)

    def _put(self, key: tuple[int, str, int], taint: _Taint) -> None:
        if taint == _UNTAINTED:
            self.taints.pop(key, None)
        else:
            self.taints[key] = taint
