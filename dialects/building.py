"""The fast ways to make, link and read xDSL ops: the one place that knows their private fields.

They give the same IR as `Op.create` and `Block.add_op` in a quarter of the time, by leaving out checks that a
compiler pass has no use for. `module.verify()` makes those checks.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, cast

from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues, Use

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")
OpT = TypeVar("OpT", bound=Operation)

operands_of: Callable[[Operation], tuple[SSAValue, ...]] = attrgetter("_operands")
"""An op's operands as a tuple."""
type_data_of: Callable[[SSAValue], Any] = attrgetter("_type.data")
"""The plain value that a value's type wraps."""


class ListedBlock(Block):
    """A block that keeps a list of its ops until it changes.

    Some thirty passes walk a core, and in a large one each step along the linked list is a cache miss.
    """

    listed: list[Operation] | None = None
    is_flat = False
    """Whether none of the listed ops has a region."""
    summaries: dict[object, Any]
    """The results of `summary_of` for the listed ops."""

    def keep(self, ops: list[Operation], is_flat: bool) -> None:
        self.listed, self.is_flat, self.summaries = ops, is_flat, {}

    def add_op(self, operation: Operation) -> None:
        self.listed = None
        super().add_op(operation)

    def insert_op_after(self, new_op: Operation, existing_op: Operation) -> None:
        self.listed = None
        super().insert_op_after(new_op, existing_op)

    def insert_op_before(self, new_op: Operation, existing_op: Operation) -> None:
        self.listed = None
        super().insert_op_before(new_op, existing_op)

    def detach_op(self, op: Operation) -> Operation:
        self.listed = None
        return super().detach_op(op)

    def split_before(self, b_first: Operation, *, arg_types: Iterable[Attribute] = ()) -> Block:
        self.listed = None
        return super().split_before(b_first, arg_types=arg_types)


def new_op(
    cls: type[OpT],
    properties: dict[str, Any],
    operands: Sequence[SSAValue] = (),
    result_type: Attribute | None = None,
) -> OpT:
    """A detached op. It keeps `properties` itself, which must hold a `site`."""
    op = object.__new__(cls)
    op.properties = properties
    op.attributes = {}
    op.location = properties["site"].location
    op.parent = op._prev_op = op._next_op = None
    if operands:
        uses = []
        for index, operand in enumerate(operands):
            following = operand.first_use
            operand.first_use = use = Use(op, index, None, following)
            if following is not None:
                following._prev_use = use
            uses.append(use)
        op._operands = SSAValues(operands)
        op._operand_uses = tuple(uses)
    if result_type is not None:
        op.results = SSAValues((OpResult(result_type, op, 0),))
    return op


def append(block: Block, op: Operation) -> None:
    """Put a detached op at the end of a block."""
    if type(block) is ListedBlock:
        block.listed = None
    op.parent = block
    op._prev_op = last = block._last_op
    if last is None:
        block._first_op = op
    else:
        last._next_op = op
    block._last_op = op


def ops_of(block: Block) -> list[Operation]:
    """The ops of a block, in a new list."""
    if type(block) is ListedBlock and block.listed is not None:
        return block.listed.copy()
    ops, flat = [], True
    op = block._first_op
    while op is not None:
        ops.append(op)
        if op.regions:
            flat = False
        op = op._next_op
    if type(block) is ListedBlock:
        block.keep(ops.copy(), flat)
    return ops


def summary_of(block: Block, summarize: Callable[[list[Operation]], T]) -> T:
    """`summarize(ops_of(block))`. A core keeps the result until its ops change, so it may use only their classes."""
    if type(block) is not ListedBlock:
        return summarize(ops_of(block))
    if block.listed is None or summarize not in block.summaries:
        ops = ops_of(block)
        block.summaries[summarize] = summarize(ops)
    summary: T = block.summaries[summarize]
    return summary


def is_flat(block: Block) -> bool:
    """Whether no op of a block holds a region."""
    if type(block) is not ListedBlock:
        return not any(op.regions for op in block.ops)
    if block.listed is None:
        ops_of(block)
    return block.is_flat


def all_ops_of(block: Block) -> list[Operation]:
    """The ops of a block and of the blocks inside it, each op before those that it holds."""
    own = ops_of(block)
    if type(block) is ListedBlock and block.is_flat:
        return own
    ops = []
    for op in own:
        ops.append(op)
        for region in op.regions:
            ops += all_ops_of(region.block)
    return ops


def blocks_of(op: Operation) -> list[Block]:
    """The body of a core or a loop, and the bodies of all the loops inside it."""
    blocks = [op.regions[0].block]
    for block in blocks:
        if not is_flat(block):
            blocks += [inner.regions[0].block for inner in ops_of(block) if inner.regions]
    return blocks


def selected_ops(block: Block, select: Callable[[list[Operation]], Sequence[OpT]]) -> Sequence[OpT]:
    """`select(all_ops_of(block))`, where `select` picks ops by their classes. The result may be shared."""
    return summary_of(block, select) if is_flat(block) else select(all_ops_of(block))


def ops_of_type(ops: Iterable[Operation], classes: Collection[type[OpT]]) -> list[OpT]:
    """The ops whose class is exactly one of `classes`. This is much faster than `isinstance` on xDSL's ops."""
    return cast("list[OpT]", [op for op in ops if type(op) in classes])


def set_ops(block: Block, ops: Iterable[Operation]) -> None:
    """Make `ops` the whole contents of a block. Pass any op that is left out for good to `discard`."""
    last: Operation | None = None
    block._first_op = None
    listed, flat = list(ops), True
    for op in listed:
        if op.regions:
            flat = False
        op.parent = block
        op._prev_op = last
        if last is None:
            block._first_op = op
        else:
            last._next_op = op
        last = op
    if last is not None:
        last._next_op = None
    block._last_op = last
    if type(block) is ListedBlock:
        block.keep(listed, flat)


def discard(op: Operation) -> None:
    """Release the operands of an op that `set_ops` leaves out."""
    op.drop_all_references()
    op._prev_op = op._next_op = None


def retype(value: SSAValue, new_type: Attribute) -> None:
    """Change a value's type in place."""
    value._type = new_type
