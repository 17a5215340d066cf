"""The list that a block keeps of its ops follows every way of changing it."""

import pytest
from xdsl.dialects import test
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from nki_compiler.dialects.building import ListedBlock, all_ops_of, append, is_flat, ops_of, set_ops, summary_of


def nested():
    return test.TestOp(regions=[Region(Block([test.TestOp()]))])


CHANGES = {
    "add": lambda block: block.add_op(nested()),
    "append": lambda block: append(block, nested()),
    "before": lambda block: block.insert_op_before(nested(), block.last_op),
    "after": lambda block: block.insert_op_after(nested(), block.first_op),
    "detach": lambda block: block.first_op.detach(),
    "erase": lambda block: Rewriter.erase_op(block.last_op),
    "replace": lambda block: Rewriter.replace_op(block.first_op, nested()),
    "inline": lambda block: Rewriter.inline_block(Block([nested()]), InsertPoint.before(block.last_op)),
    "split": lambda block: block.split_before(block.last_op),
    "reverse": lambda block: set_ops(block, ops_of(block)[::-1]),
    "edit the copy": lambda block: ops_of(block).clear(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_list_follows_a_change(change):
    block = ListedBlock([test.TestOp() for _ in range(3)])
    Region(block)
    assert len(summary_of(block, tuple)) == 3
    change(block)
    assert all_ops_of(block) == list(block.walk())
    assert ops_of(block) == list(block.ops) == list(summary_of(block, tuple))
    assert is_flat(block) == (list(block.walk()) == list(block.ops))
