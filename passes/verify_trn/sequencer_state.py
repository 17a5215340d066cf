"""What a sequencer must hold on every path to an instruction: its registers, and the activation table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import and_, or_

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects.trn import Instruction, Register
from nki_compiler.passes.verify_trn.control_flow import Flow
from nki_compiler.passes.verify_trn.reporting import finding
from nki_compiler.target.activation_tables import tables_for
from nki_compiler.target.devices import REGISTERS


def _whole(register: Register) -> int:
    """The bit that says that a register, or a pair, holds one value."""
    return 1 << (register.number + REGISTERS * register.wide)


def _written(held: int, register: Register) -> int:
    if register.wide:
        return held | _whole(register) | 3 << register.number
    return (held | _whole(register)) & ~_whole(Register(register.number & ~1, wide=True))


def check_registers(flow: Flow, engine: str) -> Iterator[Diagnostic]:
    """Each register is written before it is read, and no half of a pair is overwritten while the pair is in use."""
    blocks = [[op for op in block[engine] if op.placement.registers] for block in flow.blocks]

    def after(block: int, held: int) -> int:
        for op in blocks[block]:
            if op.DEFINES:
                held = _written(held, op.placement.registers[0])
        return held

    for block, held in flow.solve(0, after, and_).items():
        for op in blocks[block]:
            registers = op.placement.registers
            for register in registers[op.DEFINES :]:
                if not held & _whole(register):
                    halves = register.wide and held >> register.number & 3
                    state = "may not hold two halves of one value" if halves else "may not have been written"
                    yield finding("trn-register", op, f"reads {register}, which {state}")
            if op.DEFINES:
                held = _written(held, registers[0])


def check_tables(flow: Flow) -> Iterator[Diagnostic]:
    blocks = [block["scalar"] for block in flow.blocks]

    def after(ops: Sequence[Instruction], loaded: frozenset[str]) -> frozenset[str]:
        loads = [op.form.options["table"] for op in ops if op.form.kind == "act_table_load"]
        return frozenset(loads[-1:]) or loaded

    for block, loaded in flow.solve(frozenset({""}), lambda block, held: after(blocks[block], held), or_).items():
        for op in blocks[block]:
            loaded = after([op], loaded)
            if (serving := tables_for(op.form)) and not loaded <= serving:
                wrong = min(loaded - serving)
                state = f"the table {wrong} may be" if wrong else "no table may be"
                yield finding("trn-table", op, f"needs a table such as {min(serving)}, but {state} loaded")
