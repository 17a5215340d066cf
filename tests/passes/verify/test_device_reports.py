"""Rules that come from the vendor's release notes and from what its compiler did with public kernels."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
import support
from ml_dtypes import float8_e4m3fn
from verdicts import codes, hbm, judged, private, ps, rows, rule, rules, sb, scalar, traced, verdict

import nki_compiler

ENGINE, CMD, KIND = nisa.engine, nisa.reduce_cmd, nisa.dependency
TRN1, TRN3 = {"target": "trn1"}, {"target": "trn3"}
X = support.counting(4, 8)


def stage(op, operand=None, data=sb, **more):
    nisa.tensor_scalar(sb(4, 8), data(4, 8), op, operand, **more)


def fused(op0=nl.add, op1=nl.add, first=None, second=None):
    first, second = first or sb(4, 8), second or sb(4, 8)
    nisa.scalar_tensor_tensor(sb(4, 8), first, op0, 0, op1, second)


def reduced(op0=nl.add, data="f32", result="f32"):
    nisa.tensor_scalar_reduce(sb(4, 8), sb(4, 8, t=data), op0, 0, nl.add, sb(4, 1, t=result))


def predicated(t, value):
    nisa.tensor_copy_predicated(sb(4, 8, t=t), value, sb(4, 8, t="u8"))


def quadrant(start):
    return sb(128, 8)[start : start + 4]


test_operators = rules(
    rule("engine-cannot", lambda engine: stage(nl.rsqrt, engine=engine), ENGINE.vector, ENGINE.gpsimd, "rsqrt"),
    rule("engine-cannot", lambda memory: stage(nl.rsqrt, data=memory), ps, sb, "PSUM"),
    rule("engine-cannot", lambda memory: nl.rsqrt(memory(4, 8)), ps, sb, "PSUM"),
    rule("engine-cannot", lambda memory: nl.log1p(memory(4, 8)), ps, sb, "PSUM", **TRN3),
    rule("engine-cannot", lambda op: reduced(op), nl.rsqrt, nl.add, "only GpSimd"),
    rule("engine-cannot", lambda op: fused(op0=op), nl.rsqrt, nl.add),
    rule("engine-cannot", lambda op: fused(op1=op), nl.power, nl.add),
    rule("engine-cannot", lambda op: nisa.tensor_tensor_scan(*[sb(4, 8)] * 3, 0.0, op, nl.add), nl.power, nl.add),
    rule("gpsimd-comparison", lambda op: stage(op, 0.0, engine=ENGINE.gpsimd), nl.less_equal, nl.multiply),
    rule("gpsimd-comparison", lambda op: stage(nl.add, 1, op1=op, operand1=2, engine=ENGINE.gpsimd), nl.equal, nl.add),
    rule("operator-unsupported", lambda op: stage(op, -0.5), nl.power, nl.multiply, "two tiles"),
    rule("operator-unsupported", lambda y: nl.power(sb(4, 8), y(4, 8)), lambda *shape: 2.0, sb),
    rule("operator-unsupported", lambda x: nl.power(x(4, 8), sb(4, 8)), lambda *shape: 2.0, sb),
    rule("power-by-partition", lambda columns: nl.power(sb(4, 8), sb(4, columns)), 1, 8),
    rule("option-value", lambda value: predicated("f32", value), 0, 0.0, "write 0.0"),
    rule("option-value", lambda value: predicated("i8", value), 2.0, 2, "write 2"),
    rule("integer-reduction", lambda t: reduced(data=t), "i32", "i16"),
    rule("integer-reduction", lambda t: reduced(result=t), "i16", "bf16"),
)


def activate(slope):
    nisa.activate2(sb(4, 8), nl.prelu, sb(4, 8), sb(4, 1), 0.0, nl.add, nl.bypass, sb(4, 1, t=slope))


def scatter(start):
    index = sb(128, 1, t="u16")[start : start + 32]
    nisa.tensor_copy(sb(32, 64).indirect(index, 16), sb(32, 16))


test_operands = rules(
    rule("narrow-psum-write", lambda t: nisa.memset(ps(4, 8, t=t), 0), "bf16", "f32", "Vector"),
    rule("narrow-psum-write", lambda t: nisa.memset(ps(4, 8, t=t), 0), "f16", "bf16", **TRN3),
    rule("narrow-psum-write", lambda t: nisa.activation(ps(4, 8, t=t), nl.exp, sb(4, 8)), "u8", "i32", "Scalar"),
    rule("e4m3fn-before-trn3", lambda t: nisa.tensor_copy(sb(4, 8, t=t), sb(4, 8)), "f8e4m3fn", "f8e4m3"),
    rule("input-partitions-differ", lambda p: nisa.tensor_tensor(sb(4, 8), quadrant(32), quadrant(p), nl.add), 0, 32),
    rule("input-partitions-differ", lambda p: fused(second=quadrant(p)), 64, 0),
    rule("input-partitions-differ", lambda memory: fused(first=quadrant(32), second=memory(4, 8)), sb, ps),
    rule("input-partitions-differ", lambda p: nisa.nc_matmul(ps(8, 8), quadrant(p), sb(4, 8)), 32, 0),
    rule("operand-dtype", lambda t: activate(t), "f16", "f32", "relu_param", **TRN3),
    rule("index-tile", lambda start: scatter(start), 32, 0, "but src", **TRN3),
)


def sliding(is_dynamic):
    return sb(8, 64)[:, nl.ds(scalar() if is_dynamic else 8, 8)]


def quantize(step):
    nisa.quantize_mx(sb(32, 2, t="f8e5m2_x4"), sb(32, 8 * step, t="f16")[:, ::step], sb(32, 2, t="u8"))


test_tensor_engine = rules(
    rule("tfloat32-matmul", lambda t: nisa.nc_matmul(ps(8, 8), sb(4, 8, t=t), sb(4, 8)), "tf32", "f32"),
    rule("tfloat32-matmul", lambda t: nisa.nc_matmul(ps(8, 8), sb(4, 8), sb(4, 8, t=t)), "tf32", "f32", **TRN3),
    rule("tfloat32-matmul", lambda t: nisa.nc_transpose(ps(8, 4, t=t), sb(4, 8, t=t)), "tf32", "f32"),
    rule("stationary-offset", lambda moves: nisa.nc_matmul(ps(8, 8), sliding(moves), sliding(True)), True, False),
    rule("stationary-offset", lambda moves: nisa.nc_transpose(ps(8, 8), sliding(moves)), True, False, **TRN3),
    rule("transpose-partition", lambda p: nisa.nc_transpose(ps(128, 4)[p : p + 8], sb(4, 8)), 32, 0),
    rule("quantize-pattern", lambda step: quantize(step), 2, 1, "[2, 8]", **TRN3),
)


def gather(dim):
    nisa.dma_copy(sb(4, 1), hbm(4, 8).ap([[8, 4], [1, 1]], vector_offset=sb(4, 1, t="u32"), indirect_dim=dim))


def gather_as(dtype):
    nisa.dma_copy(sb(4, 8), hbm(64, 8).view(dtype).vector_select(0, sb(4, 1, t="u32")))


def shifted(offset, **index):
    return hbm(64, 8).ap([[8, 4], [1, 8]], offset=offset, **index)


def scatter_add(count, **more):
    target = rows(count)
    nisa.dma_compute(target, [target, sb(count, 8)], nl.add, **more)


def transpose_into(dst, t="f16"):
    nisa.dma_transpose(dst, hbm(*dst.shape[::-1], t=t))


test_dma = rules(
    rule("dynamic-access", lambda dim: gather(dim), 1, 0, "indirect_dim"),
    rule("dynamic-access", lambda dtype: gather_as(dtype), nl.int32, nl.float32, "another dtype"),
    rule("negative-offset", lambda n: nisa.dma_copy(sb(4, 8), shifted(n, scalar_offset=scalar())), -1, 0, "-1"),
    rule("negative-offset", lambda n: nisa.dma_copy(shifted(n, scalar_offset=sb(1, 1, t="i32")), sb(4, 8)), -8, 8),
    rule("negative-offset", lambda n: nisa.dma_copy(sb(4, 8), shifted(n, vector_offset=sb(4, 1, t="u32"))), -8, 8),
    rule("negative-partition-step", lambda n: nisa.dma_copy(sb(4, 8), hbm(8, 8).ap([[n, 4], [-1, 8]], 31)), -8, 8),
    rule("dma-alignment", lambda step: nisa.dma_copy(sb(128, 1), hbm(128).ap([[step, 32], [1, 4]])), 0, 4, "32"),
    rule("dma-alignment", lambda p: nisa.dma_copy(hbm(4, 8)[:, :4], sb(p, 16 // p)), 8, 2),
    rule("dma-alignment", lambda p: nisa.dma_compute(sb(p, 16 // p), [hbm(4, 8)[:, :4]] * 2, nl.add), 16, 4),
    rule("dma-single-index", lambda count: scatter_add(count), 1, 2),
    rule(
        "dma-mode",
        lambda mode: nisa.dma_compute(sb(4, 8), [hbm(4, 8)], nl.add, oob_mode=mode),
        *reversed(nisa.oob_mode),
    ),
    rule("dma-transpose", lambda t: transpose_into(sb(8, 4, t=t), t), "u8", "f32", "2 or 4 bytes"),
    rule("dma-transpose", lambda t: nl.load_transpose2d(hbm(4, 8, t=t)), "f8e5m2", "bf16", **TRN3),
    rule("dma-transpose-layout", lambda n: transpose_into(sb(8, 4, n, t="f16")), 8, 16, "16 bytes"),
    rule("dma-transpose-layout", lambda n: transpose_into(sb(8, 4, n, t="f16")), 2, 1),
    rule("dma-transpose-layout", lambda at: transpose_into(sb(8, 64, t="f16")[:, at : at + 8]), 8, 16, "byte 16"),
    rule("dma-transpose-layout", lambda n: nisa.dma_transpose(sb(8, 4), hbm(4, 8 * n)[:, ::n]), 2, 1, "last dim"),
)


def summed(*commands):
    for command in commands:
        nisa.activation(sb(4, 8), nl.exp, sb(4, 8), reduce_op=nl.add, reduce_res=sb(4, 1), reduce_cmd=command)


def selected(*commands):
    for command in commands:
        result = None if command is CMD.idle else sb(4, 1)
        nisa.select_reduce(sb(4, 8), sb(4, 8, t="u8"), sb(4, 8), 0.0, result, command)


test_accumulators = rules(
    rule("accumulator-unset", lambda commands: summed(*commands), [CMD.idle], [CMD.reset, CMD.idle], "Scalar"),
    rule("accumulator-unset", lambda commands: summed(*commands), [CMD.reduce], [CMD.reset_reduce, CMD.reduce]),
    rule("accumulator-unset", lambda first: [first(CMD.reset_reduce), summed(CMD.reduce)], selected, summed),
    rule("accumulator-unset", lambda at: selected(CMD.reset_reduce, at, CMD.reduce), CMD.idle, CMD.reduce, "the idle"),
)


def where(x, y):
    nl.where(sb(4, 8, t="u8"), x(4, 8), y(4, 8))


def number(*shape):
    return 1.0


def add_in_place(x, y):
    nisa.tensor_tensor(x, x, y, nl.add)


def product(t="f32", transpose_x=True):
    nl.matmul(sb(8, 8, t=t), sb(8, 8, t=t), transpose_x=transpose_x)


def ordered(kind):
    first, second = nisa.memset(sb(4, 8), 0), nisa.memset(sb(4, 8), 0)
    first.depends_on(second, kind=kind)


def named_fill(name):
    nisa.memset(sb(4, 8), 0, name=name)


test_language = rules(
    rule("where-constant", lambda x: where(x, sb), number, sb, "`x`"),
    rule("where-constant", lambda y: where(sb, y), number, sb, "`y`"),
    rule("column-dtype", lambda t: nl.subtract(sb(4, 8, t="bf16"), sb(4, 1, t=t)), "bf16", "f32", "`y`"),
    rule("column-dtype", lambda t: nl.less(sb(4, 1, t=t), sb(4, 8)), "i32", "f32", "`x`"),
    rule("column-dtype", lambda op: op(sb(4, 1, t="i32"), sb(4, 1, t="i32")), nl.add, nl.bitwise_xor),
    rule("column-dtype", lambda add: add(*[sb(4, 1, t="i32")] * 2), nl.add, add_in_place),
    rule("matmul-narrow-result", lambda t: product(t), "bf16", "f32"),
    rule("matmul-narrow-result", lambda t: product(t), "f16", "bf16", **TRN3),
    rule(
        "dma-transpose-skip",
        lambda mode: nisa.dma_transpose(sb(8, 16, t="bf16"), rows(16, t="bf16"), oob_mode=mode),
        nisa.oob_mode.skip,
        nisa.oob_mode.error,
    ),
    rule("rms-norm-broadcast", lambda n: nl.rms_norm(sb(4, n), sb(4, n), 1, n), 8, 1, "8 elements"),
    rule("matmul-untransposed", lambda flag: product(transpose_x=flag), False, True),
    rule("operand-memory", lambda memory: nl.store(hbm(4, 8), nl.exp(memory(4, 8))), ps, sb, "PSUM"),
    rule("operand-memory", lambda op: nl.store(hbm(4, 8), op(ps(4, 8))), nl.floor, nl.copy),
    rule("duplicate-name", lambda name: [sb(4, 8, name="a"), hbm(4, 8, name=name)], "a", "b"),
    rule("duplicate-instruction-name", lambda names: [named_fill(name) for name in names], "aaa", "abc", "'a'"),
    rule("duplicate-instruction-name", lambda name: (sb(4, 8, name="a"), named_fill(name)), "a", "b", "the tensor"),
    rule("duplicate-instruction-name", lambda name: (named_fill("a"), sb(4, 8, name=name)), "a", "b"),
    rule("loop-body-result", lambda body: nl.fori_loop(0, 2, body), lambda i: i, lambda i: None),
    rule("loop-body-result", lambda f: nl.fori_loop(0, 2, lambda i: [f(sb(4, 8), 0)]), nl.add, nisa.memset),
    rule("schedule-forward", lambda kind: ordered(kind), KIND.schedule, KIND.runtime),
)

test_hbm_tensors = rules(
    rule("shared-scratch", lambda memory: nisa.dma_copy(memory(4, 8), sb(4, 8)), hbm, private, **TRN1),
    rule("core-constants-differ", lambda n: nl.shared_constant(X + n * nl.program_id()), 1, 0, lnc=2),
    rule("operand-dtype", lambda dtype: nl.shared_constant(X.astype(dtype)), np.int64, np.int32, "shared_constant"),
)


def test_shared_scratch_is_legal_from_trn2_on():
    assert codes(lambda: nisa.dma_copy(hbm(4, 8), sb(4, 8))) == []


def test_a_result_needs_a_store_from_one_core():
    def kernel(x, writers):
        out = hbm(4, 8)
        if nl.program_id() in writers:
            nl.store(out, nl.load(x))
        nisa.core_barrier(out, (0, 1))
        return out

    assert support.codes(kernel, X, (), lnc=2) == ["unwritten-result"]
    assert support.codes(kernel, X, (1,), lnc=2) == []


@pytest.mark.parametrize(("target", "expected"), [("trn1", 1), ("trn2", 1), ("trn3", 0)])
def test_an_e4m3fn_argument_needs_trn3(target, expected):
    found = support.codes(lambda x: support.stored(nl.load(x)), X.astype(float8_e4m3fn), target=target)
    assert found == ["e4m3fn-before-trn3"] * expected


def test_trn2_widens_e4m3fn_bytes():
    def kernel(x):
        return support.stored(nl.copy(nl.load(x).view(nl.float8_e4m3fn), nl.float32))

    values = np.float32([[1.5, -448, 256, 0]])
    assert support.codes(kernel, values.astype(float8_e4m3fn).view(np.uint8)) == []
    np.testing.assert_array_equal(support.run(kernel, values.astype(float8_e4m3fn).view(np.uint8)), values)


@pytest.mark.parametrize("target", ["trn1", "trn1n", "inf2"])
def test_copy_takes_a_constant_bias_on_trn1(target):
    def kernel(x):
        tile = nl.load(x)
        nisa.activation(tile, nl.copy, tile, bias=0.5, scale=4.0)
        return support.stored(tile)

    np.testing.assert_array_equal(support.run(kernel, X, target=target), 4 * X + 0.5)


def test_an_int_is_divided_by_a_scalar():
    def kernel(x):
        cell, divisor = sb(1, 1, t="i32"), nisa.scalar_load(x)
        nisa.scalar_store(cell, 100 * (-23 // divisor) + -23 % divisor)
        return support.stored(cell)

    assert support.run(kernel, support.one(5)).item() == 100 * (-23 // 5) + -23 % 5


@nki.jit
def two_fills(x):
    nisa.dma_copy(x[0:1], x[2:3], name="first")
    nisa.dma_copy(x[1:2], x[3:4], name="second")


@pytest.mark.parametrize(
    ("edge", "kind", "expected"),
    [
        (("second", "first"), KIND.schedule, []),
        (("first", "second"), None, []),
        (("first", "second"), KIND.schedule, ["schedule-forward"]),
        (("first", ["second"], KIND.schedule), KIND.runtime, ["schedule-forward"]),
        (("first", "second", KIND.runtime), KIND.schedule, []),
    ],
)
def test_an_edge_of_with_schedule_has_its_own_kind_or_the_default(edge, kind, expected):
    assert [found.code for found in nki_compiler.check(two_fills.with_schedule([edge], kind=kind), X)] == expected


@pytest.mark.parametrize("edge", ["ab", ("first",), ("first", "second", "schedule")])
def test_with_schedule_rejects_a_malformed_edge(edge):
    with pytest.raises(TypeError, match="with_schedule"):
        two_fills.with_schedule([edge])


TINY = 2.0**-70
PRODUCTS = {
    "activation": lambda dst, x: nisa.activation(dst, nl.copy, x, scale=TINY),
    "with a bias": lambda dst, x: nisa.activation(dst, nl.copy, x, scale=TINY, bias=0.0),
    "activate2": lambda dst, x: nisa.activate2(dst, nl.copy, x, TINY, 0.0, nl.multiply, nl.bypass),
    "tensor_scalar": lambda dst, x: nisa.tensor_scalar(dst, x, nl.multiply, TINY, engine=ENGINE.scalar),
    "two stages": lambda dst, x: nisa.tensor_scalar(dst, x, nl.multiply, TINY, False, nl.add, 0, False, ENGINE.scalar),
}


@pytest.mark.parametrize("multiply", PRODUCTS.values(), ids=PRODUCTS)
def test_the_scalar_engine_flushes_a_subnormal_product(multiply):
    def kernel(x):
        tile, result = nl.load(x), sb(1, 4)
        multiply(result[:, 0:2], tile)
        nisa.tensor_scalar(result[:, 2:4], tile, nl.multiply, TINY, engine=ENGINE.vector)
        return support.stored(result)

    result = support.run(kernel, np.float32([[2.0**-57, 2.0**-56]]), target="trn3")
    assert result.tolist() == [[0, 2.0**-126, 2.0**-127, 2.0**-126]]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_sanitizer_warns_of_an_infinity_in_either_branch_of_where(order, dtype):
    def kernel(x, y):
        branches = nl.load(x), nl.load(y)
        return support.stored(nl.where(nl.greater(branches[0], 3.0), *branches[::order]))

    x, y = X.astype(dtype), X.astype(dtype)
    program = support.compiled(kernel, x, y)
    np.testing.assert_array_equal(program.run(x, y, sanitize=True), x)
    y[2, 5] = -np.inf
    with pytest.warns(nki_compiler.KernelWarning, match=r"nl.where is infinite at \[2, 5\]"):
        program.run(x, y, sanitize=True)


def wide_gather(width):
    nisa.dma_copy(sb(4, width), hbm(512, 8).ap([[width, 4], [1, width]], vector_offset=sb(4, 1, t="u32")))


def gather_in_loop(mode):
    def body(i):
        nisa.dma_copy(sb(4, 8), rows(), oob_mode=mode)

    nl.fori_loop(0, 2, body)


def beside_e4m3(dtype):
    return sb(4, 8, t="float8_e4m3"), hbm(4, 8, t=dtype)


test_gathers_on_trn1 = rules(
    rule("gather-across-rows", lambda width: wide_gather(width), 9, 8, "36 bytes", **TRN1),
    rule("skipping-load-in-loop", lambda mode: gather_in_loop(mode), nisa.oob_mode.skip, nisa.oob_mode.error, **TRN1),
)
test_two_kinds_of_float8 = rules(
    rule("float8-mixed", lambda dtype: beside_e4m3(dtype), "float8_e4m3fn", "float8_e5m2", **TRN3),
    rule("float8-mixed", lambda dtype: beside_e4m3(dtype), "float8_e4m3fn_x4", "float8_e5m2_x4", **TRN3),
)


def test_one_product_of_both_kinds_of_e4m3_is_an_error():
    def product(dtype):
        nisa.nc_matmul(ps(4, 8), sb(4, 4, t="f8e4m3fn"), sb(4, 8, t=dtype))

    assert codes(product, "f8e4m3", **TRN3) == ["float8-mixed", "operand-dtype"]
    assert codes(product, "f8e5m2", **TRN3) == []


def test_what_was_reported_only_for_trn1_passes_on_trn2():
    assert codes(wide_gather, 16) == codes(gather_in_loop, nisa.oob_mode.skip) == []


def store_in_loop(index_of, bound=lambda: 4):
    def body(i):
        with nl.no_reorder():
            nisa.dma_copy(hbm(16, 8)[nl.ds(index_of(i), 1)], sb(1, 8))

    nl.fori_loop(0, bound(), body)


def row_reshaped(rows=1, columns=8):
    nisa.memset(sb(4, 16)[:rows, :columns].reshape((rows, 2, -1)), 0.0)


def variable(i):
    return i


test_views_and_blocks = rules(
    rule("loop-variable-in-no-reorder", lambda index: store_in_loop(index), variable, lambda i: 0),
    rule("loop-variable-in-no-reorder", lambda index: store_in_loop(index), lambda i: 2 * i + 1, lambda i: scalar()),
    rule(
        "loop-variable-in-no-reorder",
        lambda index: store_in_loop(index, lambda: nisa.register_alloc(4)),
        variable,
        lambda i: nisa.register_alloc(1),
    ),
    rule("one-partition-reshape", lambda rows: row_reshaped(rows=rows), 1, 2, "(1, 2, 4)"),
    rule("one-partition-reshape", lambda columns: row_reshaped(columns=columns), 8, 16),
)


def gapped(dims, t="f32"):
    """A view with 2**dims elements in each of 16 partitions, no two of whose free dims can be merged."""
    return sb(16, *[3] * dims, t=t)[(slice(None), *[slice(2)] * dims)]


def scaled(data, **more):
    nisa.tensor_scalar(sb(16, data.size // 16, t="i32"), data, nl.multiply, 4, **more)


def masked(op, operand, source, result):
    nisa.tensor_scalar(sb(4, 8, t=result), sb(4, 8, t=source), op, operand)


def gathered_indices():
    return sb(16, 64, t="i32").indirect(sb(16, 1, t="u16"), 8)


test_integer_stages = rules(
    rule("bit-operator-cast", lambda t: masked(nl.bitwise_and, 15, "u8", t), "u16", "u8"),
    rule("bit-operator-cast", lambda t: masked(nl.right_shift, 16, "i32", t), "u32", "i32"),
    rule("bit-operator-cast", lambda t: nl.invert(sb(4, 8, t="i16"), dtype=t), nl.int32, None),
    rule("pattern-rank", lambda dims: scaled(gapped(dims, "i32")), 3, 2, "address"),
    rule("pattern-rank", lambda engine: scaled(gapped(3, "i32"), engine=engine), ENGINE.unknown, ENGINE.vector),
    rule("dynamic-access", lambda e: scaled(gathered_indices(), engine=e), ENGINE.unknown, ENGINE.vector, **TRN3),
)


def float8_transpose(step, as_matmul=False):
    dst, data = ps(8, 8 * step, t="f8e5m2")[:, ::step], sb(8, 8, t="f8e5m2")
    if as_matmul:
        nisa.nc_matmul(dst, data, sb(8, 8, t="f8e5m2"), is_transpose=True)
    else:
        nisa.nc_transpose(dst, data)


def log1p(command):
    nisa.activation(sb(4, 8), nl.log1p, sb(4, 8), reduce_cmd=command, engine=ENGINE.gpsimd)


def short_transpose(mode):
    nisa.dma_transpose(sb(64, 4, 4, t="bf16"), hbm(4, 4, 64, t="bf16"), dge_mode=mode)


def transposed(memory):
    nisa.nc_transpose(memory(16, 16), gapped(4), engine=ENGINE.tensor if memory is ps else ENGINE.vector)


test_layouts_and_engines = rules(
    rule("float8-transpose-step", lambda step: float8_transpose(step), 1, 2),
    rule("float8-transpose-step", lambda step: float8_transpose(step, as_matmul=True), 4, 2, **TRN3),
    rule("stationary-pattern", lambda dims: nisa.nc_matmul(ps(2**dims, 8), gapped(dims), gapped(3)), 2, 1),
    rule("engine-cannot", lambda memory: transposed(memory), ps, sb, "3 free dims"),
    rule("engine-cannot", lambda command: log1p(command), CMD.reset_reduce, CMD.idle, "accumulator", **TRN3),
    rule("operand-dtype", lambda t: nisa.rand2(sb(4, 8, t=t), 0.0, 1.0), "f8e4m3fn", "f8e4m3", **TRN3),
    rule("dma-transpose-layout", lambda mode: short_transpose(mode), nisa.dge_mode.unknown, nisa.dge_mode.hwdge),
)


def compared(t="f32", op=nl.equal):
    nisa.tensor_tensor(sb(4, 8, t=t), sb(4, 8, t=t), sb(4, 8, t=t), op, engine=ENGINE.gpsimd)


def by_constant(t="i32", op=nl.multiply, **more):
    nisa.tensor_scalar(sb(4, 8, t=t), sb(4, 8, t=t), op, 3, **more)


def long_rows(count, length):
    return hbm(count, length)[:, 0:8]


def exchanged(function, shape, last):
    peer = 1 - nl.program_id(0)
    function(sb(4, 2, 4), sb(*shape), peer, peer, last)


def flagged_matmuls(flags, halves=(0, 0, 0), width=8):
    sums = ps(4, 2, width)
    for flag, half in zip(flags, halves):
        nisa.nc_matmul(sums[:, half], sb(4, 4), sb(4, width), accumulate=flag)


def sums_in_turn(width=8, terms=2):
    sums = ps(4, 2, width)
    for half in range(2):
        for _ in range(terms):
            nisa.nc_matmul(sums[:, half], sb(4, 4), sb(4, width))


def saved(memory):
    nisa.register_store(memory(1, 1, t="i32"), nisa.register_alloc(7))


def replaced(with_positions):
    nisa.nc_match_replace8(sb(4, 16), sb(4, 16), sb(4, 8), 0.0, sb(4, 8, t="u32") if with_positions else None)


def indices_from(start):
    return rows(16, t="bf16", index=sb(64, 1, t="u32")[start : start + 16])


def add_gathered(start):
    tile = sb(16, 8, t="bf16")
    nisa.dma_compute(tile, [tile, indices_from(start)], nl.add)


def transposed_to(start, count):
    nisa.dma_transpose(sb(128, 16, t="bf16")[start : start + count], hbm(16, count, t="bf16"))


def integer_sum(dst="i32", second="i32", memory=sb, op=nl.add):
    nisa.tensor_tensor(sb(4, 8, t=dst), sb(4, 8, t="i32"), memory(4, 8, t=second), op)


def largest(width):
    nisa.topk(sb(16, 8, t="bf16"), sb(16, 8, t="u32"), sb(16, width, t="bf16"), 16 * width)


def gathered_from(width):
    nisa.local_gather(sb(16, 16), sb(16, width), sb(16, 1, t="u16"))


def stepping(step):
    nisa.nc_matmul(ps(4, 8), sb(4, 4), sb(4, 16).ap([[16, 4], [step, 8]], offset=7))


def three_columns_from(column):
    return ps(8, 8, t="bf16")[:, column : column + 3]


def narrow_product(column):
    nisa.nc_matmul(three_columns_from(column), sb(4, 8, t="bf16"), sb(4, 3, t="bf16"))


def quantized_groups(pitch):
    nisa.quantize_mx(sb(32, 2, t="float8_e4m3fn_x4"), sb(32, 2, pitch, t="bf16")[:, :, 0:4], sb(32, 2, t="u8"))


def double_row(stationary_pitch=16, moving_pitch=16, columns=4):
    inputs = [sb(8, 2, pitch, t="f8e5m2")[:, :, :columns] for pitch in (stationary_pitch, moving_pitch)]
    nisa.nc_matmul(ps(columns, columns), *inputs, perf_mode=nisa.matmul_perf_mode.double_row)


test_double_row = rules(
    rule("double-row-step", lambda pitch: double_row(stationary_pitch=pitch), 4, 16, "stationary"),
    rule("double-row-step", lambda pitch: double_row(moving_pitch=pitch), 24, 48, "step of 24", **TRN3),
    rule("double-row-step", lambda pitch: double_row(pitch, pitch, columns=1), 1, 32, "step of 1,"),
)

test_reports_of_single_projects = rules(
    rule("dma-index-partition", lambda start: nisa.dma_copy(sb(16, 8, t="bf16"), indices_from(start)), 32, 0),
    rule("dma-index-partition", lambda start: nisa.dma_copy(indices_from(start), sb(16, 8, t="bf16")), 1, 0),
    rule("dma-index-partition", lambda start: nisa.dma_transpose(sb(8, 16, t="bf16"), indices_from(start)), 16, 0),
    rule("dma-index-partition", add_gathered, 32, 0, "starts at partition 32"),
    rule("dma-transpose-partition", lambda start: transposed_to(start, 16), 16, 96, "0, 32, 64 or 96"),
    rule("dma-transpose-partition", lambda start: transposed_to(start, 64), 32, 64),
    rule("integer-dtypes-differ", lambda t: integer_sum(dst=t), "u32", "i32"),
    rule("integer-dtypes-differ", lambda t: integer_sum(second=t), "u32", "i16", **TRN1),
    rule("integer-dtypes-differ", lambda memory: integer_sum(second="u32", memory=memory), sb, ps),
    rule("topk-odd-width", largest, 5, 6),
    rule("gather-single-element", gathered_from, 1, 2),
    rule("matmul-negative-step", stepping, -1, 1),
    rule("matmul-alignment", lambda n: nisa.nc_transpose(three_columns_from(n), sb(3, 8, t="bf16")), 3, 4, "byte 6"),
    rule("matmul-alignment", narrow_product, 1, 2, **TRN3),
    rule("quantize-pattern", quantized_groups, 5, 6, "odd step 5", **TRN3),
    rule("register-store-on-chip", saved, sb, private, **TRN1),
    rule("match-replace-positions", replaced, True, False, **TRN1),
    rule("gpsimd-comparison", lambda op: compared(op=op), nl.equal, nl.multiply),
    rule("gpsimd-comparison", lambda t: compared(t, nl.less), "bf16", "i32", **TRN3),
    rule("int32-scalar-multiply", lambda t: by_constant(t), "i32", "f32", **TRN1),
    rule("int32-scalar-multiply", lambda op: by_constant(op=op, op1=nl.add, operand1=1), nl.multiply, nl.add, **TRN1),
    rule("indexed-dma-within-hbm", lambda memory: nisa.dma_copy(memory(4, 8), rows()), hbm, sb),
    rule("indexed-dma-within-hbm", lambda memory: nisa.dma_copy(rows(), memory(4, 8)), private, sb),
    rule("dma-partition-span", lambda n: nl.load(long_rows(128, n)), 1 << 23, (1 << 23) - 128, "4,294,967,296 bytes"),
    rule("dma-partition-span", lambda n: nl.store(long_rows(n, 1 << 24), sb(n, 8)), 65, 64),
    rule("dma-partition-span", lambda n: nisa.dma_compute(sb(n, 8), [long_rows(n, 1 << 23)], nl.add), 128, 64),
    rule("exchange-shapes-differ", lambda shape: exchanged(nisa.sendrecv, shape, 0), (4, 4, 2), (4, 2, 1, 4), lnc=2),
    rule("exchange-shapes-differ", lambda to: exchanged(nisa.sendrecv_compute, to, nl.add), (4, 8), (4, 2, 4), lnc=2),
    rule("accumulate-mixed", flagged_matmuls, (None, True), (False, True), "sets `accumulate`"),
    rule("accumulate-mixed", flagged_matmuls, (False, True, None), (None, None, None), "leaves `accumulate` unset"),
    rule("accumulate-mixed", lambda width: flagged_matmuls((False, None), (0, 1), width), 256, 512),
    rule("accumulate-shared-bank", lambda width: sums_in_turn(width), 256, 512, **TRN1),
    rule("accumulate-shared-bank", lambda terms: sums_in_turn(terms=terms), 2, 1, **TRN1),
)


def static_load(x):
    nisa.dma_copy(sb(32, 16, t="bf16"), x, dge_mode=nisa.dge_mode.none)


def static_store(x):
    nisa.dma_copy(x, sb(32, 16, t="bf16"), dge_mode=nisa.dge_mode.none)


def transposed_on_chip(x):
    nisa.nc_transpose(ps(16, 32, t="bf16"), nl.load(x))


@pytest.mark.parametrize("role", ["argument", "result", "scratch"])
@pytest.mark.parametrize("is_in_loop", [True, False])
@pytest.mark.parametrize(
    ("access", "is_static"),
    [
        (static_load, True),
        (static_store, True),
        (nl.load, False),
        (nl.load_transpose2d, True),
        (lambda x: nisa.dma_transpose(sb(16, 32, t="bf16"), x), True),
        (lambda x: nisa.dma_transpose(sb(16, 16, t="bf16"), x[0:16]), False),
        (lambda x: nisa.dma_transpose(sb(16, 16, t="bf16"), x[0:16], dge_mode=nisa.dge_mode.hwdge), False),
        (transposed_on_chip, False),
    ],
)
def test_a_static_dma_in_a_device_loop_may_use_only_scratch(role, is_in_loop, access, is_static):
    def kernel(argument):
        tensors = {"argument": argument, "result": hbm(32, 16, t="bf16"), "scratch": private(32, 16, t="bf16")}
        nisa.dma_copy(tensors["result"], argument)

        def body(_):
            access(tensors[role])

        if is_in_loop:
            nl.fori_loop(0, 4, body)
        else:
            body(0)
        return tensors["result"]

    found = judged(traced(kernel, nki_compiler.TensorSpec((32, 16), "bfloat16")))
    assert [each.code for each in found] == ["static-dma-in-loop"] * (is_static and is_in_loop and role != "scratch")
    assert all(f"the {role} " in each.message for each in found)


@pytest.mark.parametrize("body", [by_constant, sums_in_turn])
def test_the_faults_of_trn1_are_not_reported_for_trn2(body):
    assert codes(body) == []


@pytest.mark.parametrize(("memory", "name"), [(ps, "PSUM"), (hbm, "HBM")])
def test_matmul_names_an_input_outside_sbuf_and_not_its_own_transpose(memory, name):
    errors = [each for each in verdict(lambda: nl.matmul(memory(64, 64), sb(64, 8))) if each.severity == "error"]
    assert [each.message for each in errors] == [f"nl.matmul: x is in {name}, but must be in SBUF"]


def test_the_trace_continues_after_an_indirect_dim_that_the_tensor_lacks():
    def body():
        nl.load(hbm(4, 64).ap([[64, 4], [1, 8]], scalar_offset=scalar(), indirect_dim=2))
        stage(nl.divide, 2.0)

    assert codes(body) == ["dynamic-access", "no-division"]
