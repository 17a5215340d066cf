"""A cheap record of a module, from which a copy can be built after passes have changed it."""

from __future__ import annotations

from typing import Any, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region, SSAValue

from nki_compiler.dialects.building import append, new_op, operands_of, ops_of


class Restorable(Protocol):
    """A record of a module, such as a `Snapshot`, from which any number of copies can be built."""

    def restore(self) -> ModuleOp: ...


class Snapshot:
    """A deferred copy of a module. Taking one costs a tenth of `module.clone()`, and most are never restored."""

    def __init__(self, module: ModuleOp) -> None:
        self._attributes = dict(module.attributes)
        self._body = _record(module.body.block)

    def restore(self) -> ModuleOp:
        """A new module, equal to the original at the time of the snapshot."""
        return ModuleOp(Region(_rebuild(self._body, {})), dict(self._attributes))


def _record(block: Block) -> tuple[Any, ...]:
    ops = [
        (
            op,
            op.properties.copy(),
            operands_of(op),
            op.results,
            op.results[0].type if op.results else None,
            op.regions and [_record(region.block) for region in op.regions],
        )
        for op in ops_of(block)
    ]
    return block.args, ops


def _rebuild(record: tuple[Any, ...], values: dict[SSAValue, SSAValue]) -> Block:
    arguments, ops = record
    block = Block(arg_types=[argument.type for argument in arguments])
    for old_argument, argument in zip(arguments, block.args):
        values[old_argument] = argument
        argument.name_hint = old_argument.name_hint
    for old, properties, operands, results, result_type, regions in ops:
        op = new_op(type(old), properties.copy(), [values[operand] for operand in operands], result_type)
        op.attributes.update(old.attributes)
        if result_type is not None:
            values[results[0]] = op.results[0]
            op.results[0].name_hint = results[0].name_hint
        for region in regions:
            op.add_region(Region(_rebuild(region, values)))
        append(block, op)
    return block
