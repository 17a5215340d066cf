"""What the optimizations share. xDSL's own would take two ops from different lines for different ops."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from xdsl.ir import Block, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of, ops_of
from nki_compiler.passes.analysis.scalars import LOAD_OPS, has_scalars, is_named
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.devices import Device


class ScalarPass(NkiPass):
    """A pass that has nothing to do in a core without scalars."""

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        if has_scalars(ops_of(core.block)):
            self.run_on_block(core.block)

    def run_on_block(self, block: Block) -> None:
        raise NotImplementedError


def storage_of(value: SSAValue) -> Hashable:
    """What a write to a buffer or a register changes. All tiles that are placed by hand may overlap."""
    properties: Any = getattr(value.owner, "properties", ())
    return "pinned" if "pinned" in properties else value


def storage_written(ops: Iterable[Any]) -> set[Hashable]:
    written: set[Hashable] = set()
    for op in ops:
        if "form" in op.properties:
            written.update(storage_of(buffer) for buffer, writes in zip(operands_of(op), op.form.written) if writes)
        elif type(op) is nki.RegisterMoveOp:
            written.add(operands_of(op)[0])
    return written


def storage_read(op: Any) -> Hashable | None:
    """The storage of a read that gives the same value until this core writes there; None for any other op.

    A load from HBM is not one, since the other core may write it.
    """
    if type(op) is nki.RegisterReadOp:
        return operands_of(op)[0]
    if type(op) in LOAD_OPS and not is_named(op) and len(op.form.roles) == 1 and op.form.accesses[0].on_chip:
        return storage_of(operands_of(op)[0])
    return None
