"""The register arithmetic that timing depends on: what feeds a branch or the shape of an access.

A register holds None while its value is unknown, as it is after a load from a tensor whose data we do not have.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from nki_compiler.dialects.trn import Instruction, Register
from nki_compiler.target.alu import ALU_OPERATORS, wrap
from nki_compiler.target.devices import REGISTERS, Device

REGISTER_KINDS = frozenset({"move", "widen", "alu", "tensor_load", "tensor_store"})
_WORD = 1 << 32
_LOADS_DONE = -1
"""The count of loads is kept among the registers, so that putting those back takes the loads back too."""

Effect: TypeAlias = Callable[[], None]
Reader: TypeAlias = Callable[[], "int | None"]


def _words(register: Register) -> set[int]:
    return {register.number, register.number + 1} if register.wide else {register.number}


class Registers:
    """One sequencer's registers, and the cells of SBUF that they are spilled to, which count as further registers."""

    def __init__(self, device: Device, loaded: Sequence[int] | None) -> None:
        self.values: dict[int, int | None] = {}
        self._spill_area = device.sbuf_usable_bytes
        self._loaded = loaded
        self._needed: set[int] = set()

    def _flow(self, op: Instruction) -> tuple[Register | None, tuple[Register, ...]]:
        """What an op writes and what it reads, with None for a store to a tensor."""
        form, (addresses, _, registers) = op.form, op.placement
        if not form.accesses:
            return registers[0], registers[1:]
        access, cell = form.accesses[0], None
        if access.memory == "sbuf" and access.is_static and addresses[0] >= self._spill_area:
            word = (access.partition * _WORD + addresses[0]) // 4
            cell = Register(REGISTERS + word, access.dtype.size == 8)
        if form.kind == "tensor_store":
            return cell, registers[-1:]
        return registers[0], () if cell is None else (cell,)

    def need(self, registers: Iterable[Register], ops: Iterable[Instruction]) -> None:
        """Keep track of these registers, and of all that `ops` compute them from."""
        sources: dict[int, set[int]] = {}
        for target, inputs in map(self._flow, ops):
            for word in _words(target) if target else ():
                sources.setdefault(word, set()).update(*map(_words, inputs))
        pending = [word for register in registers for word in _words(register)]
        while pending:
            if (word := pending.pop()) not in self._needed:
                self._needed.add(word)
                pending += sources.get(word, ())

    def reader(self, register: Register) -> Reader:
        get, number = self.values.get, register.number
        if not register.wide:
            return lambda: get(number)

        def read_pair() -> int | None:
            low, high = get(number), get(number + 1)
            return None if low is None or high is None else high * _WORD + low % _WORD

        return read_pair

    def inputs(self, op: Instruction, registers: Iterable[Register]) -> list[Reader]:
        """Readers of these registers, and then of the op's immediate if it has one."""
        readers, immediate = [self.reader(register) for register in registers], op.form.options.get("immediate")
        return readers if immediate is None else [*readers, lambda: immediate]

    def effect(self, op: Instruction) -> Effect | None:
        """What running a register instruction does, or None if timing cannot depend on it."""
        target, sources = self._flow(op)
        if op.form.kind == "tensor_load" and self._loaded is not None:
            return self._assignment(op.placement.registers[0], self._next_loaded)
        if target is None or self._needed.isdisjoint(_words(target)):
            return None
        inputs = self.inputs(op, sources)
        if op.form.kind != "alu":
            return self._assignment(target, inputs[0] if inputs else lambda: None)
        operator, (read_first, read_second) = ALU_OPERATORS[op.form.options["op"]], inputs

        def compute() -> int | None:
            first, second = read_first(), read_second()
            try:
                return None if first is None or second is None else operator(first, second)
            except ZeroDivisionError:  # the machine reports it
                return None

        return self._assignment(target, compute)

    def _next_loaded(self) -> int | None:
        done = self.values.get(_LOADS_DONE) or 0
        self.values[_LOADS_DONE] = done + 1
        return self._loaded[done] if self._loaded and done < len(self._loaded) else None

    def is_linear(self, op: Instruction) -> bool:
        """Whether a loop made of such effects moves each register by a fixed amount a trip, once it does so twice."""
        if any(register.wide for register in op.placement.registers):
            return False
        if op.form.kind == "tensor_load":
            return self._loaded is None
        return op.form.kind != "alu" or op.form.options["op"] in ("add", "subtract")

    def _assignment(self, register: Register, read: Reader) -> Effect:
        values, number, wide = self.values, register.number, register.wide

        def assign() -> None:
            value = read()
            values[number] = None if value is None else wrap(value, 32)
            if wide:
                values[number + 1] = None if value is None else wrap(value >> 32, 32)

        return assign
