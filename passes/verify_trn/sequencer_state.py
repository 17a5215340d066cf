"""Data-flow checks that registers are written, and the right activation table is loaded, on every path to a use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import and_, or_

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects.encoding import tables_for
from nki_compiler.dialects.trn import ActTableLoadOp, Instruction, Register
from nki_compiler.passes.verify_trn.control_flow import ControlFlowGraph
from nki_compiler.passes.verify_trn.reporting import violation
from nki_compiler.target.devices import REGISTERS

_NO_TABLE = ""


def _defined_bit(register: Register) -> int:
    """The bit of the data-flow state that is set while a register, or a pair as a whole, holds a value."""
    return 1 << (register.number + REGISTERS * register.wide)


def _define(defined: int, register: Register) -> int:
    """The state after a write. Writing a pair defines both halves, and writing one half invalidates the pair."""
    if register.wide:
        return defined | _defined_bit(register) | 3 << register.number
    return (defined | _defined_bit(register)) & ~_defined_bit(Register(register.number & ~1, wide=True))


def check_registers(cfg: ControlFlowGraph, engine: str) -> Iterator[Diagnostic]:
    """Check that each register is written before it is read, and that no half of a live pair is overwritten."""
    blocks = [[op for op in block[engine] if op.placement.registers] for block in cfg.blocks]

    def transfer(block: int, defined: int) -> int:
        for op in blocks[block]:
            if op.DEFINES:
                defined = _define(defined, op.placement.registers[0])
        return defined

    for block, defined in cfg.solve_forward(0, transfer, and_).items():
        for op in blocks[block]:
            registers = op.placement.registers
            for register in registers[op.DEFINES :]:
                if not defined & _defined_bit(register):
                    has_a_half = register.wide and defined >> register.number & 3
                    problem = "may not hold two halves of one value" if has_a_half else "may not have been written"
                    yield violation("trn-register", op, f"reads {register}, which {problem}")
            if op.DEFINES:
                defined = _define(defined, registers[0])


def check_activation_tables(cfg: ControlFlowGraph) -> Iterator[Diagnostic]:
    """Check that every table that may be loaded when an activation runs contains its function."""
    blocks = [block["scalar"] for block in cfg.blocks]

    def transfer(ops: Sequence[Instruction], loaded: frozenset[str]) -> frozenset[str]:
        loads = [op.form.options["table"] for op in ops if type(op) is ActTableLoadOp]
        return frozenset(loads[-1:]) or loaded

    on_entry = cfg.solve_forward(frozenset({_NO_TABLE}), lambda block, loaded: transfer(blocks[block], loaded), or_)
    for block, loaded in on_entry.items():
        for op in blocks[block]:
            loaded = transfer([op], loaded)
            if (suitable := tables_for(op.form)) and not loaded <= suitable:
                wrong = min(loaded - suitable)
                problem = "it may run before any is" if wrong == _NO_TABLE else f"the table {wrong} may be"
                yield violation("trn-table", op, f"needs a table such as {min(suitable)}, but {problem} loaded")
