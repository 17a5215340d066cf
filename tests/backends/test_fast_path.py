"""The optimizations of the fast path change no bit of a result."""

from concurrent.futures import ThreadPoolExecutor

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from ml_dtypes import bfloat16

import nki_compiler
from nki_compiler.backends.machine import Machine
from nki_compiler.dialects.text import parse_module
from nki_compiler.target.limits import Limits


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


def compiled(kernel, *args, **options):
    program = nki_compiler.compile(nki.jit(kernel), *args, **options)
    machine, copies = Machine(program.module, trusted=True), [array.copy() for array in args]
    assert machine.takes_fast_path(copies), "the fast path would not be tested"
    return program


def same_bits(kernel, *args, **options):
    """The fast path's result, after checking that the concurrent simulator and the reference give the same."""
    program = compiled(kernel, *args, **options)
    result = program.run(*(array.copy() for array in args))
    for way in ({"seed": 1}, {"backend": "reference"}):
        assert program.run(*(array.copy() for array in args), **way).tobytes() == result.tobytes(), way
    return result


def matmul(left, right):
    (depth, rows), columns = left.shape, right.shape[1]
    out = nl.ndarray((rows, columns), dtype=nl.float32, buffer=nl.shared_hbm)
    for m in range(0, rows, 128):
        for n in range(0, columns, 512):
            total = nl.ndarray((128, 512), dtype=nl.float32, buffer=nl.psum)
            for k in range(0, depth, 128):
                stationary, moving = nl.load(left[k : k + 128, m : m + 128]), nl.load(right[k : k + 128, n : n + 512])
                nisa.nc_matmul(dst=total, stationary=stationary, moving=moving)
            nl.store(out[m : m + 128, n : n + 512], nl.copy(total))
    return out


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
def test_a_matmul_that_reads_its_arguments_in_place_on_threads(dtype, monkeypatch):
    monkeypatch.setattr("nki_compiler.backends.machine.fast_path.plan.thread_count", lambda: 3)
    left, right = normal(512, 256, dtype=dtype), normal(512, 1024, dtype=dtype, seed=1)
    exact = left.astype(np.float64).T @ right.astype(np.float64)
    np.testing.assert_allclose(same_bits(matmul, left, right), exact, atol=1e-3)


def overwrite_then_use(source, target):
    before = nl.load(source)
    nisa.dma_copy(dst=target, src=nl.zeros(source.shape, dtype=nl.float32, buffer=nl.sbuf))
    out = nl.ndarray(source.shape, dtype=nl.float32, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=before)
    return out


def test_a_tile_keeps_its_value_after_a_write_to_its_source():
    x = normal(8, 16)
    np.testing.assert_array_equal(same_bits(lambda x: overwrite_then_use(x, x), x), x)


def test_a_tile_keeps_its_value_after_a_write_through_another_argument():
    x = normal(8, 16)
    expected = x.copy()
    program = compiled(overwrite_then_use, x, x, optimize=False)
    plain = Machine(program.module, trusted=True).run([x, x], Limits())[0]
    np.testing.assert_array_equal(plain, expected)


def test_a_write_to_a_loaded_tile_leaves_the_argument_alone():
    def kernel(x):
        tile, out = nl.load(x), nl.ndarray(x.shape, dtype=nl.float32, buffer=nl.shared_hbm)
        nisa.memset(dst=tile[:, :4], value=0.0)
        nisa.dma_copy(dst=out, src=tile)
        return out

    x = normal(8, 16)
    np.testing.assert_array_equal(compiled(kernel, x).run(x), normal(8, 16) * (np.arange(16) >= 4))
    np.testing.assert_array_equal(x, normal(8, 16))


def running_sums(x, count):
    """`total` is first touched inside the loop and carries a value round it, among tiles of its own size."""
    total = nl.ndarray((1, 8), dtype=nl.float32, buffer=nl.sbuf)
    out = nl.ndarray(x.shape, dtype=nl.float32, buffer=nl.shared_hbm)

    def trip(i):
        row = nl.load(x.ap([[8, 1], [1, 8]], scalar_offset=i))
        nl.fori_loop(i, 1, lambda _: nisa.memset(dst=total, value=0.0))
        nisa.tensor_tensor(dst=total, data1=total, data2=row, op=nl.add)
        nisa.dma_copy(dst=out.ap([[8, 1], [1, 8]], scalar_offset=i), src=total)
        for _ in range(2):
            nl.full((1, 8), 7.0, dtype=nl.float32, buffer=nl.sbuf)

    nl.fori_loop(0, nisa.scalar_load(nl.load(count)), trip)
    return out


def test_a_loop_carried_value():
    x = normal(20, 8)
    np.testing.assert_array_equal(same_bits(running_sums, x, np.int32([[20]])), np.cumsum(x, axis=0))


def test_threads_share_a_machine():
    inputs = [[normal(200, 8, seed=seed), np.int32([[200]])] for seed in range(8)]
    machine = Machine(compiled(running_sums, *inputs[0]).module, trusted=True)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: machine.run(inputs[n], Limits(), seed=n % 2 or None)[0], range(8))
    for (x, _), result in zip(inputs, results):
        np.testing.assert_array_equal(result, np.cumsum(x, axis=0))


@pytest.mark.parametrize("trusted", [False, True])
def test_loaded_values_are_listed_for_each_engine(trusted):
    args = [normal(20, 8), np.int32([[17]])]
    loaded = Machine(compiled(running_sums, *args).module, trusted).loaded_values(args, Limits())
    assert loaded == {(0, engine): [17] for engine in ("tensor", "vector", "scalar", "gpsimd", "sync")}


def test_a_compiled_module_goes_wrong_without_a_needed_wait():
    args = [normal(256, 128), normal(256, 512)]
    program = compiled(matmul, *args)
    module, right = parse_module(program.ir("trn")), program.run(*args)
    assert all(np.array_equal(Machine(module).run(args, Limits(), seed=seed)[0], right) for seed in range(4))
    for op in [op for op in module.walk() if "wait" in op.properties]:
        wait = op.properties.pop("wait")
        results = (Machine(module).run(args, Limits(), seed=seed)[0] for seed in range(16))
        assert not all(np.array_equal(result, right) for result in results), op.name
        op.properties["wait"] = wait


@pytest.mark.parametrize("buffer", ["private_hbm", "shared_hbm"])
def test_tensors_that_overlap_in_hbm_share_their_bytes(buffer):
    def kernel(x):
        head, whole, tail = (
            nl.ndarray((rows, 8), nl.float32, getattr(nl, buffer), address=(at,))
            for rows, at in [(1, 0), (4, 0), (2, 64)]
        )
        nisa.dma_copy(whole, x)
        nisa.dma_copy(head, nl.load(tail[0:1]))
        out = nl.ndarray((4, 8), nl.float32, nl.shared_hbm)
        nisa.dma_copy(out, whole.ap([[-8, 4], [1, 8]], offset=24))
        return out

    x = normal(4, 8)
    np.testing.assert_array_equal(same_bits(kernel, x), x[[3, 2, 1, 2]])
