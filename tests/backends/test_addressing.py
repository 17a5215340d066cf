"""Run-time addressing and synchronization between cores give the same answer on every backend."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, stored

from nki_compiler import DeviceError
from nki_compiler.target.limits import Limits

TABLE = np.arange(1, 49, dtype=np.float32).reshape(6, 8)
SKIP = nisa.oob_mode.skip
WAYS = [{}, {"backend": "reference"}, {"seed": 1}, {"seed": 2}, {"seed": 3}]


def column(*values, dtype=np.int32):
    return np.array(values, dtype).reshape(-1, 1)


def zeros(*shape, dtype=nl.float32):
    return nl.zeros(shape, dtype=dtype, buffer=nl.sbuf)


def scalar(tensor):
    return nisa.scalar_load(nl.load(tensor))


def assert_gives(expected, kernel, *args, **options):
    program = compiled(kernel, *args, **options)
    for way in WAYS:
        np.testing.assert_array_equal(program.run(*args, **way), expected, err_msg=str(way))


def fault_of(kernel, *args, **options):
    """The diagnostic, which every way of running must agree on."""
    program, found = compiled(kernel, *args, **options), []
    for way in WAYS:
        with pytest.raises(DeviceError) as caught:
            program.run(*args, **way)
        found.append(caught.value.diagnostic)
    assert len({(diagnostic.code, diagnostic.line) for diagnostic in found}) == 1
    return found[0]


def three_rows(table, index, kind, mode=nisa.oob_mode.error):
    tile, offset = zeros(3, 8), scalar(index) if kind == "scalar" else nl.load(index)
    nisa.dma_copy(dst=tile, src=table.ap([[8, 3], [1, 8]], scalar_offset=offset), oob_mode=mode)
    return stored(tile)


@pytest.mark.parametrize("kind", ["scalar", "tile"])
@pytest.mark.parametrize(("index", "rows"), [(3, 3), (4, 2), (6, 0), (-1, 0), (2**31 - 1, 0)])
def test_skipping_goes_row_by_row(kind, index, rows):
    expected = np.zeros((3, 8))
    expected[:rows] = TABLE[index:][:rows]
    assert_gives(expected, three_rows, TABLE, column(index), kind, SKIP)


def test_a_checked_offset_faults():
    found = fault_of(three_rows, TABLE, column(4), "tile")
    assert found.code == "index-out-of-bounds"
    assert "index 4" in found.message
    assert "`table`" in found.message


def test_an_unchecked_scalar_offset_reads_zeros_far_from_any_tensor():
    assert_gives(np.zeros((3, 8)), three_rows, TABLE, column(10**9), "scalar")


def test_an_unchecked_scalar_offset_reads_the_next_tensor():
    def kernel(first, second, index):
        tile = zeros(1, 8)
        nisa.dma_copy(dst=tile, src=first.ap([[8, 1], [1, 8]], scalar_offset=scalar(index)))
        return stored(tile)

    program = compiled(kernel, TABLE, TABLE, column(0))
    first, second = program.module.ops.first.tensors[:2]
    assert_gives(-TABLE[1:2], kernel, TABLE, -TABLE, column((second.address - first.address) // 32 + 1))


def test_an_out_of_bounds_store_can_be_read_back():
    def kernel(table, index):
        scratch = stored(nl.load(table))
        far, tile = scratch.ap([[8, 1], [1, 8]], scalar_offset=scalar(index)), zeros(1, 8)
        nisa.dma_copy(dst=far, src=table[2:3])
        nisa.dma_copy(dst=tile, src=far)
        return stored(tile)

    assert_gives(TABLE[2:3], kernel, TABLE, column(10**9))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_offset_past_4_gib(dtype):
    table = np.zeros((2**27 + 8, 8), np.float32)
    table[-3:] = TABLE[:3]
    assert_gives(TABLE[:3], three_rows, table, column(2**27 + 5, dtype=dtype), "scalar")


def test_a_step_that_is_never_taken_may_be_huge():
    assert_gives(TABLE[:1], lambda table: stored(nl.load(table.ap([[2**70, 1], [1, 8]]))), TABLE)


def gather(table, indices, mode=nisa.oob_mode.error):
    tile = zeros(4, 8)
    nisa.dma_copy(dst=tile, src=table.ap([[8, 4], [1, 8]], vector_offset=nl.load(indices)), oob_mode=mode)
    return stored(tile)


def test_a_gather_skips_or_faults_index_by_index():
    indices = column(5, -1, 5, 6)
    assert_gives(TABLE[[5] * 4] * [[1], [0], [1], [0]], gather, TABLE, indices, SKIP)
    assert "index -1, in row 1" in fault_of(gather, TABLE, indices).message


def test_indices_of_two_dims_are_read_column_by_column():
    def kernel(table, indices):
        tile = zeros(128, 2, 8)
        nisa.dma_copy(dst=tile, src=table.ap([[8, 256], [1, 8]], vector_offset=nl.load(indices)))
        return stored(tile)

    indices = np.random.default_rng(0).integers(0, 6, (128, 2), np.uint32)
    assert_gives(TABLE[indices.T.ravel()].reshape(128, 2, 8), kernel, TABLE, indices)


def test_a_transposing_gather_skips_columns():
    def kernel(table, indices):
        tile = zeros(8, 16, dtype=nl.float16)
        rows = table.ap([[8, 16], [1, 8]], vector_offset=nl.load(indices))
        nisa.dma_transpose(dst=tile, src=rows, oob_mode=SKIP)
        return stored(tile)

    indices = np.arange(16, dtype=np.uint32)[::-1, None]
    assert_gives(np.vstack([np.zeros((10, 8)), TABLE[::-1]]).T, kernel, TABLE.astype(np.float16), indices)


@pytest.mark.parametrize("dge_mode", [nisa.dge_mode.none, nisa.dge_mode.swdge])
def test_repeated_indices_add_up_in_order(dge_mode):
    def kernel(table, update, indices):
        out = stored(nl.load(table))
        rows = out.ap([[8, 4], [1, 8]], vector_offset=nl.load(indices))
        nisa.dma_copy(dst=rows, src=nl.load(update), dst_rmw_op=nl.add, dge_mode=dge_mode)
        return out

    update, expected = np.float32([[2**30], [5], [-(2**30)], [3]]).repeat(8, 1), TABLE.copy()
    np.add.at(expected, [2, 4, 2, 2], update)
    assert_gives(expected, kernel, TABLE, update, column(2, 4, 2, 2))


def test_a_scatter_skips_rows():
    def kernel(table, indices):
        out = stored(zeros(6, 8))
        rows = out.ap([[8, 3], [1, 8]], vector_offset=nl.load(indices))
        nisa.dma_copy(dst=rows, src=nl.load(table[:3]), oob_mode=SKIP)
        return out

    assert_gives(np.vstack([TABLE[2], np.zeros((4, 8)), TABLE[0]]), kernel, TABLE, column(5, 9, 0))


def test_an_indirect_view_takes_its_offsets_from_its_group_of_partitions():
    def kernel(x, indices):
        picked = zeros(32, 20)
        nisa.tensor_copy(dst=picked, src=nl.load(x).indirect(nl.load(indices), 20), engine=nisa.engine.vector)
        return stored(picked)

    x = np.arange(32 * 50, dtype=np.float32).reshape(32, 50)
    indices = np.random.default_rng(0).integers(0, 50, (32, 2), np.uint16)
    groups = [x[first : first + 16][:, indices[first : first + 16].T.ravel()[:20]] for first in (0, 16)]
    assert_gives(np.vstack(groups), kernel, x, indices, target="trn3")


def counted_rows(table, count):
    rows, out = nisa.register_alloc(), stored(zeros(6, 8))
    nisa.register_load(rows, nl.load(count))
    nisa.dma_copy(dst=out.ap([[8, rows], [1, 8]]), src=table.ap([[8, rows], [1, 8]]))
    return out


@pytest.mark.parametrize("count", [0, 2, 6])
def test_a_count_from_a_register(count):
    assert_gives(TABLE * (np.arange(6) < count)[:, None], counted_rows, TABLE, column(count))


@pytest.mark.parametrize(
    ("count", "code"), [(-1, "run-time-shape"), (7, "index-out-of-bounds"), (2**31 - 1, "index-out-of-bounds")]
)
def test_an_impossible_count(count, code):
    assert fault_of(counted_rows, TABLE, column(count)).code == code


def test_division_by_zero():
    def kernel(a):
        tile = nl.load(a)
        value = nisa.scalar_load(tile)
        nisa.scalar_store(tile, (value + 5) % value)
        return stored(tile)

    assert fault_of(kernel, column(0)).code == "division-by-zero"


def test_an_endless_loop_is_refused():
    def kernel(table):
        nl.while_loop(nisa.register_alloc(1), lambda again: again)
        return stored(nl.load(table))

    assert fault_of(kernel, TABLE, limits=Limits(max_steps=2000)).code == "step-limit"


def test_pinned_tiles_share_their_storage():
    def kernel(table):
        whole = nl.ndarray((6, 8), dtype=nl.float32, buffer=nl.sbuf, address=(0, 64))
        half = nl.ndarray((6, 4), dtype=nl.float32, buffer=nl.sbuf, address=(0, 80))
        nisa.dma_copy(dst=whole, src=table)
        return stored(half)

    assert_gives(TABLE[:, 4:], kernel, TABLE)


def exchanges(table, pipes, ranks):
    """Each core sends two rows, on the pipes in the order that `pipes` gives for it."""
    me, out = nl.program_id(0), nl.ndarray((4, 8), dtype=nl.float32, buffer=nl.shared_hbm)
    tiles = [nl.load(table[2 * me + pipe : 2 * me + pipe + 1]) for pipe in (0, 1)]
    for pipe in pipes[me]:
        nisa.sendrecv(tiles[pipe], tiles[pipe], ranks[me], ranks[me], pipe)
    for pipe, tile in enumerate(tiles):
        nisa.dma_copy(dst=out[2 * me + pipe : 2 * me + pipe + 1], src=tile)
    return out


@pytest.mark.parametrize("pipes", [((0, 1), (0, 1)), ((0, 1), (1, 0))], ids=["in step", "crossed"])
def test_exchanges_are_matched_by_pipe(pipes):
    assert_gives(TABLE[[2, 3, 0, 1]], exchanges, TABLE, pipes, (1, 0), lnc=2)


def test_a_core_may_send_to_itself():
    assert_gives(TABLE[:4], exchanges, TABLE, ((0, 1), (0, 1)), (0, 1), lnc=2)


def test_an_exchange_without_a_match_is_a_deadlock():
    found = fault_of(exchanges, TABLE, ((0, 1), (0,)), (1, 0), lnc=2)
    assert found.code == "deadlock"
    assert "pipe 1" in found.message


def test_a_core_barrier_shows_the_writes_of_the_peer():
    def kernel(table):
        me = nl.program_id(0)
        shared, out = (nl.ndarray((2, 8), dtype=nl.float32, buffer=nl.shared_hbm) for _ in range(2))
        nisa.dma_copy(dst=shared[me : me + 1], src=table[me : me + 1])
        nisa.core_barrier(shared, (0, 1))
        nisa.dma_copy(dst=out[me : me + 1], src=shared[1 - me : 2 - me])
        return out

    assert_gives(TABLE[[1, 0]], kernel, TABLE, lnc=2)


@pytest.mark.parametrize("counts", [(2, 1), (0, 3)])
def test_unequal_trip_counts(counts):
    def kernel(table, counts):
        me, tile = nl.program_id(0), nl.load(table)
        nl.fori_loop(0, scalar(counts[me : me + 1]), lambda i: nisa.memset(dst=tile, value=1.0))
        return stored(tile)

    assert fault_of(kernel, TABLE, column(*counts), lnc=2).code == "unequal-trip-counts"
