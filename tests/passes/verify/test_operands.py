"""The generic rules that signatures state: memories, dtypes, partitions, shapes, bounds and engines."""

import nki.isa as nisa
import nki.language as nl
import pytest
from verdicts import codes, hbm, ps, rule, rules, sb, scalar, verdict

ENGINE = nisa.engine


def add(dst, first, second, **more):
    nisa.tensor_tensor(dst, first, second, nl.add, **more)


def fill(tile):
    nisa.memset(tile, 0)


def counted(tile, dim=1):
    pattern = [[8, 4], [1, 8]]
    pattern[dim][1] = nisa.register_alloc(2)
    return tile.ap(pattern)


def picked(width=16, index=None):
    return sb(32, 64).indirect(sb(32, 1, t="u16") if index is None else index, width)


test_memories = rules(
    rule("operand-memory", lambda m: nisa.tensor_copy(sb(4, 8), m(4, 8)), hbm, ps, "nisa.dma_copy"),
    rule("operand-memory", lambda m: fill(m(4, 8)), hbm, ps),
    rule("operand-memory", lambda m: nisa.iota(m(4, 8), [[1, 8]]), ps, sb, "PSUM"),
    rule("operand-memory", lambda m: nisa.dma_copy(m(4, 8), hbm(4, 8)), ps, sb),
    rule("operand-memory", lambda m: nisa.scalar_load(m(1, 1, t="i32")), ps, hbm),
    rule("operand-memory", lambda m: nl.device_print("x", m(1, 1)), ps, sb),
    rule("two-psum-inputs", lambda m: add(ps(4, 8), ps(4, 8), m(4, 8)), ps, sb),
)

test_partitions = rules(
    rule("too-many-partitions", lambda p: fill(sb(p, 8)), 129, 128, "129"),
    rule("too-many-partitions", lambda p: nisa.dma_copy(sb(p, 8), hbm(p, 8)), 256, 128),
    rule("too-many-partitions", lambda p: fill(sb(256, 8)[p : p + 32]), 128, 96),
    rule("partition-start", lambda p: fill(sb(128, 8)[p : p + 16]), 8, 96, "0, 32, 64 or 96"),
    rule("partition-start", lambda p: fill(sb(128, 8)[p : p + 32]), 40, 32),
    rule("partition-start", lambda p: fill(sb(128, 8)[p : p + 33]), 32, 64, "0 or 64"),
    rule("partition-start", lambda p: fill(sb(128, 8)[p : p + 65]), 32, 0),
    rule("partition-start", lambda p: fill(sb(4, 8, address=(p, 0))), 5, 32),
    rule("partition-start", lambda p: nisa.tensor_scalar(sb(1, 8), sb(1, 8), nl.add, sb(64, 1)[p : p + 1]), 5, 32),
    rule("partition-step", lambda step: fill(sb(8, 8).ap([[step, 4], [1, 8]])), 16, 8, "next partition is 8"),
    rule("partition-step", lambda step: fill(sb(8, 8).ap([[step, 1], [1, 8]])), 1, 8, "first step of 1"),
    rule("partition-step", lambda step: nisa.dma_copy(hbm(4, 8), sb(8, 8).ap([[step, 4], [1, 8]])), 16, 8),
    rule("partition-step", lambda step: nisa.dma_copy(hbm(4, 8), sb(8, 8)[::2].ap([[step, 4], [1, 8]])), 0, 16),
    rule("partition-step", lambda use: use(sb(8, 8)[::2]), fill, lambda rows: nisa.dma_copy(hbm(4, 8), rows)),
    rule("partition-step", lambda m: nisa.dma_copy(sb(4, 8), m(4, 8).ap([[0, 4], [1, 8]])), sb, hbm),
)

test_shapes = rules(
    rule("reduce-axis", lambda axis: nisa.tensor_reduce(sb(*[(1, 8), (4, 1)][axis]), nl.add, sb(4, 8), axis), 0, 1),
    rule("operand-partitions", lambda p: add(sb(4, 8), sb(4, 8), sb(p, 8)), 1, 4, "(1, 8)"),
    rule("operand-partitions", lambda p: nisa.activation(sb(4, 8), nl.exp, sb(4, 8), bias=sb(p, 1)), 1, 4),
    rule("operand-shape", lambda shape: add(sb(4, 8), sb(4, 8), sb(*shape)), (4, 1), (4, 2, 4), "nl.broadcast_to"),
    rule("operand-shape", lambda f: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, sb(4, f)), 8, 1),
    rule("pattern-rank", lambda n: add(*[sb(4, 3, 3, 3, 3)[:, :2, :2, :2, :n]] * 3), 2, 3),
    rule("access-out-of-bounds", lambda at: fill(sb(4, 8).ap([[8, 4], [1, 4]], at)), 5, 4, "5:9"),
    rule("access-out-of-bounds", lambda at: fill(sb(40, 8).ap([[8, 16], [1, 8]], at)), 256, 0, "32:48"),
    rule("access-out-of-bounds", lambda at: nisa.dma_copy(sb(1, 4), hbm(8).ap([[-1, 4]], at)), 2, 3),
)

test_dtypes = rules(
    rule("operand-dtype", lambda t: fill(sb(4, 8, t=t)), "i64", "i32", "64-bit"),
    rule("operand-dtype", lambda t: nisa.reciprocal(sb(4, 8), sb(4, 8, t=t)), "f8e5m2_x4", "f8e5m2"),
    rule("operand-dtype", lambda t: nisa.tensor_copy(sb(4, 8, t=t), sb(4, 8, t="f8e5m2_x4")), "f32", "f8e5m2_x4"),
)

test_engines = rules(
    rule("engine-cannot", lambda m: nisa.memset(m(4, 8), 0, engine=ENGINE.gpsimd), ps, sb, "PSUM"),
    rule("engine-cannot", lambda e: add(sb(4, 8), sb(4, 8), sb(4, 8), engine=e), ENGINE.scalar, ENGINE.gpsimd),
    rule("engine-cannot", lambda m: nisa.tensor_tensor(sb(4, 8), m(4, 8), sb(4, 8), nl.power), ps, sb),
    rule(
        "engine-cannot",
        lambda e: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.power, engine=e),
        ENGINE.vector,
        ENGINE.gpsimd,
    ),
    rule("engine-cannot", lambda e: add(*[counted(sb(4, 8))] * 3, engine=e), ENGINE.gpsimd, ENGINE.vector),
)

test_run_time_patterns = rules(
    rule("dynamic-access", lambda dim: add(*[counted(sb(4, 8), dim)] * 3), 0, 1),
    rule("dynamic-access", lambda dim: nisa.dma_copy(sb(2, 8), counted(hbm(4, 8), dim)), 1, 0),
    rule("dynamic-access", lambda view: fill(view(sb(4, 8))), counted, lambda tile: tile),
    rule("dynamic-access", lambda n: add(sb(32, 16), *[picked(), sb(32, 16)][::n]), -1, 1, target="trn3"),
    rule("index-tile", lambda p: nisa.tensor_copy(sb(32, 16), picked(index=sb(p, 1, t="u16"))), 16, 32, target="trn3"),
)

ON_TRN1 = {
    "an offset": lambda: nisa.tensor_copy(sb(4, 2), sb(4, 8)[:, nl.ds(scalar(), 2)]),
    "hwdge": lambda: nisa.dma_copy(sb(4, 8), hbm(4, 8), dge_mode=nisa.dge_mode.hwdge),
    "a copy on Scalar": lambda: nisa.tensor_copy(sb(4, 8), sb(4, 8), engine=ENGINE.scalar),
    "floats on GpSimd": lambda: add(sb(4, 8), sb(4, 8), sb(4, 8), engine=ENGINE.gpsimd),
    "a constant bias": lambda: nisa.activation(sb(4, 8), nl.exp, sb(4, 8), bias=1.0),
    "reciprocal with a bias": lambda: nisa.activation(sb(4, 8), nl.reciprocal, sb(4, 8), bias=sb(4, 1)),
    "copy with a bias tile": lambda: nisa.activation(sb(4, 8), nl.copy, sb(4, 8), bias=sb(4, 1)),
    "the same with a sum": lambda: nisa.activation_reduce(sb(4, 8), nl.copy, sb(4, 8), nl.add, sb(4, 1), bias=sb(4, 1)),
    "a transposing DMA from SBUF": lambda: nisa.dma_transpose(sb(8, 4), sb(4, 8)),
    "float8_e4m3fn": lambda: nisa.tensor_copy(sb(4, 8), sb(4, 8, t="f8e4m3fn")),
    "a float constant on GpSimd": lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, 1.0, engine=ENGINE.gpsimd),
    "rng on GpSimd": lambda: nisa.rng(sb(4, 8, t="u32"), engine=ENGINE.gpsimd),
    "nonzero_with_count": lambda: nisa.nonzero_with_count(sb(4, 9, t="i32"), sb(4, 8)),
    "a 16-bit transpose": lambda: nisa.nc_transpose(ps(8, 4, t="bf16"), sb(4, 8, t="bf16")),
    "double_row": lambda: nisa.nc_matmul(
        ps(16, 16), *[sb(8, 2, 16, t="f8e5m2")] * 2, perf_mode=nisa.matmul_perf_mode.double_row
    ),
    "narrow tiles": lambda: nisa.nc_matmul(ps(4, 4), sb(8, 4), sb(8, 4), tile_position=(0, 0), tile_size=(32, 32)),
    "a gathered transpose": lambda: nisa.dma_transpose(
        sb(8, 16, t="f16"), hbm(64, 8, t="f16").ap([[8, 16], [1, 8]], vector_offset=sb(16, 1, t="u32"))
    ),
}
ON_TRN2 = {
    "priority": lambda: nisa.dma_copy(sb(4, 8), hbm(4, 8), priority=1),
    "indirect": lambda: nisa.tensor_copy(sb(32, 16), picked()),
    "abs_max": lambda: nisa.tensor_tensor(sb(4, 8), sb(4, 8), sb(4, 8), nl.abs_max),
    "a float8_e4m3fn product": lambda: nisa.nc_matmul(ps(8, 8), *[sb(4, 8, t="f8e4m3fn")] * 2),
    "square as an operator": lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.square, None),
    "relu as a second operator": lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.add, 1.0, op1=nl.relu),
    "relu before a reduction": lambda: nisa.tensor_scalar_reduce(sb(4, 8), sb(4, 8), nl.relu, None, nl.add, sb(4, 1)),
    "square before a tile": lambda: nisa.scalar_tensor_tensor(sb(4, 8), sb(4, 8), nl.square, 0, nl.add, sb(4, 8)),
    "square before a scan": lambda: nisa.tensor_scalar_cumulative(sb(4, 8), sb(4, 8), nl.square, nl.add, 0),
    "prelu": lambda: nisa.activation(sb(4, 8), nl.prelu, sb(4, 8)),
    "prelu with a sum": lambda: nisa.activation_reduce(sb(4, 8), nl.prelu, sb(4, 8), nl.add, sb(4, 1)),
    "a bfloat16 product": lambda: nisa.nc_matmul(ps(8, 8, t="bf16"), sb(4, 8), sb(4, 8)),
    "exponential": lambda: nisa.exponential(sb(4, 8), sb(4, 8)),
    "activations on GpSimd": lambda: nisa.activation(sb(4, 8), nl.log1p, sb(4, 8), engine=ENGINE.gpsimd),
    "subtraction on Scalar": lambda: nisa.tensor_scalar(sb(4, 8), sb(4, 8), nl.subtract, 1, engine=ENGINE.scalar),
    "Vector's generator": lambda: nisa.rand_get_state(sb(4, 24, t="u32"), engine=ENGINE.vector),
}


@pytest.mark.parametrize(
    ("body", "checked", "able"),
    [pytest.param(body, "trn1", "trn2", id=name) for name, body in ON_TRN1.items()]
    + [pytest.param(body, "trn2", "trn3", id=name) for name, body in ON_TRN2.items()],
)
def test_a_target_limit_names_the_checked_target_and_the_first_capable_one(body, checked, able):
    (found,) = verdict(body, target=checked)
    assert found.code == "target-limit" and checked in found.message and f"{able} is the first" in found.help
    assert codes(body, target=able) == []


def test_trn1_adds_int32_on_gpsimd():
    assert codes(lambda: add(*[sb(4, 8, t="i32")] * 3, engine=ENGINE.gpsimd), target="trn1") == []


def test_independent_errors_of_one_instruction_are_all_reported():
    found = codes(lambda: nisa.tensor_tensor(sb(64, 8)[8:12], ps(4, 8), ps(4, 8), nl.divide))
    assert sorted(found) == ["no-division", "partition-start", "two-psum-inputs"]


def test_an_error_in_an_unrolled_loop_is_reported_once_with_tensor_names():
    def body():
        total = nl.ndarray((4, 8), nl.float32)
        bias = nl.ndarray((4, 1), nl.float32)
        for _ in range(1000):
            nisa.tensor_tensor(total, total, bias, nl.add)

    (found,) = verdict(body)
    assert "data2 `bias` has shape (4, 1) and dst `total` has (4, 8)" in found.message
