"""The register evaluator of the machine and the timing model: it compiles sequencer instructions to closures.

A register file maps positions to signed 32-bit values, with `REGISTERS` consecutive positions for each engine. The
machine uses a list. The timing model uses a dict that lacks the unknown registers, so reading one raises KeyError.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import TypeAlias

from nki_compiler.backends.faults import division_by_zero, fault, outside_group
from nki_compiler.backends.semantics.collectives import upstream_rank
from nki_compiler.dialects import trn
from nki_compiler.dialects.base import FormOp
from nki_compiler.target.alu import ALU_OPERATORS, CONDITIONS, wrap
from nki_compiler.target.devices import ENGINES, REGISTERS
from nki_compiler.target.topology import position_of

Registers: TypeAlias = list[int] | dict[int, int]
Reader: TypeAlias = Callable[[Registers], int]
Writer: TypeAlias = Callable[[Registers, int], None]

EVALUATED_OPS = frozenset((trn.MoveOp, trn.WidenOp, trn.AluOp, trn.CompareBranchOp, trn.RankIdOp, trn.RingRankIdOp))
"""The ops that `evaluator_of` accepts: those whose result depends on registers alone."""
RANK = REGISTERS * len(ENGINES)
"""The position, after the registers of all engines, that holds the number of the rank."""
_HALF, _LOW = 1 << 31, (1 << 32) - 1


def new_registers(rank: int) -> Registers:
    """The register file of one core of a rank, with zeros in its registers."""
    return [0] * RANK + [rank]


def rank_given_by(op: FormOp, rank: int) -> int:
    """The result on one rank of a `rank_id`, or of its counterpart for rings, in either dialect."""
    if "iteration_id" not in op.form.options:
        return rank
    if (found := position_of(rank, op.form)) is None:
        raise outside_group(op.site)
    return upstream_rank(*found, op.form.options["iteration_id"])


def check_registers(op: trn.Instruction) -> None:
    """Raise `invalid-program` if the op names a virtual register, or one that its engine does not have."""
    for register in op.placement.registers:
        if register.virtual or register.number + register.wide >= REGISTERS:
            message = f"{register} is not a register of the {op.form.engine} engine, which has r0 to r{REGISTERS - 1}"
            raise fault("invalid-program", op.site, message)


def positions_of(op: trn.Instruction, register: trn.Register) -> range:
    """The positions in the register file of a register, or a pair, of the op's engine."""
    low = ENGINES.index(op.form.engine) * REGISTERS + register.number
    return range(low, low + 1 + register.wide)


def register_reader(op: trn.Instruction, register: trn.Register) -> Reader:
    """A function that reads a register, or a pair, of the op's engine."""
    low = positions_of(op, register).start
    if register.wide:
        return lambda registers: registers[low + 1] << 32 | registers[low] & _LOW
    return itemgetter(low)


def register_writer(op: trn.Instruction, register: trn.Register) -> Writer:
    """A function that wraps a value and writes it to a register, or a pair, of the op's engine."""
    low = positions_of(op, register).start

    def write(registers: Registers, value: int) -> None:
        registers[low] = (value + _HALF & _LOW) - _HALF

    def write_pair(registers: Registers, value: int) -> None:
        registers[low] = (value + _HALF & _LOW) - _HALF
        registers[low + 1] = ((value >> 32) + _HALF & _LOW) - _HALF

    return write_pair if register.wide else write


def readers_of(op: trn.Instruction) -> list[Reader]:
    """A reader for each input register of the op: first those of its accesses, then the others."""
    return [register_reader(op, register) for register in op.placement.registers[op.DEFINES :]]


def writer_of(op: trn.Instruction) -> Writer:
    """The writer of the op's result register."""
    return register_writer(op, op.placement.registers[0])


def evaluator_of(op: trn.Instruction) -> Reader:
    """A function that computes the unwrapped result of a register instruction, or whether a branch is taken."""
    if type(op) is trn.RankIdOp or type(op) is trn.RingRankIdOp:
        return lambda registers: rank_given_by(op, registers[RANK])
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
    """Whether evaluating the op can raise `division-by-zero`."""
    return type(op) is trn.AluOp and op.form.options["op"] in ("divide", "mod")


def _checking_divisor(divide: Callable[[int, int], int], op: trn.Instruction) -> Callable[[int, int], int]:
    def checked(dividend: int, divisor: int) -> int:
        if not divisor:
            raise division_by_zero(op.site, dividend)
        return divide(dividend, divisor)

    return checked
