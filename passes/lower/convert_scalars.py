"""The part of convert-nki-to-trn that lowers scalar ops to sequencer instructions on virtual registers."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.building import operands_of
from nki_compiler.dialects.trn import Placement, Register
from nki_compiler.passes.analysis.scalars import engines_needing
from nki_compiler.target.alu import ALU_OPERATORS, wrap
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import Form

_COMMUTATIVE = ("add", "multiply")


class ScalarConverter:
    """Maps each scalar to a virtual register on each engine, and emits the instructions that compute it."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        """`ops` holds all the ops of the core, or is empty if the core has no scalars."""
        self.outputs: dict[Block | None, list[trn.Instruction]] = {}
        """The instructions emitted for each open block. A loop is appended to its parent's only once it is complete."""
        self.needs = engines_needing(ops)
        self._coalescible_reads, self._unset = _coalescible_reads(ops), _unset_registers(ops)
        self._registers: dict[tuple[SSAValue, str], Register] = {}
        self._offsets: dict[tuple[SSAValue, str, int, bool, str], Register] = {}
        self._used = dict.fromkeys(ENGINES, 0)
        self._forms: dict[object, Form] = {}

    def instruction(
        self, op: type[trn.Instruction], engine: str, site: SiteAttr, /, *registers: Register, **options: Any
    ) -> trn.Instruction:
        """A sequencer instruction that touches no tensor."""
        key = (op, engine, *options.values())
        form = self._forms.get(key) or self._forms.setdefault(key, op.make_form(engine=engine, **options))
        return op.new(form, site, Placement(registers=registers))

    def define(self, value: SSAValue, engine: str) -> Register:
        """Give a scalar or a virtual register its register on an engine."""
        register = self._registers[value, engine] = self._new_register(engine, nki.width_of(value) == 64)
        return register

    def register(self, value: SSAValue, engine: str, site: SiteAttr) -> Register:
        """The register that holds a value. A literal is moved into one when that is first needed."""
        if (value, engine) not in self._registers:
            move = self.instruction(trn.MoveOp, engine, site, self.define(value, engine), immediate=_literal(value))
            self._output_of(value).append(move)
        return self._registers[value, engine]

    def with_last_input(
        self,
        op: type[trn.Instruction],
        engine: str,
        site: SiteAttr,
        registers: Sequence[Register],
        last: SSAValue,
        /,
        **options: Any,
    ) -> trn.Instruction:
        """An instruction that takes `last` as its immediate if it is a literal, else in a register."""
        immediate = _literal(last)
        if immediate is None:
            registers = (*registers, self._registers[last, engine])
        return self.instruction(op, engine, site, *registers, **options, immediate=immediate)

    def convert(self, op: nki.ScalarOp) -> None:
        """Emit an arithmetic op, or an op on a virtual register, on each engine that needs its value."""
        kind, operands, site, output = type(op), operands_of(op), op.site_attr, self.outputs[op.parent]
        if kind is nki.ConstantOp:
            return
        value = operands[0] if kind is nki.RegisterMoveOp else op.results[0]
        for engine in self.needs.get(value, ()):
            if kind is nki.RegisterAllocOp:
                register = self.define(value, engine)
                if value in self._unset:
                    output.append(self.instruction(trn.MoveOp, engine, site, register, immediate=0, unset=True))
            elif op in self._coalescible_reads:
                self._registers[value, engine] = self._registers[operands[0], engine]
            elif kind is nki.RegisterReadOp or kind is nki.RegisterMoveOp:
                target = self._registers.get((value, engine)) or self.define(value, engine)
                output.append(self.with_last_input(trn.MoveOp, engine, site, [target], operands[-1]))
            else:
                assert isinstance(op, nki.BinaryOp)
                first, second = operands
                if op.OPERATOR in _COMMUTATIVE and nki.literal_of(first) is not None:
                    first, second = second, first
                source = self.register(first, engine, site)
                registers = [self.define(value, engine), source]
                output.append(self.with_last_input(trn.AluOp, engine, site, registers, second, op=op.OPERATOR))

    def access_registers(self, op: nki.Instruction, engine: str) -> tuple[Register, ...]:
        """The registers of an instruction's run-time scalars on an engine. An index becomes an offset in bytes."""
        form, site, scalars = op.form, op.site_attr, iter(op.scalars)
        registers = []
        for access in form.accesses:
            if access.dynamic is not None and not access.dynamic.has_index_tile:
                wide = nki.DmaInstruction.matches(form) or not access.on_chip
                index, step = next(scalars), access.dynamic.step
                can_overflow = nki.width_of(index) == 64 or abs(step) >= 1 << 32
                saturates = wide and can_overflow and form.checks_offset(access)
                registers.append(self._offset(index, engine, step, wide, saturates, site))
            registers += [self.register(next(scalars), engine, site) for _ in access.slots]
        return (*registers, *(self.register(stored, engine, site) for stored in scalars))

    def _offset(self, index: SSAValue, engine: str, step: int, wide: bool, saturates: bool, site: SiteAttr) -> Register:
        """The register that holds `index * step`. It is computed once, outside every loop in which it is invariant."""
        operator = "multiply_saturating" if saturates else "multiply"
        key, literal = (index, engine, step, wide, operator), _literal(index)
        if key in self._offsets:
            return self._offsets[key]
        if literal is None and step == 1 and wide == (nki.width_of(index) == 64):
            return self._registers[index, engine]
        offset = self._offsets[key] = self._new_register(engine, wide)
        output = self._output_of(index)
        if literal is not None:
            product = wrap(ALU_OPERATORS[operator](literal, step), 64 if wide else 32)
            output.append(self.instruction(trn.MoveOp, engine, site, offset, immediate=product))
            return offset
        source = self._registers[index, engine]
        if wide and not source.wide:
            output.append(self.instruction(trn.WidenOp, engine, site, offset, source))
            source = offset
        if step != 1:
            output.append(self.instruction(trn.AluOp, engine, site, offset, source, op=operator, immediate=step))
        return offset

    def _new_register(self, engine: str, wide: bool) -> Register:
        number = self._used[engine]
        number += wide and number % 2
        self._used[engine] = number + 1 + wide
        return Register(number, wide, True)

    def _output_of(self, value: SSAValue) -> list[trn.Instruction]:
        owner = value.owner
        return self.outputs[owner if isinstance(owner, Block) else owner.parent]


def _literal(value: SSAValue) -> int | None:
    literal = nki.literal_of(value)
    return None if literal is None else wrap(literal, nki.width_of(value))


def _unset_registers(ops: Sequence[Operation]) -> set[SSAValue]:
    """The virtual registers that may be read before they are set."""
    first_users: dict[SSAValue, Operation] = {}
    for op in ops:
        if type(op) in (nki.RegisterMoveOp, nki.RegisterReadOp, nki.WhileOp):
            first_users.setdefault(operands_of(op)[0], op)
    return {
        register
        for register, user in first_users.items()
        if type(user) is not nki.RegisterMoveOp or user.parent is not register.owner.parent
    }


def _coalescible_reads(ops: Sequence[Operation]) -> set[nki.RegisterReadOp]:
    """The reads of a virtual register that need no copy, because it is not written while their results are live."""
    reads = [op for op in ops if type(op) is nki.RegisterReadOp]
    if not reads:
        return set()
    position: dict[Operation, int] = {op: index for index, op in enumerate(ops)}
    moves: dict[SSAValue, list[int]] = {}
    for index, op in enumerate(ops):
        if type(op) is nki.RegisterMoveOp:
            moves.setdefault(op.register, []).append(index)

    def is_coalescible(read: nki.RegisterReadOp) -> bool:
        users = [use.operation for use in read.result.uses]
        if any(user.parent is not read.parent or type(user) in nki.LOOP_OPS for user in users):
            return False
        written, last = moves.get(read.register, []), max(position[user] for user in (read, *users))
        return bisect(written, position[read]) == bisect(written, last)

    return set(filter(is_coalescible, reads))
