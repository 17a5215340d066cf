"""The sanitizer follows unwritten data from rank to rank, and knows what a collective synchronizes."""

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting, kernel_warnings, stored, tile

import nki_compiler

PAIR = ncc.ReplicaGroup([[0, 1]])
X = counting(2, 4)


def sanitized(kernel, *args, seed=None, **options):
    return compiled(kernel, *args, ranks=2, **options).run_ranks([args] * 2, sanitize=True, seed=seed)


def finding(kernel, *args, **options):
    with pytest.raises(nki_compiler.DeviceError) as raised:
        sanitized(kernel, *args, **options)
    return raised.value.diagnostic


def written_on_rank_0(x):
    """A tile whose second row is written by rank 0 alone."""
    data = tile(2, 4)
    nisa.dma_copy(dst=data[0:1], src=x[0:1])
    nl.fori_loop(ncc.rank_id(), 1, lambda _: nisa.dma_copy(dst=data[1:2], src=x[1:2]))
    return data


@pytest.mark.parametrize("seed", [None, 1])
def test_unwritten_data_keeps_its_origin_and_its_elements(seed):
    def gather(x, rows):
        gathered = tile(4, 4)
        ncc.all_gather([written_on_rank_0(x)], [gathered], PAIR, 0)
        return stored(gathered[0:rows])

    np.testing.assert_equal(sanitized(gather, X, 3, seed=seed), [np.vstack([X, X[0]])] * 2)
    found = finding(gather, X, 4, seed=seed)
    assert found.code == "unwritten-output" and "element [3, 0]" in found.message and "`data`" in found.notes[0]


def test_the_note_names_the_rank_that_sent_unwritten_data():
    def kernel(x):
        data = written_on_rank_0(x)
        ncc.collective_permute_implicit([[data]], [[data]], PAIR)
        return stored(data)

    found = finding(kernel, X)
    assert (
        found.message.endswith("on rank 0") and "comes from rank 1, and there from a part of `data`" in found.notes[0]
    )


def variable(x, counts, rows):
    source, result, table = (
        tile(8, buffer=nl.private_hbm),
        tile(16, buffer=nl.private_hbm),
        tile(1, 3, 2, dtype="uint32"),
    )
    nisa.dma_copy(dst=source, src=x.reshape((8,)))
    nisa.dma_copy(dst=table[0, 0:rows], src=counts[0:rows])
    ncc.all_to_all_v([source], [result], PAIR, table)
    return stored(result), stored(table)


def test_only_the_elements_that_a_variable_length_collective_delivers_are_written():
    sanitized(variable, X, np.array([[8, 8], [0, 0]], np.uint32), 2)
    assert "element [7]" in finding(variable, X, np.array([[7, 7], [0, 0]], np.uint32), 2).message


def test_unwritten_metadata():
    found = finding(variable, X, np.array([[8, 8], [0, 0]], np.uint32), 1)
    assert found.code == "unwritten-address" and "row 1, column 0" in found.message


def test_a_collective_orders_the_cores_only_on_its_own_tensors():
    def kernel(x):
        me, (reduced, other) = nl.program_id(0), (tile(2, 4, buffer=nl.shared_hbm) for _ in range(2))
        for tensor in (other, reduced):
            nisa.dma_copy(dst=tensor[me : me + 1], src=x[me : me + 1])
        ncc.all_reduce([reduced], [reduced], PAIR, nl.add)
        return stored(nl.load(reduced)), stored(nl.load(other))

    found = finding(kernel, X, lnc=2)
    assert found.code == "unwritten-output" and "`tensor`" not in found.message and "no core_barrier" in found.notes[0]


def test_the_ranks_give_a_warning_once():
    big = np.full((2, 4), 2**25 + 1, np.int32)
    with kernel_warnings() as found:
        sanitized(lambda x: stored(nl.add(nl.load(x), 0.5)), big)
    assert len(found) == 1
