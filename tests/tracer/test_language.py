"""The functions of `nki.language` compute what NumPy does."""

import math

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

import nki_compiler

RNG = np.random.default_rng(0)
X = RNG.uniform(-1.5, 1.5, (40, 6)).astype(np.float32)
Y = RNG.uniform(0.5, 3, (40, 6)).astype(np.float32)
CUBE = RNG.uniform(-2, 2, (8, 3, 5)).astype(np.float32)
BITS = RNG.integers(0, 16, (8, 6)).astype(np.int32)
EDGES = np.array([[0, 0.5, -0.5, 1.5, -2.5, 3, -3, 0.49999997, 2**22 + 0.5, -(2**23) + 0.5, 2**23 + 1, 1e30]], "f4")


def erf(x):
    return np.vectorize(math.erf)(x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def computed(function, *arrays, target="trn2"):
    def kernel(*tensors):
        tile = nl.copy(function(*map(nl.load, tensors)))
        out = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
        nl.store(out, tile)
        return out

    return nki_compiler.compile(nki.jit(kernel), *arrays, target=target).run(*arrays)


def agrees(actual, expected, tolerance=1e-5):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "maximum", "minimum", "less", "greater_equal", "equal", "logical_and"]
)
def test_binary_with_tiles_columns_and_constants_on_either_side(name):
    ours, theirs = getattr(nl, name), getattr(np, name)

    def forms(f, x, y):
        return f(x, y), f(x, y[:, :1]), f(y[:, :1], x), f(x, 0.5), f(0.5, x)

    def side_by_side(x, y):
        result = nl.ndarray((40, 5, 6), nl.float32)
        for position, tile in enumerate(forms(ours, x, y)):
            result[:, position] = tile
        return result

    agrees(computed(side_by_side, X, Y), np.stack(forms(theirs, X, Y), 1))


@pytest.mark.parametrize(
    "function, arrays, expected",
    [
        (nl.power, (Y, X), Y**X),
        (nl.bitwise_xor, (BITS, BITS[::-1]), BITS ^ BITS[::-1]),
        (lambda x: nl.left_shift(x, 3), (BITS,), BITS << 3),
        (lambda x: nl.bitwise_and(x, x[:, :1]), (BITS,), BITS & BITS[:, :1]),
        (lambda x: nl.add(x, x[:, :1]), (BITS,), BITS + BITS[:, :1]),
        (nl.invert, (BITS,), ~BITS),
        (nl.logical_not, (BITS,), BITS == 0),
        *[(getattr(nl, n), (X,), getattr(np, n)(X)) for n in ("abs", "square", "negative", "sign", "exp", "arctan")],
        *[(getattr(nl, n), (Y,), getattr(np, n)(Y)) for n in ("reciprocal", "sqrt", "log", "tanh")],
        *[(getattr(nl, n), (40 * X,), getattr(np, n)(40 * X)) for n in ("sin", "cos")],
        (nl.tan, (X + 3,), np.tan(X + 3)),
        (nl.rsqrt, (Y,), Y**-0.5),
        (nl.silu, (X,), X * sigmoid(X)),
        (nl.gelu, (X,), X * (1 + erf(X / 2**0.5)) / 2),
        (lambda x: nl.sum(x, axis=(1, 2)), (CUBE,), CUBE.sum((1, 2))[:, None]),
        (lambda x: nl.max(x, -1), (CUBE,), CUBE.max(-1)),
        (lambda x: nl.min(x, 2, keepdims=True), (CUBE,), CUBE.min(2, keepdims=True)),
        (lambda x: nl.prod(x, [2]), (CUBE,), CUBE.prod(2)),
        (lambda x: nl.mean(x, 2), (CUBE,), CUBE.mean(2)),
        (lambda x: nl.mean(x, 0), (X,), X.mean(0, keepdims=True)),
        (lambda x: nl.var(x, 2), (CUBE,), CUBE.var(2, keepdims=True)),
        (lambda x: nl.all(x, 1), (BITS,), BITS.all(1, keepdims=True)),
        (nl.softmax, (X + 200,), np.exp(X) / np.exp(X).sum(1, keepdims=True)),
        (nl.softmax, (CUBE,), np.exp(CUBE) / np.exp(CUBE).sum(2, keepdims=True)),
        (lambda x, w: nl.rms_norm(x, w, 1, 6), (X, Y[:1]), X / np.sqrt((X * X).mean(1, keepdims=True) + 1e-6) * Y[0]),
        (lambda x, y: nl.where(nl.less(x, 0.0), x, y), (X, Y), np.where(X < 0, X, Y)),
        (lambda x: nl.where(nl.less(x, 0.0, nl.uint8), 7, x), (X,), np.where(X < 0, 7, X)),
        (lambda x: nl.broadcast_to(x[:1, :1], (100, 3)), (X,), np.full((100, 3), X[0, 0])),
        (lambda x: nl.broadcast_to(x[:, :1], (8, 4, 5)), (CUBE,), np.broadcast_to(CUBE[:, :1], (8, 4, 5))),
        (nl.transpose, (X,), X.T),
        (nl.transpose, (X[:4],), X[:4].T),
        (nl.matmul, (X, Y.T), X @ Y.T),
        (lambda x, y: nl.matmul(x, y, transpose_x=True), (X, Y), X.T @ Y),
        (nl.gather_flattened, (CUBE, (BITS % 15).astype("u4")), np.take_along_axis(CUBE.reshape(8, 15), BITS % 15, 1)),
        (lambda x: nl.add(nl.zeros_like(x), nl.ones(x.shape, x.dtype)), (X,), np.ones_like(X)),
        (lambda: nl.shared_identity_matrix(5, nl.bfloat16), (), np.eye(5)),
        (lambda: nl.load_transpose2d(nl.shared_constant(X.astype(">f4"))), (), X.T),
    ],
)
def test_against_numpy(function, arrays, expected):
    agrees(computed(function, *arrays), expected, 1e-4)


@pytest.mark.parametrize("name", ["floor", "ceil", "trunc"])
def test_rounding_is_exact(name):
    np.testing.assert_array_equal(computed(getattr(nl, name), EDGES), getattr(np, name)(EDGES))


def test_operators_that_need_trn3():
    agrees(computed(nl.log1p, Y, target="trn3"), np.log1p(Y))
    agrees(computed(nl.abs_max, X, Y, target="trn3"), np.where(abs(X) > abs(Y), X, Y))


@pytest.mark.parametrize("target", ["trn1", "trn2"])
def test_a_low_precision_matmul_on_each_target(target):
    left, right = BITS.astype(ml_dtypes.bfloat16), BITS.T.astype(ml_dtypes.bfloat16)
    agrees(computed(nl.matmul, left, right, target=target), BITS @ BITS.T)


def test_the_dtype_of_a_result():
    assert computed(lambda x: nl.less(x, 0.0), X).dtype == np.float32
    assert computed(lambda x: nl.exp(x, nl.float16), X).dtype == np.float16
    assert computed(lambda x: nl.add(x, x, dtype=nl.int8), X).dtype == np.int8


@pytest.mark.parametrize("dtype", [nl.float32, nl.bfloat16])
def test_random_values_are_uniform_and_follow_the_seed(dtype):
    def draw(seed):
        nl.random_seed(seed)
        return nl.rand((64, 64), dtype)

    first, again, other = (computed(draw, np.array([[seed]], np.int32)).astype(float) for seed in (1, 1, 2))
    assert first.min() >= 0 and first.max() < 1 and abs(first.mean() - 0.5) < 0.03
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_dropout_zeroes_the_given_fraction():
    kept = computed(lambda x: nl.dropout(x, 0.25), np.ones((64, 64), np.float32))
    assert set(np.unique(kept)) == {0, 1} and abs(kept.mean() - 0.75) < 0.04


def test_a_constant_from_a_file(tmp_path):
    np.save(tmp_path / "table.npy", np.asfortranarray(X))
    agrees(computed(lambda: nl.load(nl.shared_constant(tmp_path / "table.npy"))), X)


def test_a_gapped_grid_is_staged_with_one_copy_each_way():
    @nki.jit
    def kernel(x):
        part = nl.blocks(x, tile_shape=(8, 2), block_shape=(1, 1))[::2, ::2]
        staging = nl.empty_like(part, buffer=nl.sbuf)
        nisa.dma_copy(staging.data, part.data)
        nisa.memset(staging[1, 1].data, 0.0)
        nisa.dma_copy(part.data, staging.data)

    actual, expected = X.copy(), X.copy()
    expected[16:24, 4:] = 0
    nki.simulate(kernel)(actual)
    np.testing.assert_array_equal(actual, expected)


def test_simulate_shows_values_while_tracing(capsys):
    @nki.jit
    def kernel(x):
        tile = nl.load(x)
        nl.device_print("once", tile[:1, :1])
        doubled = nl.multiply(tile, 2)
        print(doubled[:1])
        assert nl.equal(doubled, nl.add(tile, tile)) and not nl.equal(doubled, tile)
        np.testing.assert_array_equal(doubled, 2 * BITS)
        nl.store(x, doubled)
        np.testing.assert_array_equal(x, 2 * BITS)
        nl.fori_loop(0, 1, lambda i: print(tile))

    data = BITS.copy()
    with pytest.warns(nki_compiler.KernelWarning, match="outside nki.simulate it counts as true"):
        nki.simulate(kernel)(data)
    printed = capsys.readouterr().out
    assert str(2 * BITS[:1]) in printed and printed.count("once") == 1
    assert "NkiTensor(shape=(8, 6), dtype=int32, buffer=sbuf)\n" in printed
    np.testing.assert_array_equal(data, 2 * BITS)


def test_each_core_sees_its_own_values():
    seen = []

    @nki.jit
    def kernel(x):
        row = x[nl.program_id() : nl.program_id() + 1]
        tile = nl.load(row)
        seen.append(np.asarray(tile))
        nl.store(row, tile)

    nki.simulate(kernel[2])(BITS.copy())
    np.testing.assert_array_equal(np.concatenate(seen), BITS[:2])


def test_a_tensor_in_hbm_is_true_whatever_it_holds():
    @nki.jit
    def kernel(x, bias):
        nl.store(x, nl.full(x.shape, 1 if bias else 2, x.dtype))

    data = BITS.copy()
    nki.simulate(kernel)(data, 0 * BITS)
    assert (data == 1).all()


def test_a_view_reads_its_register_when_the_instruction_runs():
    def rows(x):
        source, register = nl.shared_constant(X), nisa.register_alloc(0)
        view, result = source[nl.ds(register, 1)], nl.ndarray((2, 6), nl.float32)
        nisa.register_move(register, 7)
        result[0] = view
        nisa.register_load(register, x[0, 1])
        result[1] = view
        return result

    agrees(computed(rows, np.array([[0, 3]], np.int32)), X[[7, 3]])


def test_a_while_loop_counts_down_through_a_tile():
    def powers(count):
        result, register = nl.ones((1, 1), nl.float32), nisa.register_alloc()
        nisa.register_load(register, count)

        def body(left):
            nisa.tensor_scalar(result, result, nl.multiply, 3.0)
            nisa.scalar_store(count, nisa.scalar_load(count) - 1)
            following = nisa.register_alloc()
            nisa.register_load(following, count)
            return following

        nl.while_loop(register, body)
        return result

    assert [computed(powers, np.array([[n]], np.int32)).item() for n in (0, 4)] == [1, 3**4]


def test_run_time_indices_and_counts_on_chip():
    def pick(x, at):
        result, count = nl.zeros((8, 3, 5), nl.float32), nisa.register_alloc(2)
        result[:, 0] = x[:, at]
        result[:, 1, :2] = x[:, 0, nl.ds(nisa.scalar_load(at), 2)]
        nisa.tensor_scalar(result.ap([[15, 8], [1, count]], offset=10), x.ap([[15, 8], [5, count]]), nl.add, 0.0)
        return result

    expected = np.zeros_like(CUBE)
    expected[:, 0], expected[:, 1, :2], expected[:, 2, :2] = CUBE[:, 2], CUBE[:, 0, 2:4], CUBE[:, :2, 0]
    agrees(computed(pick, CUBE, np.array([[2]], np.int32)), expected)


def test_an_indirect_view_gathers_free_offsets():
    data, offsets = X[:16], (np.arange(16, dtype=np.uint16) % 6).reshape(16, 1)
    agrees(computed(lambda x, at: x.indirect(at), data, offsets, target="trn3"), data[:, offsets[:, 0]])


def test_tiles_at_one_address_share_their_bytes():
    def overlay(x):
        whole = nl.ndarray((64, 6), nl.float32, address=(0, 1024))
        whole[:40] = x
        return nl.ndarray((8, 4), nl.float32, address=(32, 1024 + 8))

    agrees(computed(overlay, X), X[32:, 2:])
