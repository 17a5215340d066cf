"""The base class of the passes on scalars, and their view of memory effects."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.analysis.scalars import is_named, uses_scalars
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device


class ScalarPass(NkiPass):
    """A pass that skips a core without scalars."""

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        if uses_scalars(core):
            self.run_on_block(core.block)

    def run_on_block(self, block: Block) -> None:
        raise NotImplementedError


def storage_of(value: SSAValue) -> Hashable:
    """The alias class of a buffer or a register. All tiles that are pinned to an address may overlap."""
    owner = value.owner
    return "pinned" if type(owner) is nki.AllocOp and owner.pinned is not None else value


def storage_written(ops: Iterable[Operation]) -> set[Hashable]:
    """The alias classes that these ops write. This is asked of every op, so it avoids the cost of `get_effects`."""
    written: set[Hashable] = set()
    for op in ops:
        if nki.is_instruction(op):
            written.update(storage_of(buffer) for buffer, writes in zip(operands_of(op), op.form.written) if writes)
        elif type(op) is nki.RegisterMoveOp:
            written.add(op.register)
    return written


def storage_read(op: Operation) -> Hashable | None:
    """The alias class that a load reads, if the load gives the same value until this core writes there.

    The result is None for any other op. That includes a load from HBM, which the other core may write.
    """
    if type(op) is nki.RegisterReadOp:
        return storage_of(op.register)
    if isinstance(op, nki.LoadInstruction) and not is_named(op):
        source = op.src
        return storage_of(source.buffer) if source.access.on_chip and source.index is None else None
    return None
