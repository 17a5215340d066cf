"""The state that persists between instructions: accumulators, PSUM, generators, and exchanges between cores."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from instructions import f32, integers, run_everywhere
from ml_dtypes import bfloat16
from support import compiled, stored

COMMAND = nisa.reduce_cmd


def run(kernel, *arrays, **options):
    return run_everywhere(compiled(kernel, *arrays, **options), *arrays)


def test_each_partition_and_engine_has_its_own_accumulator():
    def kernel(x):
        tile, spare, sums = nl.load(x), nl.ndarray((64, 4), nl.float32), nl.ndarray((64, 1), nl.float32)
        for rows in (slice(0, 32), slice(32, 64)):
            nisa.activation(spare[rows], nl.copy, tile[rows], reduce_op=nl.add, reduce_cmd=COMMAND.reset_reduce)
        nisa.activation(spare, nl.square, tile)
        nisa.tensor_scalar_reduce(spare, tile, nl.add, 5.0, nl.maximum)
        nisa.activation(spare, nl.copy, tile, scale=2.0, reduce_op=nl.add, reduce_res=sums, reduce_cmd=COMMAND.reduce)
        return stored(sums)

    x = integers(-9, 9, 64, 4, dtype=f32)
    np.testing.assert_array_equal(run(kernel, x), 3 * x.sum(1, keepdims=True))


def test_a_row_is_reduced_before_its_cast():
    def kernel(x):
        narrow, total = nl.ndarray((1, 2), nl.bfloat16), nl.ndarray((1, 1), nl.float32)
        nisa.activation_reduce(narrow, nl.copy, nl.load(x), nl.add, total)
        return stored(total)

    assert run(kernel, f32([[257, 513]])) == 770


def test_a_product_adds_only_where_an_earlier_one_wrote():
    def kernel(a, b):
        left, right, total = nl.load(a), nl.load(b), nl.ndarray((3, 6), nl.float32, nl.psum)
        nisa.nc_matmul(total[:, 0:4], left, right)
        nisa.nc_matmul(total[:, 2:6], left, right)
        return stored(nl.copy(total))

    a, b = integers(-9, 9, 5, 3, dtype=f32), integers(-9, 9, 5, 4, dtype=f32)
    np.testing.assert_array_equal(
        run(kernel, a, b), np.pad(a.T @ b, [(0, 0), (0, 2)]) + np.pad(a.T @ b, [(0, 0), (2, 0)])
    )


def test_tiles_of_the_array_compute_independently():
    def kernel(a, b):
        left, right, total = nl.load(a), nl.load(b), nl.ndarray((128, 4), nl.float32, nl.psum)
        for at in (0, 64):
            rows = slice(at, at + 64)
            nisa.nc_matmul(total[rows], left[rows], right[rows], tile_position=(at, at), tile_size=(64, 64))
        return stored(nl.copy(total))

    a, b = integers(-9, 9, 128, 64, dtype=bfloat16), integers(-9, 9, 128, 4, dtype=bfloat16)
    expected = np.vstack([f32(a[:64]).T @ f32(b[:64]), f32(a[64:]).T @ f32(b[64:])])
    np.testing.assert_array_equal(run(kernel, a, b), expected)


def test_a_bfloat16_psum_rounds_on_each_product():
    def kernel(x):
        tile, total = nl.load(x), nl.ndarray((1, 1), nl.bfloat16, nl.psum)
        for column in (0, 1, 1):
            nisa.nc_matmul(total, tile[:, 1:2], tile[:, column : column + 1])
        return stored(nl.copy(total))

    assert run(kernel, np.array([[256, 1]], bfloat16), target="trn3") == 256  # 258 with one rounding


def random_bits(engine=nisa.engine.vector):
    bits = nl.ndarray((16, 256), nl.uint32)
    nisa.rng(bits, engine=engine)
    return stored(bits)


def test_a_seed_repeats_its_stream():
    def kernel(seeds):
        results = []
        for column in (0, 0, 1):
            nisa.set_rng_seed(nl.load(seeds[:, column : column + 1]))
            results += [random_bits(), random_bits()]
        return results

    first, second, again, _, other, _ = run(kernel, np.uint32([[1, 2]]))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique([first, second, other])) > 3 * first.size - 3
    assert abs(np.unpackbits(first.view(np.uint8)).mean() - 0.5) < 0.01


def test_a_saved_state_resumes_the_stream():
    def kernel(seeds):
        saved = nl.ndarray((16, 6), nl.uint32)
        nisa.rand_set_state(nl.load(seeds))
        first = random_bits(nisa.engine.gpsimd)
        nisa.rand_get_state(saved)
        second = random_bits(nisa.engine.gpsimd)
        nisa.rand_set_state(saved)
        return first, second, random_bits(nisa.engine.gpsimd)

    first, second, again = run(kernel, np.arange(96, dtype=np.uint32).reshape(16, 6))
    np.testing.assert_array_equal(second, again)
    assert (first != second).mean() > 0.99


def test_uniform_values_and_dropout():
    def kernel(probabilities):
        values, thinned = nl.ndarray((2, 4096), nl.float32), nl.ndarray((2, 4096), nl.float32)
        nisa.rand2(values, 2.0, 6.0)
        nisa.dropout(thinned, values, nl.load(probabilities))
        return stored(values), stored(thinned)

    values, thinned = run(kernel, f32([[0.25], [1]]), target="trn3")
    assert 2 <= values.min() < 2.01 and 5.99 < values.max() <= 6 and abs(values.mean() - 4) < 0.05
    assert ((thinned == 0) | (thinned == values)).all()
    assert (thinned == 0).mean(1) == pytest.approx([0.25, 1], abs=0.03)


@pytest.mark.parametrize("combine", [False, True])
def test_cores_exchange_tiles(combine):
    def kernel(x):
        me, out, tile = nl.program_id(0), nl.ndarray((2, 4), nl.float32, nl.shared_hbm), nl.ndarray((1, 4), nl.float32)
        if combine:
            nisa.sendrecv_compute(nl.load(x[me : me + 1]), tile, 1 - me, 1 - me, nl.maximum)
        else:
            nisa.sendrecv(nl.load(x[me : me + 1]), tile, 1 - me, 1 - me, 0)
        nisa.dma_copy(out[me : me + 1], tile)
        return out

    x = f32([[1, 5, 2, 8], [3, 4, 7, 6]])
    np.testing.assert_array_equal(run(kernel, x, lnc=2), [x.max(0)] * 2 if combine else x[::-1])


def test_device_print_shows_values(capsys):
    def kernel(x):
        nl.device_print("halves", nl.load(x))
        return stored(nl.load(x))

    nki.simulate(kernel)(np.array([[0.5, 1.5]], bfloat16))
    assert capsys.readouterr().out.endswith("] halves\n[[0.5 1.5]]\n")


def test_an_operand_may_have_no_free_dim():
    def kernel(x):
        values, positions = nl.zeros((16, 1), nl.bfloat16), nl.zeros((16, 1), nl.uint32)
        nisa.topk(values.ap([[1, 16]]), positions.ap([[1, 16]]), nl.load(x).ap([[1, 16]]), n=8)
        return stored(positions[0:1])

    assert run(kernel, np.arange(16).astype(bfloat16).reshape(16, 1)) == 7
