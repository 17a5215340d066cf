"""The control-flow graph of a `trn` core."""

from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.dialects import trn
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.trn.cfg import BarrierRole, ControlFlowGraph, loop_labels


def make(op, engine="sync", **options):
    return op.new(op.make_form(engine=engine, **options), SiteAttr.of(UNKNOWN_SITE))


def work():
    return make(trn.EventSemaphoreOp)


def branch(target, condition="lt", engine="sync"):
    return make(trn.CompareBranchOp, engine, condition=condition, immediate=0, target=target)


def loop(number, body, engines=("sync",), condition="lt"):
    header, end = loop_labels(number)
    return [
        *(make(trn.BarrierOp, engine, number=BarrierRole(number, False).number) for engine in engines),
        *(branch(end, "ge", engine) for engine in engines),
        *(make(trn.LabelOp, engine, target=header) for engine in engines),
        *body,
        *(make(trn.BarrierOp, engine, number=BarrierRole(number, True).number) for engine in engines),
        *(branch(header, condition, engine) for engine in engines),
        *(make(trn.LabelOp, engine, target=end) for engine in engines),
    ]


def edges(graph):
    return [(block.start, block.end, block.target and block.target.start) for block in graph.blocks]


def test_straight_line_code_is_one_block():
    graph = ControlFlowGraph([work(), work()], "sync")
    assert edges(graph) == [(0, 2, None)] and graph.loops == []
    assert graph.block_numbers() == [0, 0] and graph.loop_sites() == [None, None]
    assert ControlFlowGraph([], "sync").blocks == []


def test_blocks_start_at_labels_and_end_at_branches_and_barriers():
    graph = ControlFlowGraph([work(), *loop(3, [work()]), work()], "sync")
    assert edges(graph) == [(0, 2, None), (2, 3, 7), (3, 6, None), (6, 7, 3), (7, 9, None)]
    barriers = [block.barrier for block in graph.blocks if block.barrier]
    assert [op.form.options["number"] for op in barriers] == [6, 7]
    assert [BarrierRole.of(op) for op in barriers] == [(3, False), (3, True)]
    assert graph.block_numbers() == [0, 0, 1, 2, 2, 2, 3, 4, 4]
    assert [site is not None for site in graph.loop_sites()] == [False] * 3 + [True] * 4 + [False] * 2


def test_an_inner_loop_comes_before_its_outer_loop():
    graph = ControlFlowGraph(loop(0, loop(1, [work()], condition="ne")), "sync")
    assert [(each.start, each.end, each.number, each.is_while) for each in graph.loops] == [
        (5, 9, 1, True),
        (2, 12, 0, False),
    ]


def test_each_engine_of_a_single_sequence_has_its_own_graph():
    ops = loop(0, [work()], engines=("vector", "sync"))
    assert [(each.start, each.end) for each in ControlFlowGraph(ops, "vector").loops] == [(4, 10)]
    assert [(each.start, each.end) for each in ControlFlowGraph(ops, "sync").loops] == [(5, 11)]
    assert edges(ControlFlowGraph(ops, "scalar")) == [(0, 13, None)]


def test_hand_written_code_may_lack_barriers_and_labels():
    graph = ControlFlowGraph([*loop(0, []), make(trn.LabelOp, target="a"), branch("missing"), branch("a")], "sync")
    assert edges(graph)[-2:] == [(6, 8, None), (8, 9, 6)]
    assert graph.blocks[-2].branch is not None
    assert [each.number for each in graph.loops] == [0, None]
