"""Views of a tensor address the elements that the same view of a NumPy array does."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tracer.recording import f32, inside, named, positions, recorded

from nki_compiler.target.devices import PARTITION_PITCH

SHAPE = (8, 6, 4)
ALL = np.arange(8 * 6 * 4).reshape(SHAPE)


def viewed(view, buffer=nl.sbuf):
    return inside(lambda: positions(view(nl.ndarray(SHAPE, nl.float32, buffer))))


def index():
    return nl.ndarray((1, 1), nl.int32)


@pytest.mark.parametrize("buffer", [nl.sbuf, nl.psum, nl.shared_hbm])
@pytest.mark.parametrize(
    "view, expected",
    [
        (lambda t: t[2:6, 1:5:2], ALL[2:6, 1:5:2]),
        (lambda t: t[::2, -1], ALL[::2, -1]),
        (lambda t: t[..., 1], ALL[..., 1]),
        (lambda t: t[1:3, ..., 1:, :], ALL[1:3, 1:]),
        (lambda t: t[:, nl.ds(2, 3)], ALL[:, 2:5]),
        (lambda t: t[4:100, nl.ds(4, 9)], ALL[4:, 4:]),
        (lambda t: t[np.int64(1) : np.int32(3), np.int8(2)], ALL[1:3, 2]),
        (lambda t: t[2:][1:4][:, 2:][:, 1], ALL[3:6, 3]),
        (lambda t: t.slice(1, 1, 6, 2), ALL[:, 1:6:2]),
        (lambda t: t.select(2, 3), ALL[:, :, 3]),
        (lambda t: t.permute((0, 2, 1)), ALL.transpose(0, 2, 1)),
        (lambda t: t[:, 2:3].broadcast(1, 5), np.broadcast_to(ALL[:, 2:3], (8, 5, 4))),
        (lambda t: t.expand_dim(2), ALL[:, :, None]),
        (lambda t: nl.expand_dims(t, (1, -1)), ALL[:, None, :, :, None]),
        (lambda t: t[:, 2:3].squeeze_dim(1), ALL[:, 2]),
        (lambda t: t.reshape((8, 2, 12)), ALL.reshape(8, 2, 12)),
        (lambda t: t[:, :, ::2].reshape((8, -1)), ALL[:, :, ::2].reshape(8, 12)),
        (lambda t: t.reshape_dim(1, (-1, 2)), ALL.reshape(8, 3, 2, 4)),
        (lambda t: t.flatten_dims(1, 2), ALL.reshape(8, 24)),
        (
            lambda t: t.rearrange(("p", ("h", "w"), "c"), ("p", ("w", "c"), "h"), {"h": 2}),
            ALL.reshape(8, 2, 12).transpose(0, 2, 1),
        ),
        (lambda t: t.ap([[24, 4], (2, 3)], offset=49), ALL.reshape(8, 24)[2:6, 1:7:2]),
        (lambda t: t[1:, 1:].ap([[24, 2], [1, 2]], offset=1), ALL[1:3, 1, 1:3]),
        (lambda t: t.ap([[24, 8], [4, 6]]).ap([[24, 8], [1, 4]]), ALL[:, 0]),
        (lambda t: t[2:4, 1:3].ap(t[2:4, 1:3].get_pattern()), ALL[2:4, 1:3]),
    ],
)
def test_a_view_matches_numpy(view, expected, buffer):
    np.testing.assert_array_equal(viewed(view, buffer), expected, strict=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(*(st.slices(count) for count in SHAPE)), st.permutations(range(3)), st.data())
def test_reshape_works_just_where_numpy_needs_no_copy(key, order, data):
    key = tuple(item if (item.step or 1) > 0 and range(n)[item] else slice(None) for item, n in zip(key, SHAPE))
    source = ALL[key].transpose(order)
    first = data.draw(st.sampled_from([n for n in range(1, source.size + 1) if source.size % n == 0]))
    expected = source.reshape(first, -1)

    def view(tensor):
        return tensor[key].permute(order).reshape((first, -1))

    if np.shares_memory(expected, ALL):
        np.testing.assert_array_equal(viewed(view, nl.hbm), expected)
    else:
        with pytest.raises(ValueError, match="not evenly spaced"):
            viewed(view, nl.hbm)


def test_the_rank_after_an_int_index():
    def shapes(buffer):
        return [viewed(view, buffer).shape for view in (lambda t: t[3], lambda t: t[:, 0, 3], lambda t: t[1, 2, 3])]

    assert shapes(nl.sbuf) == [(1, 6, 4), (8, 1), (1, 1)]
    assert shapes(nl.hbm) == [(6, 4), (8,), (1,)]


def test_attributes():
    def look():
        t = nl.ndarray(SHAPE, np.float16, nl.sbuf, name="t")[2:4, 1:3]
        assert t.data is t and not t.is_indirect()
        assert t.is_contiguous() and t[:, :1].is_contiguous() and not t[:, :, :2].is_contiguous()
        return t.shape, t.strides, t.offset, t.dtype, t.buffer, t.name, t.ndim, t.size

    assert inside(look) == ((2, 2, 4), (24, 4, 1), 52, "float16", nl.sbuf, "t", 3, 16)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_another_dtype_scales_the_last_dim(dtype):
    whole = np.zeros(SHAPE, np.float32)
    expected = whole[1:, 2:4, 2:].view(dtype)
    view = inside(lambda: nl.ndarray(SHAPE, nl.float32)[1:, 2:4, 2:].reinterpret_cast(dtype))
    size = expected.itemsize
    assert view.shape == expected.shape
    assert tuple(size * step for step in view.strides) == expected.strides
    assert size * view.offset == expected.ctypes.data - whole.ctypes.data


def test_ap_with_a_dtype_counts_the_new_elements():
    view = inside(lambda: nl.ndarray((8, 4), nl.float32)[:, 1:].ap([[8, 2], [1, 2]], offset=17, dtype=nl.bfloat16))
    assert (view.access.partition, view.start, view.offset, view.access.skew) == (2, 6, 19, 0)


@pytest.mark.parametrize(
    "error, view",
    [
        (IndexError, lambda t: t[8]),
        (IndexError, lambda t: t[:, -7]),
        (IndexError, lambda t: t[8:9]),
        (IndexError, lambda t: t[:, nl.ds(6, 1)]),
        (IndexError, lambda t: t[0, 0, 0, 0]),
        (IndexError, lambda t: t[..., ...]),
        (IndexError, lambda t: t.slice(1, 2, 7)),
        (IndexError, lambda t: t.select(1, -1)),
        (ValueError, lambda t: t[::-1]),
        (TypeError, lambda t: t[1.0]),
        (TypeError, lambda t: t[None]),
        (ValueError, lambda t: t.permute((1, 0, 2))),
        (ValueError, lambda t: t.permute((0, 1, 1))),
        (ValueError, lambda t: t[0].broadcast(0, 4)),
        (ValueError, lambda t: t.broadcast(1, 12)),
        (ValueError, lambda t: t.expand_dim(0)),
        (ValueError, lambda t: t[0].squeeze_dim(0)),
        (ValueError, lambda t: t.reshape((4, 48))),
        (ValueError, lambda t: t.reshape((8, 25))),
        (ValueError, lambda t: t.reshape_dim(0, (2, 4))),
        (ValueError, lambda t: t.flatten_dims(0, 1)),
        (ValueError, lambda t: t[:, :, :3].flatten_dims(1, 2)),
        (ValueError, lambda t: t.rearrange(("p", "a", "b"), ("p", "a"))),
        (ValueError, lambda t: t[:, :, ::2].view(nl.uint8)),
        (ValueError, lambda t: t[:, :, :3].view(nl.int64)),
        (ValueError, lambda t: t.vector_select(0, index())),
        (ValueError, lambda t: t[index()]),
        (ValueError, lambda t: t[:, index(), index()]),
        (ValueError, lambda t: t[:, index()][:, index()]),
        (ValueError, lambda t: t[:, nl.ds(index(), 2)][:, :1]),
        (ValueError, lambda t: t[:, index()].view(nl.int32)),
        (ValueError, lambda t: t.ap([[24, 8]], scalar_offset=index(), vector_offset=index())),
        (ValueError, lambda t: t.ap([[24, nisa.register_alloc(1)]], scalar_offset=index())),
        (ValueError, lambda t: t.ap([[24, nisa.register_alloc(1)]], indirect_dim=1)),
        (ValueError, lambda t: t.ap([[24, 0]])),
        (TypeError, lambda t: t.ap([24, 8])),
        (TypeError, lambda t: t.ap([[24, 8]], scalar_offset=3)),
        (TypeError, lambda t: t + t),
    ],
)
def test_invalid_views_on_chip_raise(error, view):
    with pytest.raises(error):
        viewed(view)


def source_of(view, *args):
    def kernel(*tensors):
        source = view(*tensors)
        nisa.dma_copy(nl.ndarray((1, 1), nl.float32), source)

    (op,) = named(recorded(kernel, *args), "dma_copy")
    return op, op.form["src"]


def test_a_run_time_index_steps_by_the_dim_of_the_tensor_not_of_the_pattern():
    op, access = source_of(lambda x: x.ap([[1, 2]], 3, nisa.scalar_load(index()), indirect_dim=1), f32(*SHAPE))
    assert (access.dynamic, op.offsets[1]) == (("scalar", 4 * 4), 3 * 4)


def test_a_run_time_index_drops_its_dim_and_a_dynamic_slice_keeps_it():
    _, dropped = source_of(lambda x: x[2, index()], f32(*SHAPE))
    op, window = source_of(lambda x: x[:, nl.ds(nisa.register_alloc(1), 2)][3, :, 1:], f32(*SHAPE))
    assert (dropped.shape, dropped.dynamic) == ((4,), ("checked", 16))
    assert (window.shape, window.dynamic, op.offsets[1]) == ((2, 3), ("checked", 16), 4 * (3 * 24 + 1))


def test_an_index_along_the_partitions_steps_by_their_pitch():
    _, access = source_of(lambda: nl.ndarray((8, 4), nl.float32).ap([[4, 1], [1, 4]], scalar_offset=index()))
    assert access.dynamic == ("checked", PARTITION_PITCH)


def test_an_index_tile_follows_its_operand():
    op, access = source_of(lambda x: x.vector_select(0, nl.ndarray((5, 1), nl.uint32))[:, 2], f32(*SHAPE))
    assert (op.form.roles, access.shape, access.dynamic) == (("dst", "src", "src.index"), (5, 4), ("vector", 96))
    op, access = source_of(lambda: nl.ndarray((16, 9), nl.float32).indirect(nl.ndarray((16, 2), nl.uint16)))
    assert (op.form.roles[-1], access.shape, access.dynamic) == ("src.index", (16, 32), ("indirect", 4))


def test_a_register_in_a_pattern():
    def view(x):
        count = nisa.register_alloc(2)
        result = x.ap([[24, count], [1, 4]])
        assert result.shape == (count, 4) and result.size is None
        return result

    op, access = source_of(view, f32(*SHAPE))
    assert access.slots == ((0, 1),) and op.scalars[0].owner.name == "nki.register_read"


@pytest.mark.parametrize("step, partition_step, skew", [(24, 1, 0), (48, 1, 24), (0, 1, -24), (8, 1, -16), (25, 1, 1)])
def test_any_first_step_is_recorded_for_the_verifier(step, partition_step, skew):
    _, access = source_of(lambda: nl.ndarray(SHAPE, nl.float32).ap([[step, 2], [1, 4]]))
    assert (access.dims[0], access.skew) == ((partition_step, 2), skew)


def test_a_pattern_relative_to_another_pattern_is_composed_with_it():
    def view(tile):
        return tile.ap([[24, 8], [1, 8]], offset=4).ap([[8, 2], [1, 3]], offset=8 + 1)

    np.testing.assert_array_equal(viewed(view), ALL.reshape(8, 24)[:, 4:12][1:3, 1:4])
    _, access = source_of(lambda: nl.ndarray((8, 24), nl.float32)[:, 4:12].ap([[8, 2], [1, 3]]))
    assert access.skew == 8 - 24


def test_an_address_pins_the_buffer_and_moves_its_partitions():
    def kernel():
        tile = nl.ndarray((32, 8), nl.float32, address=(64, 128))
        assert tile[4:].offset == 32
        nisa.memset(tile[4:], 0.0)
        nl.ndarray((4,), nl.float32, nl.hbm, address=(256,))

    ops = recorded(kernel)
    assert [op.get("pinned") for op in named(ops, "alloc")] == [(64, 128), (0, 256)]
    assert named(ops, "memset")[0].form["dst"].partition == 68


@pytest.mark.parametrize(
    "error, arguments",
    [
        (TypeError, {"buffer": "sbuf"}),
        (TypeError, {"dtype": 4}),
        (ValueError, {"dtype": "float64"}),
        (TypeError, {"shape": (4, 2.0)}),
        (ValueError, {"shape": (4, 0)}),
        (ValueError, {"address": (0,)}),
    ],
)
def test_a_malformed_allocation(error, arguments):
    with pytest.raises(error):
        inside(lambda: nl.ndarray(**{"shape": (4, 4), "dtype": nl.float32} | arguments))


def test_assignment_picks_its_instruction():
    def kernel(x):
        tile = nl.ndarray((4, 4), nl.float32)
        tile[...] = x
        tile[:, 0:1] = 1.0
        tile[:, 1:2] = tile[:, 0:1]
        x[...] = tile

    kinds = [op.name for op in recorded(kernel, f32(4, 4))[3:-1]]
    assert kinds == ["nki.dma_copy", "nki.memset", "nki.tensor_copy", "nki.dma_copy"]


def test_the_constructor_views_storage_or_makes_a_placeholder():
    placeholder = nl.NkiTensor((4, 6), nl.float32, None, nl.shared_hbm)
    flat = inside(lambda x: nl.NkiTensor((24,), x.dtype, x.storage, x.buffer), placeholder)
    np.testing.assert_array_equal(positions(flat), np.arange(24))
