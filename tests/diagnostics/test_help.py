"""A kernel that follows a `help` line is accepted without a warning.

test_catalogue.py tests the default help of each code. These are the lines that depend on the kernel.
"""

import re

import neuronxcc.nki.isa
import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import counting
from verdicts import hbm, private, ps, rows, sb, scalar, verdict

import nki_compiler
from nki_compiler.target import operators

ENGINE, DGE, SKIP = nisa.engine, nisa.dge_mode, nisa.oob_mode.skip
TRN1, TRN3 = {"target": "trn1"}, {"target": "trn3"}
PAIR, CHIP = ncc.ReplicaGroup([[0, 1]]), ncc.ReplicaGroup([list(range(8))])


def advice(says, wrong, followed, **launch):
    return pytest.param(says, wrong, followed, launch, id=f"line{wrong.__code__.co_firstlineno}")


def store_through_sbuf(source):
    staged = sb(*source.shape)
    nisa.tensor_copy(staged, source)
    nisa.dma_copy(hbm(*source.shape), staged)


def tile(t="f32"):
    return sb(4, 8, t=t)


def column(t="f32"):
    return sb(4, 1, t=t)


def window(memory=sb):
    """Part of a tensor, at a run-time offset."""
    return memory(4, 64).ap([[64, 4], [1, 8]], scalar_offset=sb(1, 1, t="i32"), indirect_dim=1)


def three_free_dims():
    return sb(4, 3, 3, 3, t="i32")[:, 0:2, 0:2, 0:2]


def transposed(dst, data, **options):
    nisa.nc_transpose(dst, data, **options)
    return dst


def tiled_product(size):
    nisa.nc_matmul(ps(32, 8), sb(32, 32), sb(32, 8), tile_position=(0, 0), tile_size=(size, size))


def wide_product(*widths):
    for width in widths:
        nisa.nc_matmul(ps(4, width), sb(4, 4), sb(4, width))


def mx_product(columns, **tiling):
    left, right = sb(64, columns, t="float8_e4m3fn_x4"), sb(64, 8, t="float8_e4m3fn_x4")
    nisa.nc_matmul_mx(ps(columns, 8), left, right, sb(64, columns, t="u8"), sb(64, 8, t="u8"), **tiling)


def statistics_of_slices(data):
    partial = sb(4, 2, 6)
    for half in range(2):
        nisa.bn_stats(partial[:, half], data[:, nl.ds(512 * half, 512)])
    nisa.bn_aggr(sb(4, 2), partial)


def add_rows(**options):
    target = rows()
    nisa.dma_compute(target, [target, tile()], nl.add, **options)


def exchange(engine):
    nisa.sendrecv(sb(4, 512), sb(4, 512), peer := 1 - nl.program_id(0), peer, 0, engine)


def reduce_in_private_hbm(source):
    nisa.dma_copy(staged := private(*source.shape), source)
    ncc.all_reduce([staged], [private(*source.shape)], PAIR, nl.add)


def load_at(offset):
    nl.load(hbm(8, 8).ap([[8, 4], [1, 8]], scalar_offset=offset))


def escapes(make, use):
    """Use a value after the device loop that made it."""
    made = []
    nl.fori_loop(0, 2, lambda i: made.append(make(i)))
    use(made[0])


def passes_through_a_tile():
    cell = sb(1, 1, t="i32")
    nl.fori_loop(0, 2, lambda i: nisa.scalar_store(cell, i))
    load_at(nisa.scalar_load(cell))


def allocated_before_the_loop():
    total = tile()
    nl.fori_loop(0, 2, lambda i: nisa.memset(total, 0.0))
    nl.copy(total)


def product(dst):
    nisa.nc_matmul(dst, sb(4, 4), sb(4, 8))
    return dst


def remainder(x, y):
    inverse = sb(4, 8)
    nisa.reciprocal(inverse, y)
    nl.subtract(x, nl.multiply(y, nl.floor(nl.multiply(x, inverse))))


def transposed_as_bfloat16(source):
    wide = sb(*source.shape, t="bf16")
    nisa.tensor_copy(wide, source)
    nisa.dma_transpose(sb(*source.shape[::-1], t="bf16"), wide)


def fetched(source):
    nisa.dma_copy(copy := sb(*source.shape), source)
    return copy


def copied_to(target, write):
    write(staged := sb(*target.shape))
    nisa.dma_copy(target, staged)


def add_tiles(dst, src):
    nisa.dma_compute(dst, [src, tile()], nl.add)


def scatter_from(source):
    ncc.all_to_all([source], [private(8, 8)], CHIP, 0)


def scatter_from_a_named_copy():
    nisa.dma_copy(staged := hbm(8, 8, name="staged"), sb(8, 8))
    scatter_from(staged)


def register_from_before_the_loop():
    count = register()
    nl.fori_loop(0, 2, lambda i: nisa.register_load(count, sb(1, 1, t="i32")))
    load_at(count)


@pytest.mark.parametrize(
    ("says", "wrong", "followed", "launch"),
    [
        advice("by way of SBUF", lambda: product(hbm(4, 8)), lambda: store_through_sbuf(product(ps(4, 8)))),
        advice(
            "with `nisa.tensor_copy`",
            lambda: product(sb(4, 8)),
            lambda: nisa.tensor_copy(sb(4, 8), product(ps(4, 8))),
        ),
        advice("SBUF first", lambda: nisa.dma_copy(hbm(4, 8), ps(4, 8)), lambda: store_through_sbuf(ps(4, 8))),
        advice(
            "`nl.broadcast_to`",
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 1), nl.add),
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), nl.broadcast_to(sb(4, 1), (4, 8)), nl.add),
        ),
        advice(
            "float32 value a partition, use `nisa.tensor_scalar`",
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 1, t="bf16"), nl.add),
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, sb(4, 1)),
        ),
        advice(
            "use `nisa.tensor_tensor`",
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, sb(4, 8)),
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.add),
        ),
        advice(
            "`nisa.activation` with `op=nl.copy`",
            lambda: nisa.tensor_copy(sb(4, 8), sb(4, 8), engine=ENGINE.scalar),
            lambda: nisa.activation(sb(4, 8), nl.copy, sb(4, 8)),
            target="trn1",
        ),
        advice(
            "`nisa.activation` with `op=nl.relu`",
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.relu, None),
            lambda: nisa.activation(sb(4, 8), nl.relu, sb(4, 8)),
        ),
        advice(
            "`nl.maximum(x, nl.multiply(x, slope))`",
            lambda: nisa.activation(sb(4, 8), nl.prelu, sb(4, 8)),
            lambda: nl.maximum(x := sb(4, 8), nl.multiply(x, 0.1)),
            target="trn1",
        ),
        advice(
            "by `nl.full`",
            lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.power, 3.0),
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), nl.full((4, 8), 3.0, nl.float32), nl.power),
        ),
        advice(
            "`x - y * floor(x * r)`",
            lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.mod),
            lambda: remainder(sb(4, 8), sb(4, 8)),
        ),
        advice(
            "float32 tile in PSUM with `nisa.nc_transpose`",
            lambda: nisa.dma_transpose(sb(8, 16, t="bf16"), sb(16, 8, t="bf16")),
            lambda: nisa.nc_transpose(ps(8, 16), sb(16, 8, t="bf16")),
            target="trn1",
        ),
        advice(
            "dims permuted",
            lambda: nisa.dma_transpose(sb(8, 16, t="u8"), hbm(16, 8, t="u8")),
            lambda: nisa.dma_copy(sb(8, 16, t="u8"), hbm(16, 8, t="u8").permute((1, 0))),
        ),
        advice(
            "dims permuted",
            lambda: nl.load_transpose2d(hbm(16, 8, 4)[:, :, 1]),
            lambda: nisa.dma_copy(sb(8, 16), hbm(16, 8, 4)[:, :, 1].permute((1, 0))),
        ),
        advice(
            "16-bit dtype first",
            lambda: nisa.dma_transpose(sb(32, 16, t="u8"), sb(16, 32, t="u8")),
            lambda: transposed_as_bfloat16(sb(16, 32, t="u8")),
        ),
        advice(
            "Vector engine",
            lambda: nisa.tensor_tensor(tile(), tile(), tile(), nl.add, engine=ENGINE.gpsimd),
            lambda: nisa.tensor_tensor(tile(), tile(), tile(), nl.add, engine=ENGINE.vector),
            **TRN1,
        ),
        advice(
            "Vector engine",
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, 1.0, engine=ENGINE.gpsimd),
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, 1.0, engine=ENGINE.vector),
            **TRN1,
        ),
        advice(
            "Vector engine",
            lambda: nisa.tensor_scalar(tile(), tile(), nl.less, 1.0, engine=ENGINE.scalar),
            lambda: nisa.tensor_scalar(tile(), tile(), nl.less, 1.0, engine=ENGINE.vector),
        ),
        advice(
            "the Scalar engine",
            lambda: nisa.activation(tile(), nl.exp, tile(), engine=ENGINE.gpsimd),
            lambda: nisa.activation(tile(), nl.exp, tile()),
        ),
        advice(
            "add 1 and use `op=nl.log`",
            lambda: nisa.activation(tile(), nl.log1p, tile()),
            lambda: nisa.activation(tile(), nl.log, nl.add(tile(), 1.0)),
        ),
        advice("add 1 and use `op=nl.log`", lambda: nl.log1p(tile()), lambda: nl.log(nl.add(tile(), 1.0))),
        advice(
            "`engine=nisa.engine.vector`",
            lambda: nisa.memset(ps(4, 8), 0.0, engine=ENGINE.gpsimd),
            lambda: nisa.memset(ps(4, 8), 0.0, engine=ENGINE.vector),
        ),
        advice("copy to SBUF first", lambda: nl.rsqrt(ps(4, 8)), lambda: nl.rsqrt(nl.copy(ps(4, 8)))),
        advice(
            "that operator alone",
            lambda: nisa.scalar_tensor_tensor(tile(), tile(), nl.add, 1.0, nl.power, tile()),
            lambda: nl.power(nl.add(tile(), 1.0), tile()),
        ),
        advice(
            "from SBUF into PSUM",
            lambda: nisa.nc_transpose(sb(64, 64), sb(64, 64)),
            lambda: nl.copy(transposed(ps(64, 64), sb(64, 64))),
        ),
        advice(
            "add the bias with `nisa.tensor_scalar`",
            lambda: nisa.activation(tile(), nl.reciprocal, tile(), bias=column()),
            lambda: nisa.activation(tile(), nl.reciprocal, nl.add(tile(), column())),
            **TRN1,
        ),
        advice(
            "scale and add with `nisa.tensor_scalar`",
            lambda: nisa.activation(tile(), nl.copy, tile(), bias=column(), scale=2.0),
            lambda: nisa.tensor_scalar(tile(), tile(), nl.multiply, 2.0, op1=nl.add, operand1=column()),
            **TRN1,
        ),
        advice(
            "a constant as `bias`",
            lambda: nisa.activation(tile(), nl.copy, tile(), bias=column()),
            lambda: nisa.activation(tile(), nl.copy, tile(), bias=1.0),
            **TRN1,
        ),
        advice(
            "(P, 1) tile that `nisa.memset` filled",
            lambda: nisa.activation(tile(), nl.exp, tile(), bias=1.0),
            lambda: nisa.activation(tile(), nl.exp, tile(), bias=nl.ones((4, 1), nl.float32)),
            **TRN1,
        ),
        advice(
            "leave `engine` out",
            lambda: nisa.activation(tile(), nl.exp, tile(), engine=ENGINE.unknown),
            lambda: nisa.activation(tile(), nl.exp, tile()),
        ),
        advice("`nl.floor(tile)`", lambda: nisa.activation(tile(), nl.floor, tile()), lambda: nl.floor(tile())),
        advice(
            "`op=nl.tanh`",
            lambda: nisa.tensor_scalar(tile(), tile(), nl.tanh, 0.0),
            lambda: nisa.activation(tile(), nl.tanh, tile()),
        ),
        advice(
            "`tile.view(nl.uint32)`",
            lambda: nl.bitwise_and(tile(), 1),
            lambda: nl.bitwise_and(tile().view(nl.uint32), 1),
        ),
        advice(
            "one `nisa.tensor_scalar` for each",
            lambda: nisa.tensor_scalar(tile("i32"), tile("i32"), nl.left_shift, 1, op1=nl.add, operand1=1),
            lambda: nl.add(nl.left_shift(tile("i32"), 1), 1),
        ),
        advice(
            "cast it to a float32 tile",
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, column("bf16")),
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, nl.copy(column("bf16"), nl.float32)),
        ),
        advice(
            "`engine=nisa.engine.vector`",
            lambda: nisa.tensor_scalar(tile("i32"), three_free_dims(), nl.multiply, 3),
            lambda: nisa.tensor_scalar(tile("i32"), three_free_dims(), nl.multiply, 3, engine=ENGINE.vector),
        ),
        advice("pass an int", lambda: nisa.memset(tile("i32"), 0.5), lambda: nisa.memset(tile("i32"), 1)),
        advice("use a 32-bit dtype", lambda: nisa.memset(tile("i64"), 0), lambda: nisa.memset(tile("i32"), 0)),
        advice(
            "use `float8_e4m3`",
            lambda: nisa.nc_matmul(ps(8, 8), tile("float8_e4m3fn"), tile("float8_e4m3fn")),
            lambda: nisa.nc_matmul(ps(8, 8), tile("float8_e4m3"), tile("float8_e4m3")),
        ),
        advice(
            "cast before or after",
            lambda: nisa.dropout(tile("bf16"), tile(), 0.5),
            lambda: nl.dropout(tile(), 0.5, nl.bfloat16),
        ),
        advice(
            "with `nisa.dma_copy`",
            lambda: nisa.tensor_copy(tile(), hbm(4, 8)),
            lambda: nisa.tensor_copy(tile(), nl.load(hbm(4, 8))),
        ),
        advice(
            "fetch the part with `nisa.dma_copy`", lambda: nl.exp(window()), lambda: nl.exp(nl.load(window())), **TRN1
        ),
        advice(
            "`nisa.nc_n_gather`",
            lambda: nl.copy(sb(16, 64).indirect(sb(16, 1, t="u16"), 8)),
            lambda: nisa.nc_n_gather(sb(16, 8), sb(16, 64), sb(16, 8, t="u32")),
        ),
        advice(
            "`nisa.nc_n_gather`",
            lambda: nl.load(tile().ap([[8, 4], [1, 8]], vector_offset=column("u32"))),
            lambda: nisa.nc_n_gather(tile(), tile(), tile("u32")),
        ),
        advice(
            "a wider index tile",
            lambda: nl.copy(sb(16, 64).indirect(sb(16, 1, t="u16"), 32)),
            lambda: nl.copy(sb(16, 64).indirect(sb(16, 2, t="u16"), 32)),
            **TRN3,
        ),
        advice(
            "copy the indices to SBUF",
            lambda: nl.load(rows(index=ps(4, 1, t="u32"))),
            lambda: nl.load(rows(index=nl.copy(ps(4, 1, t="u32")))),
        ),
        advice(
            "multiply into float32",
            lambda: product(ps(4, 8, t="bf16")),
            lambda: nl.copy(product(ps(4, 8)), nl.bfloat16),
        ),
        advice(
            "cast it afterwards", lambda: product(ps(4, 8, t="f16")), lambda: nl.copy(product(ps(4, 8)), nl.float16)
        ),
        advice(
            "cast one to the other's dtype",
            lambda: nisa.nc_matmul(ps(8, 8), tile(), tile("bf16")),
            lambda: nisa.nc_matmul(ps(8, 8), tile(), nl.copy(tile("bf16"), nl.float32)),
        ),
        advice(
            "`stationary` as (K, M)",
            lambda: nisa.nc_matmul(ps(4, 8), sb(8, 4), sb(4, 8)),
            lambda: nisa.nc_matmul(ps(4, 8), sb(4, 4), sb(4, 8)),
        ),
        advice("slices of at most 512 columns", lambda: wide_product(1024), lambda: wide_product(512, 512)),
        advice("tiles of 64", lambda: tiled_product(32), lambda: tiled_product(64), **TRN1),
        advice(
            "leave `tile_position` and `tile_size` out",
            lambda: mx_product(64, tile_position=(0, 0), tile_size=(64, 128)),
            lambda: mx_product(64),
            **TRN3,
        ),
        advice(
            "transpose into bfloat16",
            lambda: nisa.nc_transpose(ps(8, 4), tile("bf16")),
            lambda: nl.copy(transposed(ps(8, 4, t="bf16"), tile("bf16")), nl.float32),
        ),
        advice(
            "into a float32 tile",
            lambda: nisa.nc_transpose(ps(8, 4, t="bf16"), tile("bf16")),
            lambda: nisa.nc_transpose(ps(8, 4), tile("bf16")),
            **TRN1,
        ),
        advice(
            "`nisa.tensor_partition_reduce`",
            lambda: nisa.tensor_reduce(sb(1, 8), nl.add, tile(), 0),
            lambda: nisa.tensor_partition_reduce(sb(1, 8), nl.add, tile()),
        ),
        advice(
            "one `nisa.bn_aggr`",
            lambda: nisa.bn_stats(sb(4, 6), sb(4, 1024)),
            lambda: statistics_of_slices(sb(4, 1024)),
        ),
        advice(
            "leave it out",
            lambda: nisa.range_select(tile(), tile(), nl.less, nl.less, column(), column(), on_false_value=0.0),
            lambda: nisa.range_select(tile(), tile(), nl.less, nl.less, column(), column()),
        ),
        advice(
            "write 1.0",
            lambda: nisa.tensor_copy_predicated(tile(), 1, tile("u8")),
            lambda: nisa.tensor_copy_predicated(tile(), 1.0, tile("u8")),
        ),
        advice(
            "invert the predicate",
            lambda: nisa.tensor_copy_predicated(tile(), tile(), tile("u8"), reverse_pred=True),
            lambda: nisa.tensor_copy_predicated(tile(), tile(), nl.equal(tile("u8"), 0)),
        ),
        advice(
            "only by a plain `nisa.dma_copy`",
            lambda: nisa.dma_copy(tile("i32"), hbm(4, 8, t="i64")),
            lambda: nisa.dma_copy(tile("i64"), hbm(4, 8, t="i64")),
        ),
        advice(
            "leave it out",
            lambda: nisa.dma_copy(tile(), hbm(4, 8), priority=1),
            lambda: nisa.dma_copy(tile(), hbm(4, 8)),
        ),
        advice(
            "leave `dge_mode` out",
            lambda: nisa.dma_copy(tile(), hbm(4, 8), dge_mode=DGE.hwdge),
            lambda: nisa.dma_copy(tile(), hbm(4, 8)),
            **TRN1,
        ),
        advice(
            "with the engine sync or scalar",
            lambda: nisa.dma_copy(tile(), hbm(4, 8), engine=ENGINE.scalar),
            lambda: nisa.dma_copy(tile(), hbm(4, 8), engine=ENGINE.scalar, dge_mode=DGE.hwdge),
        ),
        advice(
            "`nisa.dma_compute`, which can skip",
            lambda: nisa.dma_copy(rows(), tile(), dst_rmw_op=nl.add, oob_mode=SKIP),
            lambda: add_rows(oob_mode=SKIP),
        ),
        advice(
            "`dge_mode=nisa.dge_mode.none`",
            lambda: add_rows(unique_indices=False),
            lambda: nisa.dma_copy(rows(), tile(), dst_rmw_op=nl.add, dge_mode=DGE.none),
        ),
        advice(
            "leave `scales` out",
            lambda: nisa.dma_compute(tile(), [tile(), tile()], nl.add, scales=[1.0, 2.0]),
            lambda: nisa.dma_compute(tile(), [tile(), nl.multiply(tile(), 2.0)], nl.add),
        ),
        advice(
            "leave `oob_mode` out",
            lambda: nisa.dma_compute(tile(), [tile(), tile()], nl.add, oob_mode=SKIP),
            lambda: nisa.dma_compute(tile(), [tile(), tile()], nl.add),
        ),
        advice(
            "leave `oob_mode` out",
            lambda: nisa.dma_transpose(sb(8, 4), hbm(4, 8), oob_mode=SKIP),
            lambda: nisa.dma_transpose(sb(8, 4), hbm(4, 8)),
        ),
        advice(
            "leave `dge_mode` out",
            lambda: nisa.dma_transpose(sb(8, 4), hbm(4, 8), dge_mode=DGE.swdge),
            lambda: nisa.dma_transpose(sb(8, 4), hbm(4, 8)),
        ),
        advice(
            "gather with `nisa.dma_copy`, then",
            lambda: nisa.dma_transpose(sb(8, 16, t="bf16"), rows(16, t="bf16")),
            lambda: nisa.nc_transpose(ps(8, 16), nl.load(rows(16, t="bf16"))),
            **TRN1,
        ),
        advice(
            "use a contiguous tile",
            lambda: nisa.dma_transpose(sb(8, 4), sb(4, 16)[:, ::2]),
            lambda: nisa.dma_transpose(sb(8, 4), nl.copy(sb(4, 16)[:, ::2])),
        ),
        advice(
            "`dma_engine=nisa.dma_engine.dma`",
            lambda: exchange(nisa.dma_engine.gpsimd_dma),
            lambda: exchange(nisa.dma_engine.dma),
            lnc=2,
        ),
        advice(
            "tensors in private HBM",
            lambda: ncc.all_reduce([tile()], [tile()], PAIR, nl.add),
            lambda: reduce_in_private_hbm(tile()),
            **TRN1,
        ),
        advice(
            "run the collective in HBM",
            lambda: ncc.all_reduce([column()], [column()], PAIR, nl.add),
            lambda: reduce_in_private_hbm(column()),
        ),
        advice(
            "one call for each tensor",
            lambda: ncc.all_reduce([tile(), tile()], [tile(), tile()], PAIR, nl.add),
            lambda: [ncc.all_reduce([tile()], [tile()], PAIR, nl.add) for _ in range(2)],
        ),
        advice(
            "lists of whole chips",
            lambda: ncc.all_to_all([private(8, 8)], [private(8, 8)], PAIR, 0),
            lambda: ncc.all_to_all([private(8, 8)], [private(8, 8)], CHIP, 0),
        ),
        advice(
            "`tile[0:1, 0:1]`", lambda: nisa.scalar_load(tile("i32")), lambda: nisa.scalar_load(tile("i32")[0:1, 0:1])
        ),
        advice("make the tile `nl.int32`", lambda: scalar("u32"), lambda: scalar("i32")),
        advice(
            "goes through `nisa.scalar_load`",
            lambda: nisa.register_alloc(sb(1, 1, t="i64")),
            lambda: load_at(scalar("i64")),
        ),
        advice(
            "read it with `nisa.scalar_load`",
            lambda: load_at(hbm(1, 1, t="i32")),
            lambda: load_at(nisa.scalar_load(hbm(1, 1, t="i32"))),
        ),
        advice(
            "a tile of dtype `nl.int64`",
            lambda: nisa.scalar_store(sb(1, 1, t="i32"), scalar("i64")),
            lambda: nisa.scalar_store(sb(1, 1, t="i64"), scalar("i64")),
        ),
        advice("load that after the loop", lambda: escapes(lambda i: i, load_at), passes_through_a_tile),
        advice(
            "allocate it before the loop",
            lambda: escapes(lambda i: nl.zeros((4, 8), nl.float32), nl.copy),
            allocated_before_the_loop,
        ),
        advice("(8, 1) for one value a partition", lambda: nisa.memset(sb(8), 0.0), lambda: nisa.memset(sb(8, 1), 0.0)),
        advice(
            "`.astype(np.uint8)`",
            lambda: nl.shared_constant(np.eye(4, dtype=bool)),
            lambda: nl.shared_constant(np.eye(4, dtype=bool).astype(np.uint8)),
        ),
        advice("and use the copy", lambda: add_tiles(tile(), window()), lambda: add_tiles(tile(), fetched(window()))),
        advice(
            "write a new tensor, and copy it there with `nisa.dma_copy`",
            lambda: add_tiles(window(), tile()),
            lambda: copied_to(window(), lambda dst: add_tiles(dst, tile())),
        ),
        advice(
            "write a new tensor, and copy it there with `nisa.dma_copy`",
            lambda: nisa.reciprocal(window(), tile()),
            lambda: copied_to(window(), lambda dst: nisa.reciprocal(dst, tile())),
            **TRN1,
        ),
        advice(
            "a literal that fits int32",
            lambda: nl.fori_loop(0, 2**31, lambda i: None),
            lambda: nl.fori_loop(0, 2**31 - 1, lambda i: None),
        ),
        advice("a literal that fits int64", lambda: scalar("i64") + 2**63, lambda: scalar("i64") + 2**62),
        advice("allocate it before", lambda: escapes(lambda i: register(), load_at), register_from_before_the_loop),
    ],
)
def test_following_the_help_clears_the_kernel(says, wrong, followed, launch):
    (found,) = verdict(wrong, **launch)
    assert says in found.help
    assert verdict(followed, **launch) == []


def helps(body, *values):
    def kernel(x):
        body(*values)
        return x

    return [found.help for found in nki_compiler.check(kernel, counting(4, 8))]


def register():
    return nisa.register_alloc(3)


@pytest.mark.parametrize("make", [scalar, register])
@pytest.mark.parametrize(
    "use",
    [
        lambda value: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, value),
        lambda value: nisa.tensor_scalar(sb(4, 8, t="i32"), sb(4, 8, t="i32"), nl.left_shift, value),
        lambda value: nisa.activation(sb(4, 8), nl.exp, sb(4, 8), bias=value),
        lambda value: nisa.tensor_tensor(sb(4, 8), sb(4, 8), value, nl.add),
        lambda value: nl.add(sb(4, 8), value),
    ],
)
def test_the_code_in_the_help_for_a_scalar_operand_works(use, make):
    (help,) = helps(lambda: use(make()))
    store, *_, operand = re.findall(r"`([^`]+)`", help)

    def followed():
        names = {"nisa": nisa, "nl": nl, "cell": sb(1, 1, t="i32"), "value": make()}
        eval(store, names)
        use(eval(operand, names))

    assert verdict(followed) == []


def divide(x, y):
    nisa.reciprocal(inverse := tile(), y)
    nisa.tensor_tensor(tile(), x, inverse, nl.multiply)


@pytest.mark.parametrize(
    ("name", "says", "followed"),
    [
        ("divide", "nisa.reciprocal, then multiply", lambda: divide(tile(), tile())),
        ("mod", "x - y * floor(x * r)", lambda: remainder(tile(), tile())),
        ("fmod", "x - y * floor(x * r)", lambda: remainder(tile(), tile())),
        ("sum", "nisa.tensor_reduce", lambda: nisa.tensor_reduce(column(), nl.add, tile(), 1)),
        ("max", "or nl.max", lambda: nl.max(tile(), 1)),
        ("load", "nisa.dma_copy", lambda: fetched(hbm(4, 8))),
        ("store", "or nl.store", lambda: nl.store(hbm(4, 8), tile())),
        ("power", "nl.power on tiles", lambda: nl.power(sb(4, 8), sb(4, 8))),
        ("invert", "nl.invert on tiles", lambda: nl.invert(sb(4, 8, t="i32"))),
    ],
)
def test_the_replacement_for_an_invented_instruction_works(name, says, followed):
    (help,) = helps(getattr, nisa, name)
    assert says in help
    assert verdict(followed) == []


@pytest.mark.parametrize(
    "name",
    sorted(
        (operators.BINARY | operators.BITWISE | operators.SCALAR_ACTIVATIONS)
        - {"power", "invert", "copy", "reciprocal"}
    ),
)
def test_the_instructions_named_for_an_operator_take_it(name):
    (help,) = helps(getattr, nisa, name)
    calls = re.findall(r"nisa\.(\w+) with (\w+)=nl\.(\w+)", help)
    (target,) = re.findall(r"from (\w+) on", help) or ["trn1"]

    def followed():
        dst, data = (tile("i32" if name in operators.BITWISE else "f32") for _ in range(2))
        operands = {
            "tensor_tensor": {"data1": data, "data2": data},
            "tensor_scalar": {"data": data, "operand0": 1},
            "activation": {"data": data},
        }
        for instruction, keyword, operator in calls:
            getattr(nisa, instruction)(dst, **operands[instruction], **{keyword: getattr(nl, operator)})

    assert {operator for *_, operator in calls} == {name}
    assert verdict(followed, target=target) == []


@pytest.mark.parametrize(
    ("line", "misspelt"),
    [
        ("{}(tile(), hbm(4, 8))", "nisa.dma_cpy"),
        ("{}(tile(), hbm(4, 8))", "nl.dma_copy"),
        ("{}(ps(4, 8), sb(4, 4), tile())", "nisa.matmul"),
        ("{}(sb(4, 4), tile(), transpose_x=True)", "nl.mm"),
        ("{}([private(4, 8)], [private(4, 8)], PAIR, nl.add)", "nl.all_reduce"),
        ("{}([private(4, 8)], [private(4, 8)], PAIR, nl.add)", "nisa.all_reduce"),
        ("{}([private(4, 8)], [private(4, 8)], PAIR, nl.add)", "ncc.allreduce"),
        ("{}('tile', tile())", "nisa.device_print"),
        ("{}('tile', tile())", "nki.device_print"),
        ("nl.zeros((4, 8), {})", "nl.fp32"),
        ("nl.copy(tile(){}((4, 2, 4)))", ".rehsape"),
        ("sb(nl.tile_size{}, 8)", ".p_max"),
        ("nisa.dma_copy(tile(), hbm(4, 8), dge_mode=DGE{})", ".sw_dge"),
        ("nisa.dma_copy({}tile(), src=hbm(4, 8))", "dest="),
    ],
)
def test_the_first_suggested_spelling_works(line, misspelt):
    (help,) = helps(eval, line.format(misspelt), globals())
    (spelling,) = re.findall(r"did you mean ([\w.=]+)", help)
    assert verdict(eval, line.format(spelling), globals()) == []


@pytest.mark.parametrize("name", ["div", "modulo", "f_mod", "dynamic_rang", "dynamic", "clamp"])
def test_a_name_that_is_rejected_or_unrelated_is_not_suggested(name):
    (help,) = helps(getattr, nl, name)
    assert not re.search(r"did you mean.*nl\.(divide|f?mod|dynamic_range|load)\b", help)


def test_the_suggested_name_of_an_instruction_works():
    def kernel(x):
        nisa.dma_copy(x[0:2], nl.zeros((2, 8), x.dtype), name="top")
        nisa.dma_copy(x[2:4], nl.ones((2, 8), x.dtype), name="bottom")

    def check(earlier):
        return nki_compiler.check(nki.jit(kernel).with_schedule([("bottom", earlier)]), counting(4, 8))

    (found,) = check("tpo")
    assert check(*re.findall(r"did you mean '(\w+)'", found.help)) == []


def ragged_copy():
    source = hbm(200, 8)
    for start in range(0, 200, 128):
        nl.load(source[start : min(start + 128, 200)])


def sum_in_a_loop():
    total = nl.zeros((4, 8), nl.float32)
    nl.fori_loop(0, 2, lambda i: nisa.tensor_tensor(total, total, tile(), nl.add))


def positions_from(start):
    nisa.register_store(cell := sb(1, 1, t="i32"), start)
    nisa.iota(positions := tile("i32"), [[1, 8]])
    return nl.add(positions, nl.broadcast_to(cell, (4, 8)))


@pytest.mark.parametrize(
    ("says", "wrong", "followed"),
    [
        ("use nl.add, nl.multiply", lambda: tile() + tile(), lambda: nl.add(tile(), tile())),
        ("take nl.reciprocal", lambda: tile() / tile(), lambda: nl.multiply(tile(), nl.reciprocal(tile()))),
        ("nl.copy(tile, dtype=...)", lambda: tile().astype(nl.float16), lambda: nl.copy(tile(), dtype=nl.float16)),
        (
            "a dim of the tensor, not of the pattern",
            lambda: hbm(4, 64).ap([[64, 4], [8, 1], [1, 8]], scalar_offset=scalar(), indirect_dim=2),
            lambda: nl.load(hbm(4, 8, 8).ap([[64, 4], [1, 8]], scalar_offset=scalar(), indirect_dim=1)),
        ),
        (
            "flatten the tensor",
            lambda: hbm(4, 64).ap([[64, 4], [1, 8]], vector_offset=column("u32"), indirect_dim=1),
            lambda: nl.load(hbm(4, 64).reshape((256, 1)).ap([[1, 4], [1, 8]], vector_offset=column("u32"))),
        ),
        ("use nl.copy(tile)", lambda: tile().copy(), lambda: nl.copy(tile())),
        (".broadcast(dim, size)", lambda: column().broadcast_to((4, 8)), lambda: nl.copy(column().broadcast(1, 8))),
        ("nl.transpose", lambda: tile().T, lambda: nl.transpose(tile())),
        ("nisa.scalar_load", lambda: register() * 2, lambda: load_at(scalar() * 2)),
        (
            "compute all else on a tile",
            lambda: scalar() << 1,
            lambda: nisa.scalar_load(nl.left_shift(sb(1, 1, t="i32"), 1)),
        ),
        (
            "use nisa.tensor_scalar",
            lambda: nisa.tensor_tensor(tile(), tile(), 1.0, nl.add),
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, 1.0),
        ),
        ("allocate dst", lambda: nisa.reciprocal(tile()), lambda: nisa.reciprocal(tile(), tile())),
        ("nl.fori_loop", lambda: nl.dynamic_range(2), allocated_before_the_loop),
        (
            "call `view` on the tile",
            lambda: nl.load(hbm(8, 8).view(nl.int32).vector_select(0, column("u32"))),
            lambda: nl.copy(nl.load(hbm(8, 8).vector_select(0, column("u32"))).view(nl.int32)),
        ),
        ("with `nl.copy`", lambda: nl.matmul(ps(4, 4), tile()), lambda: nl.matmul(nl.copy(ps(4, 4)), tile(), True)),
        (
            "add it to the result",
            lambda: nisa.iota(tile("i32"), [[1, 8]], register()),
            lambda: positions_from(register()),
        ),
        (
            "choose with `nl.where`",
            lambda: nisa.affine_select(tile(), [[1, 8]], 0, tile(), 0.0, offset=register()),
            lambda: nl.where(nl.equal(positions_from(register()), 0), tile(), tile()),
        ),
        (
            "as an int32 scalar",
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, scalar("i64")),
            lambda: nisa.tensor_scalar(tile(), tile(), nl.add, nl.broadcast_to(sb(1, 1, t="i32"), (4, 1), nl.float32)),
        ),
        ("`buffer=nl.shared_hbm` and a unique `name=`", lambda: scatter_from(sb(8, 8)), scatter_from_a_named_copy),
        ("use nl.device_print", lambda: np.asarray(tile()), lambda: nl.device_print("tile", tile())),
        ("copied to SBUF", lambda: np.asarray(ps(4, 8)), lambda: nl.device_print("tile", nl.copy(ps(4, 8)))),
        (
            "its members are error, skip",
            lambda: nisa.oob_mode.ignore,
            lambda: nisa.dma_copy(tile(), rows(), oob_mode=SKIP),
        ),
        ("with min() at an edge", lambda: nl.load(hbm(4, 8), mask=None), ragged_copy),
        ("pass it as dst=", lambda: nisa.tensor_copy(src=tile()), lambda: nisa.tensor_copy(dst=tile(), src=tile())),
        ("its dst=", lambda: neuronxcc.nki.isa.tensor_copy, lambda: nisa.tensor_copy(dst=tile(), src=tile())),
        ("no engine can divide", lambda: nl.div, lambda: divide(tile(), tile())),
        ("use nl.fori_loop", lambda: nl.dynamic_rang, sum_in_a_loop),
        ("tile[0:128, 0:512]", lambda: nl.arange, lambda: nl.copy(sb(128, 1024)[0:128, 0:512])),
        ("nisa.iota", lambda: nl.arange, lambda: nisa.iota(tile("i32"), [[1, 8]])),
        ("bound them with min()", lambda: nl.mgrid, ragged_copy),
        ("in a Python list", lambda: nl.par_dim, lambda: nl.add(*[tile(), tile()])),
        ("add to it with nisa.tensor_tensor", lambda: nl.loop_reduce, sum_in_a_loop),
        ("dst_rmw_op=nl.add", lambda: nl.atomic_rmw, lambda: nisa.dma_copy(rows(), tile(), dst_rmw_op=nl.add)),
        ("or nisa.dma_compute", lambda: nl.atomic_rmw, add_rows),
        ("src=tile.ap(", lambda: nisa.tensor_copy_dynamic_src, lambda: nisa.tensor_copy(tile(), window())),
        ("dst=tile.ap(", lambda: nisa.tensor_copy_dynamic_dst, lambda: nisa.tensor_copy(window(), tile())),
        ("address=...", lambda: neuronxcc.nki.compiler, lambda: nl.copy(sb(4, 8, address=(0, 0)))),
    ],
)
def test_following_the_help_of_the_tracer_clears_the_kernel(says, wrong, followed):
    assert any(says in help for help in helps(wrong))
    assert verdict(followed) == []


def transposing(transpose):
    def kernel(x):
        nl.fori_loop(0, 2, lambda i: transpose(x))
        return x

    return kernel


def load_and_transpose(x):
    nisa.nc_transpose(ps(8, 4), fetched(x))


def split_by_core(x):
    half = nl.ds(2 * nl.program_id(), 2)
    nl.store(x[half], nl.exp(nl.load(x[half])))


@pytest.mark.parametrize(
    ("says", "wrong", "followed"),
    [
        ("the tensor that it views", lambda x: nl.tiles(x, tile_shape=(2, 8)), lambda x: x),
        (
            "transpose it with `nisa.nc_transpose`",
            transposing(lambda x: nisa.dma_transpose(sb(8, 4), x)),
            transposing(load_and_transpose),
        ),
        ("launch with kernel[2]", lambda x: nl.spmd_dim, nki.jit(split_by_core)[2]),
        ("launch with kernel[2]", lambda x: nl.nc, nki.jit(split_by_core)[2]),
        ("@nki.jit", lambda x: nki.trace, nki.jit(lambda x: x)),
    ],
)
def test_following_the_help_for_a_whole_kernel_clears_it(says, wrong, followed):
    assert any(says in found.help for found in nki_compiler.check(wrong, counting(4, 8)))
    assert nki_compiler.check(followed, counting(4, 8)) == []


@pytest.mark.parametrize("name", ["baremetal", "simulate_kernel"])
def test_the_replacement_for_a_retired_launcher_works(name):
    (help,) = helps(getattr, neuronxcc.nki, name)
    assert "nki.simulate(kernel)(...)" in help
    np.testing.assert_array_equal(nki.simulate(nki.jit(lambda x: x))(counting(4, 8)), counting(4, 8))


def while_not(x):
    left = nisa.register_alloc(1)
    while not left:
        nisa.register_move(left, nisa.register_alloc(0))
    return x


def while_statement(x):
    left = nisa.register_alloc(1)
    while left:
        nisa.register_move(left, nisa.register_alloc(0))
    return x


def while_function(x):
    nl.while_loop(nisa.register_alloc(1), lambda left: nisa.register_alloc(0))
    return x


@pytest.mark.parametrize(
    ("says", "wrong", "frontend", "followed", "next_frontend"),
    [
        ("call nl.while_loop", while_statement, "tracer", while_function, "tracer"),
        ("`--frontend parser`", while_statement, "tracer", while_statement, "parser"),
        ("only `while register:`", while_not, "parser", while_statement, "parser"),
    ],
)
def test_following_the_help_for_a_while_loop_clears_it(says, wrong, frontend, followed, next_frontend):
    (found,) = nki_compiler.check(wrong, counting(4, 8), frontend=frontend)
    assert says in found.help
    assert nki_compiler.check(followed, counting(4, 8), frontend=next_frontend) == []


def test_launching_more_ranks_clears_a_replica_group():
    def kernel(x):
        reduce_in_private_hbm(x)
        return x

    (found,) = nki_compiler.check(kernel, counting(4, 8), ranks=1)
    assert "ranks=N" in found.help
    assert nki_compiler.check(kernel, counting(4, 8), ranks=2) == []


def test_only_the_error_that_stops_the_trace_says_that_the_rest_was_not_checked():
    def kernel(x):
        nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.divide)
        return x.no_such_attribute

    found = nki_compiler.check(kernel, counting(4, 8))
    assert {error.code: any("was not checked" in note for note in error.notes) for error in found} == {
        "no-division": False,
        "unknown-name": True,
    }
