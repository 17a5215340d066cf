"""Tests the line and the message of each finding, and similar kernels that must give no finding."""

import inspect
import warnings

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from instructions import GPSIMD, SCALAR, VECTOR, call, f32, i32, u8, u32
from support import compiled, stored, tile

from nki_compiler import DeviceError, KernelWarning

TABLE = np.arange(32, dtype=f32).reshape(4, 8)
SKIP = nisa.oob_mode.skip


def run(kernel, *args, **options):
    """Run a kernel with warnings as errors. Every order of the engines must give the same verdict."""
    program = compiled(kernel, *args, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error", KernelWarning)
        return [program.run(*args, sanitize=True, seed=seed) for seed in (1, 2, None)][-1]


def finds(code, kernel, *args, words=(), **options):
    """Assert that the kernel gives this finding at its line marked `# here`, and that the message has these words."""
    with pytest.raises((DeviceError, KernelWarning)) as caught:
        run(kernel, *args, **options)
    found, (lines, first) = caught.value.diagnostic, inspect.getsourcelines(kernel)
    assert found.code == code
    assert [first + number for number, line in enumerate(lines) if "# here" in line] == [found.line]
    text = " ".join([found.message, *found.notes])
    assert all(word in text for word in words), text
    assert isinstance(caught.value, KernelWarning) == (found.severity == "warning")


def hbm(*shape, dtype=nl.float32):
    return nl.ndarray(shape, dtype, nl.shared_hbm)


def scalar(tensor):
    return nisa.scalar_load(nl.load(tensor))


def row(tensor, offset):
    return tensor.ap([[8, 1], [1, 8]], scalar_offset=offset)


def rows(tensor, indices):
    return tensor.ap([[8, indices.shape[0]], [1, 8]], vector_offset=indices)


def test_an_out_of_bounds_offset_names_its_trip_and_the_tensor_that_it_hits():
    def kernel(first, second, count):
        total = nl.zeros((1, 8), nl.float32)

        def body(i):
            nisa.dma_copy(total, row(first, 2 * i + 1), dst_rmw_op=nl.add)  # here

        nl.fori_loop(0, scalar(count), body)
        return stored(total)

    words = ["offset 5", "`first`", "reads element [1, 0] of `second`", "trip 2"]
    finds("offset-out-of-bounds", kernel, TABLE, TABLE, i32([[3]]), words=words)
    np.testing.assert_array_equal(run(kernel, TABLE, TABLE, i32([[2]])), [TABLE[1] + TABLE[3]])


@pytest.mark.parametrize("offset", [8, -1, 2**30])
def test_an_out_of_bounds_offset_on_chip(offset):
    def kernel(x, at):
        values = nl.load(x)
        picked = tile(4, 1)
        nisa.tensor_copy(picked, values.ap([[8, 4], [1, 1]], scalar_offset=scalar(at), indirect_dim=1))  # here
        return stored(picked)

    finds("offset-out-of-bounds", kernel, TABLE, i32([[offset]]), words=[f"offset {offset}", "`values`"])


def test_a_skipped_offset_is_no_finding():
    def kernel(x, at):
        picked = nl.zeros((1, 8), nl.float32)
        nisa.dma_copy(picked, row(x, scalar(at)), oob_mode=SKIP)
        return stored(picked)

    assert not run(kernel, TABLE, i32([[2**31 - 1]])).any()


def test_unwritten_data_is_followed_to_its_store():
    def kernel(x, height):
        padded, product, out = tile(4, 16), nl.ndarray((16, 8), nl.float32, nl.psum), hbm(height, 8)
        nisa.dma_copy(padded[:, 0:8], x)
        nisa.nc_matmul(product, nl.tanh(padded), nl.load(x))
        nisa.dma_copy(out, nl.copy(product)[0:height])  # here
        return out

    np.testing.assert_allclose(run(kernel, TABLE, 8), np.tanh(TABLE).T @ TABLE, 1e-5)
    finds("unwritten-output", kernel, TABLE, 9, words=["element [8, 0]", "(4, 16)"])


def test_skipped_rows_count_only_if_they_are_stored():
    def kernel(x, wanted, scatter):
        indices, out = nl.load(wanted), stored(nl.load(x))
        picked = tile(4, 8)
        nisa.dma_copy(picked, rows(x, indices), oob_mode=SKIP)
        target = rows(out, indices) if scatter else out
        nisa.dma_copy(target, nl.multiply(picked, 2.0), **({"oob_mode": SKIP} if scatter else {}))  # here
        return out

    wanted = i32([[3], [9], [9], [0]])
    np.testing.assert_array_equal(run(kernel, TABLE, wanted, True), TABLE * [[2], [1], [1], [2]])
    finds("unwritten-output", kernel, TABLE, wanted, False, words=["element [1, 0]", "`picked`"])


def test_an_output_that_is_written_in_part():
    def kernel(x):
        out = nl.ndarray((5, 8), nl.float32, nl.shared_hbm)  # here
        nisa.dma_copy(out[0:4], x)
        return out

    finds("unwritten-output", kernel, TABLE, words=["element [4, 0]"])


def test_an_argument_is_an_output_and_can_be_overwritten():
    def kernel(x, mend):
        nisa.dma_copy(x[2:3], tile(1, 8))  # here
        if mend:
            nisa.dma_copy(x[2:3], nl.zeros((1, 8), nl.float32))

    finds("unwritten-output", kernel, TABLE.copy(), False, words=["element [2, 0] of `x`"])
    assert run(kernel, TABLE.copy(), True) is None


@pytest.mark.parametrize("optimize", [False, True])
def test_a_new_tile_is_unwritten_at_an_old_address(optimize):
    def kernel(x):
        first, second = stored(nl.load(x)), hbm(4, 8)
        nisa.dma_copy(second, tile(4, 8))  # here
        return first, second

    finds("unwritten-output", kernel, TABLE, optimize=optimize)


def test_a_tile_of_a_loop_body_is_unwritten_on_each_trip():
    def kernel(x, wanted, local):
        out, outer = hbm(4, 8), tile(1, 8)

        def body(i):
            picked = tile(1, 8) if local else outer
            index = nl.load(wanted.ap([[1, 1], [1, 1]], scalar_offset=i))
            nisa.dma_copy(picked, row(x, index), oob_mode=SKIP)
            nisa.dma_copy(row(out, i), picked)  # here

        nl.fori_loop(0, 4, body)
        return out

    wanted = i32([[1], [2], [9], [0]])
    np.testing.assert_array_equal(run(kernel, TABLE, wanted, False), TABLE[[1, 2, 2, 0]])
    finds("unwritten-output", kernel, TABLE, wanted, True, words=["trip 2", "element [2, 0]"])


def test_a_spilled_tile_keeps_its_unwritten_bytes():
    def kernel(x, width):
        big, out = [tile(4, 15000) for _ in range(5)], hbm(5, 4, width, dtype=nl.bfloat16)
        for one in big:
            nisa.dma_copy(one.view(nl.bfloat16)[:, 0:7], x[:, 0:7])
        for index, one in enumerate(big):
            nisa.dma_copy(out[index], one.view(nl.bfloat16)[:, 0:width])  # here
        return out

    assert "spill of" in compiled(kernel, TABLE, 7).ir("trn")
    np.testing.assert_array_equal(f32(run(kernel, TABLE, 7)), [TABLE[:, :7]] * 5)
    finds("unwritten-output", kernel, TABLE, 8, words=["element [0, 0, 7]"])


def test_a_selection_drops_what_it_does_not_take():
    def kernel(x, keep):
        padded, result, out = tile(4, 16), nl.zeros((4, 16), nl.float32), hbm(4, 16)
        nisa.dma_copy(padded[:, 0:8], x)
        nisa.tensor_copy_predicated(result, padded, nl.load(keep))
        nisa.affine_select(padded, [[-1, 16]], 0, padded, 0.0, nl.greater, 8)
        nisa.dma_copy(out, nl.add(result, padded))  # here
        return out

    keep = np.pad(np.ones((4, 8), u8), [(0, 0), (0, 8)])
    np.testing.assert_array_equal(run(kernel, TABLE, keep), np.pad(2 * TABLE, [(0, 0), (0, 8)]))
    keep[1, 9] = 1
    finds("unwritten-output", kernel, TABLE, keep, words=["element [1, 9]"])


def test_an_accumulator_that_was_never_reset():
    def kernel(x):
        values, sums, out = nl.load(x), tile(4, 1), hbm(4, 1)
        nisa.activation(values, nl.copy, values, reduce_op=nl.add, reduce_res=sums, reduce_cmd=nisa.reduce_cmd.reduce)
        nisa.dma_copy(out, sums)  # here
        return out

    finds("unwritten-output", kernel, TABLE, words=["accumulator"])


def test_unwritten_data_as_an_address():
    def offset(x):
        cell = tile(1, 1, dtype=nl.int32)
        picked = tile(1, 8)
        nisa.dma_copy(picked, row(x, nisa.scalar_load(cell) + 1))  # here
        return stored(picked)

    def bound(x):
        values = nl.load(x)
        cell = tile(1, 1, dtype=nl.int32)
        nl.fori_loop(0, nisa.scalar_load(cell), lambda i: nisa.memset(values, 1.0))  # here
        return stored(values)

    def gather(x):
        cell = tile(4, 2, dtype=nl.uint32)
        picked = tile(4, 2)
        nisa.memset(cell[:, 0:1], 1)
        nisa.nc_n_gather(picked, nl.load(x), cell)  # here
        return stored(picked)

    for kernel in (offset, bound, gather):
        finds("unwritten-address", kernel, TABLE, words=["`cell`"])


def test_an_unwritten_scalar_matters_only_where_it_is_used():
    def kernel(x):
        cells = tile(1, 2, dtype=nl.int32)
        nisa.scalar_store(cells[:, 1:2], nisa.scalar_load(cells[:, 0:1]) * 100000)
        nisa.dma_copy(cells[:, 0:1], x)
        return stored(cells[:, 0:1])

    assert run(kernel, i32([[5]])) == 5


def test_repeated_indices():
    def kernel(x, wanted, mode):
        out = stored(nl.load(x))
        nisa.dma_copy(rows(out, nl.load(wanted)), nl.load(x), dst_rmw_op=nl.add, dge_mode=mode)  # here
        return out

    wanted = u32([[2], [0], [3], [2]])
    finds("repeated-scatter-index", kernel, TABLE, wanted, nisa.dge_mode.swdge, words=["rows 0 and 3", "index 2"])
    assert run(kernel, TABLE, wanted, nisa.dge_mode.none).sum() == 2 * TABLE.sum()


def test_two_cores_write_one_place():
    def kernel(x, barrier):
        me, out = nl.program_id(0), hbm(1, 8)
        if barrier and me == 1:
            nisa.core_barrier(out, (0, 1))
        nisa.dma_copy(out, nl.load(x[me : me + 1]))  # here
        if barrier and me == 0:
            nisa.core_barrier(out, (0, 1))
        return out

    nearly = np.ones((2, 8), f32)
    np.testing.assert_array_equal(run(kernel, nearly, False, lnc=2), nearly[:1])
    nearly[1, 5] = 3
    finds("cores-write-race", kernel, nearly, False, lnc=2, words=["element [0, 5]", "writes 1.0", "writes 3.0"])
    np.testing.assert_array_equal(run(kernel, nearly, True, lnc=2), nearly[1:])


def test_unwritten_data_crosses_to_the_other_core():
    def kernel(x):
        me, out, theirs = nl.program_id(0), hbm(2, 8), tile(1, 8)
        blank = tile(1, 8)
        nisa.sendrecv(blank if me else nl.load(x[0:1]), theirs, 1 - me, 1 - me, 0)
        nisa.dma_copy(out[me : me + 1], theirs)  # here
        return out

    finds("unwritten-output", kernel, TABLE, lnc=2, words=["on core 0", "`blank`"])


def test_a_tile_that_another_overwrote():
    def kernel(x, width):
        values = tile(4, 8, address=(0, 0))
        scratch = tile(4, 8, address=(0, 16))
        nisa.dma_copy(values, x)
        nisa.memset(scratch, 0.0)
        doubled = nl.multiply(values, 2.0)  # here
        return stored(doubled[:, 0:width])

    finds("tile-overwritten", kernel, TABLE, 8, words=["`values`", "`scratch`", "[0, 4]"])
    np.testing.assert_array_equal(run(kernel, TABLE, 4), 2 * TABLE[:, :4])


def test_tiles_may_share_an_address_on_purpose():
    def kernel(x):
        values, bits = tile(4, 8, address=(0, 0)), tile(4, 8, dtype=nl.int32, address=(0, 0))
        nisa.dma_copy(values, x)
        first, later = stored(bits), tile(4, 8, address=(0, 0))
        nisa.memset(later, 2.0)
        return first, stored(later)

    first, second = run(kernel, TABLE)
    assert (first == TABLE.view(i32)).all() and (second == 2).all()


def test_a_wrap_warns_once_and_only_if_the_scalar_is_used():
    def kernel(value, count):
        cell, n = nl.load(value), scalar(value)

        def body(i):
            nisa.scalar_store(cell, n * n)  # here

        nl.fori_loop(0, scalar(count), body)
        return stored(cell)

    args = i32([[100000]]), i32([[3]])
    finds("scalar-wrapped", kernel, *args, words=["10000000000", "1410065408"])
    with pytest.warns(KernelWarning) as caught:
        assert compiled(kernel, *args).run(*args, sanitize=True) == 1410065408
    assert len(caught) == 1
    assert run(kernel, args[0], i32([[0]])) == 100000


ODD, EVEN, ONE = i32([[2**24 + 1]]), i32([[2**24]]), i32([[1]])


@pytest.mark.parametrize(
    "case, codes",
    [
        (call("tensor_tensor", ODD, data1=ODD, data2=ONE, op=nl.add, engine=VECTOR), ["integer-rounded"]),
        (call("tensor_tensor", ODD, data1=EVEN, data2=ONE, op=nl.add, engine=VECTOR), ["integer-rounded"]),
        (call("tensor_tensor", ODD, data1=EVEN, data2=EVEN, op=nl.add, engine=VECTOR), []),
        (call("tensor_tensor", ODD, data1=ODD, data2=ONE, op=nl.add, engine=GPSIMD), []),
        (call("tensor_scalar", ODD, data=ONE, op0=nl.multiply, operand0=2**24 + 1), ["integer-rounded"]),
        (call("tensor_scalar", ODD, data=ODD, op0=nl.bitwise_or, operand0=2), []),
        (call("tensor_reduce", ODD, op=nl.add, data=i32([[2**24, 1]]), axis=1), ["integer-rounded"]),
        (call("tensor_copy", ODD, src=ODD, engine=SCALAR), ["integer-rounded"]),
        (call("tensor_copy", ODD, src=ODD, engine=VECTOR), []),
        (call("dma_copy", f32(ODD), src=ODD), ["integer-rounded"]),
        (call("dma_copy", ODD, src=EVEN, dst_rmw_op=nl.add), ["integer-rounded"]),
        (call("tensor_copy", ODD, src=u32([[2**31]])), ["cast-saturated"]),
        (call("dma_copy", u32(ODD), src=-ONE), ["cast-saturated"]),
        (call("tensor_copy", u8([[0, 0]]), src=f32([[255.4, -0.4]])), []),
        (call("activation", u8(ONE), op=nl.exp, data=f32([[6]])), ["cast-saturated"]),
        (call("iota", u8([[0, 0]]), pattern=[[256, 2]]), ["cast-saturated"]),
        (call("activation", f32(ONE), op=nl.sin, data=f32(ONE), scale=9.0), ["activation-domain"]),
        (call("activation", f32(ONE), op=nl.sin, data=f32([[np.pi]])), []),
        (call("activation", f32(ONE), op=nl.log, data=f32([[0]])), ["activation-domain"]),
        (call("activation", f32(ONE), op=nl.reciprocal, data=f32([[-2]])), []),
        (call("activation", f32(ONE), op=nl.log, data=f32([[2**-70]]), engine=GPSIMD, target="trn3"), []),
    ],
    ids=lambda value: getattr(value, "kind", None) or "-".join(value) or "clean",
)
def test_silently_changed_values(case, codes):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        case.program.run(*case.tiles.values(), sanitize=True)
    assert [warning.message.diagnostic.code for warning in caught] == codes


def test_unwritten_rows_give_no_warning():
    def kernel(x):
        padded, logs = tile(8, 8), tile(8, 8, dtype=nl.uint8)
        nisa.dma_copy(padded[0:4], x)
        nisa.activation(logs, nl.log, padded)
        return stored(logs[0:4])

    np.testing.assert_array_equal(run(kernel, TABLE + 1), np.rint(np.log(TABLE + 1)))


def test_a_register_that_was_never_set():
    def offset(x, count):
        register, picked = nisa.register_alloc(), tile(1, 8)
        nl.fori_loop(0, scalar(count), lambda i: nisa.register_move(register, 2))
        nisa.dma_copy(picked, row(x, register))  # here
        return stored(picked)

    def bound(x):
        values = nl.load(x)
        nl.fori_loop(0, nisa.register_alloc(), lambda i: nisa.memset(values, 1.0))  # here
        return stored(values)

    def output(x):
        nisa.register_store(x, nisa.register_alloc())  # here

    np.testing.assert_array_equal(run(offset, TABLE, i32([[1]])), TABLE[2:3])
    finds("unwritten-address", offset, TABLE, i32([[0]]), words=["register", "nothing had set"])
    finds("unwritten-address", bound, TABLE, words=["number of trips", "register"])
    finds("unwritten-output", output, i32([[1]]), words=["register"])


def test_an_out_of_bounds_offset_names_the_tile_that_it_hits():
    def kernel(x, at):
        values, old, new = (tile(4, 8, address=(0, byte)) for byte in (0, 32, 32))
        for each in (values, old, new):
            nisa.dma_copy(each, x)
        picked = nl.copy(new)
        stray = values.ap([[8, 4], [1, 1]], scalar_offset=scalar(at), indirect_dim=1)
        nisa.tensor_copy(picked[:, 0:1], stray)  # here
        return stored(picked)

    finds("offset-out-of-bounds", kernel, TABLE, i32([[10]]), words=["reads element [0, 2]", "allocated at"])


def test_a_tile_that_is_first_written_in_a_loop_that_never_runs():
    def kernel(x, count):
        values, out = tile(4, 8), hbm(4, 8)
        nl.fori_loop(0, scalar(count), lambda i: nisa.dma_copy(values, x))
        nisa.dma_copy(out, values)  # here
        return out

    np.testing.assert_array_equal(run(kernel, TABLE, i32([[1]])), TABLE)
    with pytest.raises(DeviceError, match="stores unwritten data"):
        compiled(kernel, TABLE, i32([[0]])).run(TABLE, i32([[0]]), sanitize=True)


def test_loop_carried_unwritten_data():
    def kernel(x, count):
        first, second, out = nl.load(x), nl.load(x), hbm(4, 8)

        def body(i):
            nisa.tensor_copy(second, first)
            nisa.tensor_copy(first, tile(4, 8))

        nl.fori_loop(0, scalar(count), body)
        nisa.dma_copy(out, second)
        return out

    program = compiled(kernel, TABLE, i32([[0]]))
    with pytest.raises(DeviceError, match="stores unwritten data"):
        program.run(TABLE, i32([[2]]), sanitize=True)
    np.testing.assert_array_equal(program.run(TABLE, i32([[1]]), sanitize=True), TABLE)


@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_a_read_of_the_other_cores_data_needs_a_barrier_whichever_is_first(writer, seed):
    def kernel(x, barrier):
        passed, out, values = hbm(4, 8), hbm(4, 8), nl.load(x)
        if nl.program_id(0) == writer:
            nisa.dma_copy(passed, values)
        else:
            for _ in range(3):
                nisa.dma_copy(out, values)
        if barrier:
            nisa.core_barrier(passed, (0, 1))
        if nl.program_id(0) != writer:
            nisa.dma_copy(out, passed)
        return out

    np.testing.assert_array_equal(
        compiled(kernel, TABLE, True, lnc=2).run(TABLE, True, sanitize=True, seed=seed), TABLE
    )
    with pytest.raises(DeviceError, match=r"stores unwritten data to element \[0, 0\] of `out`") as caught:
        compiled(kernel, TABLE, False, lnc=2).run(TABLE, False, sanitize=True, seed=seed)
    assert "`passed`" in caught.value.diagnostic.notes[0]


@pytest.mark.parametrize("writer", [0, 1])
def test_a_read_of_what_the_other_core_changes(writer):
    def kernel(x, value):
        out = hbm(4, 8)
        if nl.program_id(0) == writer:
            nisa.dma_copy(x[2:3, 1:2], nl.full((1, 1), value, nl.float32))
        else:
            nisa.dma_copy(out, x)  # here
        return out

    finds("cores-read-race", kernel, TABLE.copy(), 0.5, lnc=2, words=["element [2, 1] of `x`"])
    np.testing.assert_array_equal(run(kernel, TABLE.copy(), 17.0, lnc=2), TABLE)


def test_cores_may_each_write_one_value_and_read_it_back():
    def kernel(x):
        me, scratch, out = nl.program_id(0), stored(nl.load(x)), hbm(4, 8)
        nisa.dma_copy(out[2 * me : 2 * me + 2], scratch[2 * me : 2 * me + 2])
        return out

    np.testing.assert_array_equal(run(kernel, TABLE, lnc=2), TABLE)


def test_a_new_pinned_tile_does_not_inherit_what_an_old_one_left():
    def kernel(x, width):
        old, out = tile(4, 8, address=(0, 0)), hbm(4, 8)
        nisa.dma_copy(old, x)
        first = stored(old)
        new = tile(4, 8, address=(0, 0))
        nisa.memset(new[:, 0:width], 1.0)
        nisa.dma_copy(out, new)  # here
        return first, out

    assert (run(kernel, TABLE, 8)[1] == 1).all()
    finds("unwritten-output", kernel, TABLE, 5, words=["element [0, 5]", "`new`", "`old`"])


def test_a_pinned_tile_of_a_loop_body_is_unwritten_on_each_trip():
    def kernel(x, wanted):
        out, spare = hbm(4, 8), tile(1, 8, address=(0, 0))
        nisa.memset(spare, 0.0)

        def body(i):
            picked, index = tile(1, 8, address=(0, 0)), nl.load(wanted.ap([[1, 1], [1, 1]], scalar_offset=i))
            nisa.dma_copy(picked, row(x, index), oob_mode=SKIP)
            nisa.dma_copy(row(out, i), picked)  # here

        nl.fori_loop(0, 4, body)
        return out

    np.testing.assert_array_equal(run(kernel, TABLE, i32([[1], [2], [3], [0]])), TABLE[[1, 2, 3, 0]])
    finds("unwritten-output", kernel, TABLE, i32([[1], [2], [9], [0]]), words=["trip 2", "an earlier trip"])


@pytest.mark.parametrize("byte, columns, element", [(0, 8, 0), (0, 16, 0), (8, 2, 2), (28, 8, 7)])
@pytest.mark.parametrize("buffer", ["sbuf", "private_hbm"])
def test_each_way_of_overwriting(buffer, byte, columns, element):
    def kernel(x):
        place = (lambda at: (0, at)) if buffer == "sbuf" else (lambda at: (at,))
        values = tile(1, 8, buffer=getattr(nl, buffer), address=place(0))
        scratch, out = tile(1, columns, buffer=getattr(nl, buffer), address=place(byte)), hbm(1, 8)
        nisa.dma_copy(values, x[0:1])
        nisa.dma_copy(scratch, nl.zeros((1, columns), nl.float32))
        nisa.dma_copy(out, values)  # here
        return out

    finds("tile-overwritten", kernel, TABLE, words=[f"element [0, {element}]", "`scratch`"])


def test_a_sum_in_psum_that_another_overwrote():
    def kernel(x):
        values = nl.load(x)
        total, other = tile(8, 8, buffer=nl.psum, address=(0, 0)), tile(8, 8, buffer=nl.psum, address=(0, 0))
        nisa.nc_matmul(total, values, values, accumulate=False)
        nisa.nc_matmul(other, values, values, accumulate=False)
        nisa.nc_matmul(total, values, values, accumulate=True)  # here
        return stored(nl.copy(total))

    finds("tile-overwritten", kernel, TABLE, words=["`total`", "`other`"])


def test_an_overwritten_read_names_the_trip_whose_value_is_stored():
    def kernel(x):
        values, scratch, latest = tile(4, 8, address=(0, 0)), tile(4, 8, address=(0, 0)), nl.load(x)

        def body(i):
            nisa.dma_copy(values, x)
            nisa.memset(scratch, 0.0)
            nisa.tensor_copy(latest, values)  # here

        nl.fori_loop(0, 3, body)
        return stored(latest)

    finds("tile-overwritten", kernel, TABLE, words=["trip 2"])


def test_a_chain_of_wraps_warns_once_for_each_line():
    def kernel(value):
        cell, n = nl.load(value), scalar(value)
        for _ in range(50):
            n = n * 1103515245
            n = n + (2**31 - 1)
            nisa.scalar_store(cell, n)
        return stored(cell)

    with pytest.warns(KernelWarning) as caught:
        compiled(kernel, ODD).run(ODD, sanitize=True)
    assert sorted(each.message.diagnostic.message.split()[1] for each in caught) == ["product", "sum"]
