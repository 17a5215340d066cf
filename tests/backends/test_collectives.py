"""Every collective gives what NumPy does, on every rank and by every way of running it."""

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import compiled, counting, numbers, stored, tile

import nki_compiler
from nki_compiler.passes.verify_trn import check_trn

WAYS = ({}, {"backend": "reference"}, {"seed": 1}, {"seed": 2}, {"sanitize": True}, {"sanitize": True, "seed": 3})
FOUR, CROSSED = ncc.ReplicaGroup([[0, 1, 2, 3]]), ncc.ReplicaGroup([[2, 0], [1, 3]])
SHARDS = [counting(8, 4) * (rank + 1) - 20 * rank for rank in range(4)]


def run_ranks(kernel, args_by_rank, **options):
    """The result of each rank, which must be the same by every way of running, and from both kinds of IR."""
    program = compiled(kernel, *args_by_rank[0], ranks=len(args_by_rank), **options)
    assert check_trn(program.module) == []
    first, *others = (program.run_ranks(args_by_rank, **way) for way in WAYS)
    others += [nki_compiler.compile_ir(program.ir(dialect)).run_ranks(args_by_rank) for dialect in ("nki", "trn")]
    for results in others:
        np.testing.assert_equal(results, first)
    return first


def staged(x, buffer=nl.private_hbm):
    copy = tile(*x.shape, dtype=x.dtype, buffer=buffer)
    nisa.dma_copy(dst=copy, src=x)
    return copy


def one_call(call, shape, buffer):
    def kernel(x):
        result = tile(*shape, dtype=x.dtype, buffer=buffer)
        call([staged(x, buffer)], [result])
        return stored(result)

    return kernel


def partners(rank):
    return [SHARDS[member] for member in CROSSED.rank_lists[rank % 2]]


CASES = {
    "all_reduce": (lambda s, d: ncc.all_reduce(s, d, CROSSED, nl.maximum), lambda r: np.maximum(*partners(r))),
    "all_gather": (lambda s, d: ncc.all_gather(s, d, CROSSED, 0), lambda r: np.concatenate(partners(r))),
    "reduce_scatter": (lambda s, d: ncc.reduce_scatter(s, d, FOUR, 0, nl.add), lambda r: np.split(sum(SHARDS), 4)[r]),
    "ring": (lambda s, d: ncc.collective_permute_implicit([s], [d], FOUR), lambda r: SHARDS[r - 1]),
    "all_to_all": (
        lambda s, d: ncc.all_to_all(s, d, FOUR, 0),
        lambda r: np.concatenate([np.split(shard, 4)[r] for shard in SHARDS]),
    ),
    "columns": (lambda s, d: ncc.all_gather(s, d, FOUR, 1), lambda r: np.concatenate(SHARDS, axis=1)),
}
PLACES = [(nl.private_hbm, 1), (nl.shared_hbm, 2), (nl.sbuf, 2)]


@pytest.mark.parametrize(
    "name, buffer, lnc",
    [(n, *place) for n in CASES for place in PLACES if n != ("all_to_all" if place[0] is nl.sbuf else "columns")],
)
def test_a_collective_of_fixed_size(name, buffer, lnc):
    call, expected = CASES[name]
    results = run_ranks(one_call(call, expected(0).shape, buffer), [(shard,) for shard in SHARDS], lnc=lnc)
    np.testing.assert_equal(results, [expected(rank) for rank in range(4)])


def test_coalesced_tensors_keep_their_dtypes_and_integers_add_exactly():
    def kernel(x, n):
        a, b = staged(x), staged(n)
        ncc.all_reduce([a, b], [a, b], FOUR, nl.add)
        return stored(a), stored(b)

    xs, big = [numbers(4, 8, dtype=bfloat16, seed=rank) for rank in range(4)], np.full((2, 2), 2**25 + 1, np.int32)
    for floats, integers in run_ranks(kernel, [(x, big) for x in xs]):
        np.testing.assert_array_equal(floats, sum(x.astype(np.float32) for x in xs).astype(bfloat16))
        np.testing.assert_array_equal(integers, 4 * big)


def test_a_permute_leaves_a_rank_that_is_no_target_as_it_was():
    def kernel(x):
        data = staged(x)
        ncc.collective_permute([data], [data], [(0, 1), (1, 2)])
        return stored(data)

    results = run_ranks(kernel, [(shard,) for shard in SHARDS])
    np.testing.assert_equal(results, [SHARDS[0], SHARDS[0], SHARDS[1], SHARDS[3]])


def test_a_ring_gathers_by_the_processing_rank():
    ring = ncc.ReplicaGroup([[0, 3, 1, 2]])

    def kernel(x):
        data, out = nl.load(x), tile(4, *x.shape, buffer=nl.shared_hbm)
        for step in range(4):
            nisa.dma_copy(dst=out[ncc.collective_permute_implicit_current_processing_rank_id(step, ring)], src=data)
            halves = [[data[:, 0:2]], [data[:, 2:4]]]
            ncc.collective_permute_implicit(halves, halves, ring, [0, 1])
        return out

    np.testing.assert_equal(run_ranks(kernel, [(shard,) for shard in SHARDS]), [np.stack(SHARDS)] * 4)


def test_a_reducing_ring_sums_in_a_device_loop():
    def kernel(x):
        own, total = nl.load(x), nl.zeros(x.shape, x.dtype)
        nl.fori_loop(
            0, 4, lambda _: ncc.collective_permute_implicit_reduce([[own]], [[total]], [[total]], FOUR, nl.add)
        )
        return stored(total)

    np.testing.assert_equal(run_ranks(kernel, [(shard,) for shard in SHARDS]), [sum(SHARDS)] * 4)


def test_the_cores_of_a_rank_fill_one_shared_source_and_reduce_it_once():
    def kernel(x):
        rows, shared = nl.ds(4 * nl.program_id(0), 4), tile(*x.shape, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=shared[rows], src=x[rows])
        ncc.all_reduce([shared], [shared], FOUR, nl.add)
        return stored(nl.load(shared))

    np.testing.assert_equal(run_ranks(kernel, [(shard,) for shard in SHARDS], lnc=2), [sum(SHARDS)] * 4)


def test_a_tile_meets_the_same_core_of_the_other_ranks():
    def kernel(x):
        rows, out = nl.ds(4 * nl.program_id(0), 4), tile(*x.shape, buffer=nl.shared_hbm)
        half = nl.load(x[rows])
        ncc.all_reduce([half], [half], FOUR, nl.minimum)
        nl.store(out[rows], half)
        return out

    np.testing.assert_equal(run_ranks(kernel, [(shard,) for shard in SHARDS], lnc=2), [np.min(SHARDS, axis=0)] * 4)


def variable_length(name, split=False, slot=8, group=FOUR, **options):
    def kernel(x, table):
        source, result, metadata = staged(x), tile(slot * table.shape[-1], buffer=nl.private_hbm), staged(table)
        nl.store(result.reshape((1, result.size)), nl.full((1, result.size), -1, x.dtype))
        if split:
            prepared = getattr(ncc, f"{name}_prepare")([source], [result], group, metadata, **options)
            nl.store(metadata, nl.zeros(table.shape, table.dtype))
            getattr(ncc, f"{name}_trigger")(prepared)
        else:
            getattr(ncc, name)([source], [result], group, metadata, **options)
        return stored(result), stored(metadata)

    return kernel


COUNTS = np.array([[0, 1, 2, 8], [3, 0, 0, 1], [8, 8, 8, 8], [5, 4, 3, 2]], np.uint32)
STARTS = np.array([[9, 0, 1, 24], [29, 0, 7, 7], [0, 8, 16, 24], [2, 2, 2, 2]], np.uint32)
TABLES = [np.stack([COUNTS[rank], STARTS[rank], np.full(4, 99, np.uint32)]) for rank in range(4)]


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("name", ["all_to_all_v", "all_gather_v", "all_to_all_v_prepare", "all_gather_v_prepare"])
def test_variable_lengths(name, known):
    """With a split, all_to_all_v_trigger and all_gather_v_trigger use the table as the prepare saw it."""
    kernel = variable_length(name.removesuffix("_prepare"), name.endswith("_prepare"), recv_counts_known=known)
    for rank, (result, table) in enumerate(run_ranks(kernel, list(zip(SHARDS, TABLES)), lnc=2)):
        column, expected = rank if "to_all" in name else 0, np.full((4, 8), -1, np.float32)
        for sender, (count, start) in enumerate(zip(COUNTS[:, column], STARTS[:, column])):
            expected[sender, :count] = SHARDS[sender].ravel()[start : start + count]
        np.testing.assert_array_equal(result, expected.ravel())
        np.testing.assert_array_equal(table[2], (0 if "prepare" in name else 99) if known else COUNTS[:, column])


def test_receive_offsets_pack_the_result():
    kernel = variable_length("all_to_all_v", has_rdispls=True)
    offsets = np.cumsum(COUNTS, axis=0, dtype=np.uint32) - COUNTS
    args = [(SHARDS[rank], np.vstack([TABLES[rank], offsets[:, rank]])) for rank in range(4)]
    results = compiled(kernel, *args[0], allow=["collective-topology"]).run_ranks(args)
    for rank, (result, _) in enumerate(results):
        runs = [shard.ravel()[s : s + n] for shard, n, s in zip(SHARDS, COUNTS[:, rank], STARTS[:, rank])]
        np.testing.assert_array_equal(result[: COUNTS[:, rank].sum()], np.concatenate(runs))


def test_the_rank_id_as_an_offset_and_as_a_bound():
    def kernel(x):
        total = nl.load(x[nl.ds(ncc.rank_id(), 1)])
        nl.fori_loop(0, ncc.rank_id(), lambda _: nisa.tensor_scalar(total, total, nl.add, 100.0))
        return stored(total)

    x = counting(3, 4)
    np.testing.assert_equal(run_ranks(kernel, [(x,)] * 3), [x[rank : rank + 1] + 100 * rank for rank in range(3)])


def test_a_core_barrier_on_one_core_joins_the_two_ranks_of_a_stack():
    def kernel(x, row):
        shared = tile(2, 4, buffer=nl.shared_hbm)
        for _ in range(2):
            nisa.dma_copy(dst=shared[nl.ds(nisa.scalar_load(row), 1)], src=x[_ : _ + 1])
            nisa.core_barrier(shared, (0, 1))
        return stored(nl.load(shared))

    results = run_ranks(kernel, [(shard, np.full((1, 1), rank % 2, np.int32)) for rank, shard in enumerate(SHARDS)])
    np.testing.assert_equal(results, [np.stack([SHARDS[rank & 2][1], SHARDS[rank | 1][1]]) for rank in range(4)])


def test_a_core_barrier_on_a_lone_core_does_nothing():
    def kernel(x):
        out = stored(nl.load(x))
        nisa.core_barrier(out, (0, 1))
        return out

    np.testing.assert_equal(run_ranks(kernel, [(SHARDS[1],)]), [SHARDS[1]])


def test_sixty_four_ranks():
    group = ncc.ReplicaGroup.from_partition_op(64, ncc.rg_partition_op.mod, 2)
    kernel = one_call(lambda s, d: ncc.all_reduce(s, d, group, nl.add), (1, 2), nl.private_hbm)
    args = [(np.full((1, 2), rank, np.float32),) for rank in range(64)]
    program = compiled(kernel, *args[0])
    assert program.ranks == 64
    assert [result[0, 0] for result in program.run_ranks(args)] == [sum(range(r % 2, 64, 2)) for r in range(64)]


def branching(first, second):
    """A kernel that makes the call `first` if its flag is 1, and `second` if it is 0."""

    def kernel(x, flag):
        data, taken = nl.load(x), nisa.scalar_load(flag)
        nl.fori_loop(0, taken, lambda _: first(data))
        nl.fori_loop(taken, 1, lambda _: second(data))
        return stored(data)

    return kernel


def summed(group, columns=4):
    return lambda data: ncc.all_reduce([data[:, :columns]], [data[:, :columns]], group, nl.add)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "other, code, says",
    [
        (lambda data: None, "deadlock", "rank 2 is finished"),
        (
            lambda data: ncc.collective_permute_implicit([[data]], [[data]], FOUR),
            "collective-mismatch",
            "rank 2 called",
        ),
        (summed(FOUR, 2), "collective-mismatch", "rank 2 called all_reduce(op=add) of float32 (8, 2)"),
        (summed(CROSSED), "collective-mismatch", "rank 2 is waiting in all_reduce(op=add) of float32 (8, 4) among"),
    ],
)
def test_a_rank_that_disagrees_is_named(other, code, says, way):
    args = [(SHARDS[0], np.full((1, 1), rank != 2, np.int32)) for rank in range(4)]
    with pytest.raises(nki_compiler.DeviceError) as raised:
        compiled(branching(summed(FOUR), other), *args[0]).run_ranks(args, **way)
    found = raised.value.diagnostic
    assert (
        (found.code, found.file) == (code, __file__) and says in found.message and "ranks 0, 1 and 3" in found.message
    )


@pytest.mark.parametrize("way", WAYS)
def test_a_fault_names_its_rank(way):
    program = compiled(lambda x: stored(nl.load(x[nl.ds(ncc.rank_id(), 1)])), counting(2, 4))
    with pytest.raises(nki_compiler.DeviceError, match=r"index 2 takes `src` out of bounds.*, on rank 2"):
        program.run_ranks([(counting(2, 4),)] * 3, **way)


@pytest.mark.parametrize(
    "row, value, says", [(0, 9, "a slot of the destination holds 8"), (1, 30, "from offset 30 of a source of 32")]
)
def test_metadata_that_does_not_fit(row, value, says):
    tables = [table.copy() for table in TABLES]
    tables[3][row, 1] = value
    with pytest.raises(nki_compiler.DeviceError, match=f"rank 3 sends rank 1 .*{says}"):
        compiled(variable_length("all_to_all_v"), SHARDS[0], tables[0]).run_ranks(list(zip(SHARDS, tables)))


def test_ranks_that_are_given_one_array_each_write_their_own_copy():
    def kernel(x):
        nl.store(x, nl.add(nl.load(x), 1.0))
        return stored(nl.load(x))

    x = counting(2, 4)
    np.testing.assert_equal(compiled(kernel, x).run_ranks([(x,)] * 3), [counting(2, 4) + 1] * 3)


def test_the_wrong_number_of_ranks_is_a_usage_error():
    program = compiled(one_call(CASES["ring"][0], (8, 4), nl.sbuf), SHARDS[0])
    for call, says in [
        (lambda: program.run(SHARDS[0]), "run_ranks"),
        (lambda: program.run_ranks([(SHARDS[0],)] * 3), "ranks=4, and got the arguments of 3"),
        (lambda: program.run_ranks(SHARDS), "a tuple of arguments for each rank"),
        (lambda: compiled(lambda: None, ranks=0), "ranks must be an int from 1"),
    ]:
        with pytest.raises(nki_compiler.UsageError, match=says):
            call()
