"""Sequencer instructions as functions of a register file: a list of signed 32-bit values, 64 for each engine."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import TypeAlias

from nki_compiler.backends.faults import division_by_zero, fault
from nki_compiler.dialects import trn
from nki_compiler.target.alu import ALU_OPERATORS, CONDITIONS, wrap
from nki_compiler.target.devices import ENGINES, REGISTERS

Registers: TypeAlias = list[int]
Reader: TypeAlias = Callable[[Registers], int]
Writer: TypeAlias = Callable[[Registers, int], None]

_HALF, _LOW = 1 << 31, (1 << 32) - 1


def new_registers() -> Registers:
    return [0] * (REGISTERS * len(ENGINES))


def _position(op: trn.Instruction, register: trn.Register) -> int:
    if register.virtual or register.number + register.wide >= REGISTERS:
        message = f"{register} is not a register of the {op.form.engine} engine, which has r0 to r{REGISTERS - 1}"
        raise fault("invalid-program", op.site, message)
    return ENGINES.index(op.form.engine) * REGISTERS + register.number


def positions_of(op: trn.Instruction, register: trn.Register) -> range:
    """Where a register or a pair of an op's lies in the file."""
    low = _position(op, register)
    return range(low, low + 1 + register.wide)


def readers_of(op: trn.Instruction) -> list[Reader]:
    """A function for each input register: those of the accesses, then the others."""

    def reader(register: trn.Register) -> Reader:
        low = _position(op, register)
        if register.wide:
            return lambda registers: registers[low + 1] << 32 | registers[low] & _LOW
        return itemgetter(low)

    return [reader(register) for register in op.placement.registers[op.DEFINES :]]


def writer_of(op: trn.Instruction) -> Writer:
    """The function that wraps a value into the op's first register."""
    register = op.placement.registers[0]
    low = _position(op, register)

    def write(registers: Registers, value: int) -> None:
        registers[low] = (value + _HALF & _LOW) - _HALF

    def write_pair(registers: Registers, value: int) -> None:
        registers[low] = (value + _HALF & _LOW) - _HALF
        registers[low + 1] = ((value >> 32) + _HALF & _LOW) - _HALF

    return write_pair if register.wide else write


def evaluator_of(op: trn.Instruction) -> Reader:
    """The value of a move, widen or alu before it is wrapped; for a compare_branch, whether it is taken."""
    options, inputs = op.form.options, readers_of(op)
    immediate = options.get("immediate")
    if type(op) is trn.MoveOp or type(op) is trn.WidenOp:
        return inputs[0] if inputs else lambda _: options["immediate"]
    apply = ALU_OPERATORS[options["op"]] if type(op) is trn.AluOp else CONDITIONS[options["condition"]]
    if may_fault(op):
        apply = _checking_divisor(apply, op)
    first, second = inputs[0], inputs[-1]
    if immediate is None:
        return lambda registers: apply(first(registers), second(registers))
    constant = immediate if type(op) is trn.AluOp else wrap(immediate, 32)
    return lambda registers: apply(first(registers), constant)


def may_fault(op: trn.Instruction) -> bool:
    return type(op) is trn.AluOp and op.form.options["op"] in ("divide", "mod")


def _checking_divisor(divide: Callable[[int, int], int], op: trn.Instruction) -> Callable[[int, int], int]:
    def checked(dividend: int, divisor: int) -> int:
        if not divisor:
            raise division_by_zero(op.site, dividend)
        return divide(dividend, divisor)

    return checked
