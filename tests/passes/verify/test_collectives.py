"""The rules of collectives, each at its edge."""

import nki.collectives as ncc
import nki.language as nl
import pytest
from support import codes as codes_of_kernel
from verdicts import codes, hbm, private, ps, rule, rules, sb, verdict

import nki_compiler


def world(size):
    return ncc.ReplicaGroup([range(size)])


def named(*shape):
    return hbm(*shape, name="shared")


def reduce(src=None, dst=None, lists=((0, 1),), op=nl.add, **more):
    src = [private(4, 8)] if src is None else src
    ncc.all_reduce(src, src if dst is None else dst, ncc.ReplicaGroup(lists), op, **more)


def gather(src, dst, dim=0, group=None):
    ncc.all_gather([src], [dst], group or world(4), dim)


def ring(channels, size=4, ids=None):
    tensors = [[private(4, 8)] for _ in range(channels)]
    ncc.collective_permute_implicit(tensors, tensors, world(size), ids or range(channels))


def variable(function=ncc.all_to_all_v, group=None, table=None, **more):
    group = group or world(8)
    table = private(4, len(group.rank_lists[0]), t="u32") if table is None else table
    return function([private(64)], [private(128)], group, table, **more)


def split(between=lambda: None, triggers=1):
    prepared = variable(ncc.all_to_all_v_prepare)
    between()
    for _ in range(triggers):
        ncc.all_to_all_v_trigger(prepared)


ACROSS_NODES = ncc.ReplicaGroup.from_partition_op(256, ncc.rg_partition_op.mod, 128)
HALVES, CHIPS = (ncc.ReplicaGroup([a, b]) for a, b in (([0, 1, 4, 5], [2, 3, 6, 7]), (range(4), range(4, 8))))

test_rule = rules(
    rule("replica-group", lambda lists: reduce(lists=lists), [[0, 1], [1, 2]], [[0, 1], [2]], "rank 1 more than once"),
    rule("replica-group", lambda lists: reduce(lists=lists), [[-1, 0]], [[1, 0]], "not -1"),
    rule("replica-group", lambda lists: reduce(lists=lists), [], [[0]], "one or more lists"),
    rule("replica-group", lambda lists: reduce(lists=lists), [[0], []], [[0]], "empty"),
    rule("replica-group", lambda size: (reduce(), reduce(lists=[range(size)])), 5, 2, "holds ranks 2 to 4"),
    rule(
        "replica-group", lambda t: ncc.collective_permute([private(8)], [private(8)], [(0, 2), (1, t)]), 2, 5, "target"
    ),
    rule(
        "replica-group",
        lambda g: ncc.collective_permute_implicit_current_processing_rank_id(0, g),
        ncc.ReplicaGroup([[1]]),
        world(2),
    ),
    rule("operator-unsupported", lambda op: reduce(op=op), nl.multiply, nl.minimum),
    rule("target-limit", lambda priority: reduce(priority=priority), 1, None),
    rule("option-value", lambda priority: reduce(priority=priority), 4, 3, target="trn3"),
    rule("operand-memory", lambda memory: reduce([memory(4, 8)]), ps, sb),
    rule("operand-memory", lambda m: ncc.all_to_all([m(8, 8)], [m(8, 8)], world(8), 0), sb, private),
    rule("operand-dtype", lambda t: reduce(dst=[private(4, 8, t=t)]), "bf16", "f32"),
    rule("operand-shape", lambda shape: reduce(dst=[private(*shape)]), (8, 4), (32,), "needs (4, 8)"),
    rule("operand-shape", lambda rows: gather(private(4, 8), private(rows, 8)), 12, 16, "needs (16, 8)"),
    rule("operand-shape", lambda dim: gather(sb(4, 8), sb(4, 32), dim), 0, 1),
    rule(
        "operand-shape",
        lambda shape: gather(sb(4, 2, 4).reshape(shape), sb(16, 2, 4).reshape((16, *shape[1:]))),
        (4, 2, 4),
        (4, 8),
        "a single free dim",
    ),
    rule(
        "operand-shape",
        lambda n: ncc.reduce_scatter([private(n, 8)], [private(2, 8)], world(2), 0, nl.add),
        5,
        4,
        "evenly",
    ),
    rule("option-value", lambda memory: gather(memory(4, 8), memory(4, 32), 1), private, sb),
    rule("option-value", lambda ids: ring(2, ids=ids), [1, 2], [0, 1]),
    rule("collective-operands", lambda count: reduce(dst=[private(4, 8)] * count), 2, 1, "`dsts` has 2"),
    rule("collective-operands", lambda memory: reduce([memory(4, 8), memory(4, 8)]), sb, private, "only one"),
    rule("collective-operands", lambda m: reduce([hbm(4, 8, name="a"), m(4, 8)]), private, named, "mixes", lnc=2),
    rule("collective-unnamed-tensor", lambda memory: reduce([memory(4, 8)]), hbm, named, "name=", lnc=2),
    rule("dynamic-access", lambda at: reduce([private(4, 8)[nl.ds(at(), 1)]]), ncc.rank_id, int),
    rule("collective-shared-hbm", lambda memory: reduce(dst=[memory(4, 8)]), named, private, "NKI_LNC1_SHARED_HBM"),
    rule("collective-topology", lambda size: ring(4, size), 60, 64, "has 2", lnc=2),
    rule("collective-topology", lambda size: variable(ncc.all_gather_v, world(size)), 4, 8, "8 ranks at LNC 1"),
    rule("collective-topology", lambda group: variable(group=group, has_rdispls=True), world(2), ACROSS_NODES),
    rule("collective-topology", lambda size: variable(group=world(size)), 4, 8, "whole chips", target="trn3", lnc=2),
    rule("collective-topology", lambda call: call(), split, variable, "cannot split", target="trn3", lnc=2),
    rule("option-value", lambda flag: variable(ncc.all_gather_v, has_rdispls=flag), True, False),
    rule("operand-dtype", lambda t: variable(table=private(3, 8, t=t)), "i32", "u32"),
    rule("operand-shape", lambda shape: variable(table=sb(*shape, t="u32")), (1, 3, 4), (1, 3, 8), "(1, 3, 8)"),
    rule("collective-operands", lambda n: variable(table=private(3, n, t="u32")[:, :8]), 9, 8, "contiguous"),
    rule("collective-unpaired", lambda triggers: split(triggers=triggers), 2, 1, "no matching prepare"),
    rule("collective-unpaired", split, split, variable, "has not been triggered"),
    rule("collective-unpaired", lambda f: split(lambda: nl.fori_loop(0, 2, lambda _: f())), split, variable),
    rule("collective-reported-failure", lambda n: ncc.all_to_all([private(8)], [private(8)], world(n), 0), 2, 4, lnc=2),
    rule("collective-reported-failure", lambda n: gather(sb(128, n), sb(128, 4 * n), 1), 2048, 1024, "1 MiB"),
    rule("collective-reported-failure", lambda g: gather(sb(8, 8), sb(32, 8), 0, g), HALVES, CHIPS, "two chips", lnc=2),
    rule("collective-cores-differ", lambda m: reduce([[sb, m][nl.program_id()](4, 8)]), named, sb, lnc=2),
    rule("collective-private-hbm", lambda memory: reduce([memory(4, 8)]), private, named, lnc=2),
)


@pytest.mark.parametrize("collective", [reduce, lambda: gather(private(4, 8), private(16, 8)), lambda: ring(1)])
@pytest.mark.parametrize("target", ["trn2", "trn3"])
def test_a_collective_in_a_device_loop_is_reported_for_trn3(collective, target):
    found = codes(lambda: nl.fori_loop(0, 2, lambda _: collective()), target=target)
    assert found == ["collective-in-loop"] * (target == "trn3")


def gather_in_hbm(src, dst, group=None):
    gather(named(*src), hbm(*dst, name="gathered"), 0, group)


@pytest.mark.parametrize(
    ("says", "wrong", "followed", "launch"),
    [
        ("call `all_to_all_v`", split, variable, {"target": "trn3", "lnc": 2}),
        ("leave out `has_rdispls`", lambda: variable(has_rdispls=True), variable, {}),
        ("use at most 2 channels", lambda: ring(4), lambda: ring(2), {}),
        ("copy it to a tensor of its own", lambda: variable(table=private(4, 16, t="u32")[:, 0:8]), variable, {}),
        (
            "gather in HBM",
            lambda: gather(sb(8, 8), sb(32, 8), 0, HALVES),
            lambda: gather_in_hbm((8, 8), (32, 8), HALVES),
            {"lnc": 2},
        ),
        (
            "gather in HBM",
            lambda: gather(sb(128, 2048), sb(128, 8192), 1),
            lambda: gather_in_hbm((128, 2048), (512, 2048)),
            {"lnc": 2},
        ),
    ],
)
def test_following_the_help_clears_a_collective(says, wrong, followed, launch):
    assert any(says in found.help for found in verdict(wrong, **launch))
    assert verdict(followed, **launch) == []


def test_shared_results_at_lnc_1_can_be_switched_on(monkeypatch):
    monkeypatch.setenv("NKI_LNC1_SHARED_HBM", "1")
    assert codes(lambda: reduce(dst=[named(4, 8)])) == []


def returning(call):
    def kernel():
        call()
        result = hbm(1, 1)
        nl.store(result, sb(1, 1))
        return result

    return kernel


@pytest.mark.parametrize("ranks, found", [(None, []), (2, []), (1, ["replica-group"]), (3, ["replica-group"])])
def test_the_group_must_cover_the_ranks_of_the_launch(ranks, found):
    assert codes_of_kernel(returning(reduce), ranks=ranks) == found


def test_a_result_cannot_be_an_operand():
    def kernel():
        reduce(dst=[result := private(4, 8)])
        return result

    assert codes_of_kernel(kernel) == ["collective-on-kernel-tensor", "private-result-one-core"]


@pytest.mark.parametrize(
    "call, says",
    [
        (lambda: reduce(private(4, 8)), "must be a list of tensors"),
        (lambda: reduce([]), "needs the tensor"),
        (lambda: reduce([3]), "must be an NkiTensor"),
        (lambda: reduce(lists=[0, 1]), "lists of ranks"),
        (lambda: gather(private(4), private(8), group=[[0, 1]]), "must be a ReplicaGroup"),
        (lambda: ncc.collective_permute([private(4)], [private(4)], [0, 1]), "sequences of 2 ints"),
        (lambda: ncc.collective_permute_implicit([[sb(4, 4)] * 2], [[sb(4, 4)]], world(2)), "one tensor for each"),
        (lambda: ncc.all_gather_v_trigger(variable(ncc.all_to_all_v_prepare)), "what all_gather_v_prepare returns"),
        (lambda: ncc.collective_permute_implicit_current_processing_rank_id(ncc.rank_id(), world(2)), "while tracing"),
    ],
)
def test_a_malformed_call_is_explained(call, says):
    (error,) = nki_compiler.check(returning(call))
    assert error.file == __file__ and says in error.message


def test_a_surplus_argument_is_an_error():
    for call, message in ((lambda: ncc.rank_id(None, 1), "too many"), (lambda: ncc.rank_id(nmae=""), "'nmae'")):
        with pytest.raises(TypeError, match=message):
            nki_compiler.compile(call)
