"""The rules that are specific to individual Vector, Scalar and GpSimd instructions."""

import nki.isa as nisa
import nki.language as nl
import pytest
from verdicts import codes, ps, rule, rules, sb

CMD = nisa.reduce_cmd
TRN3 = {"target": "trn3"}


def t8(t="f32"):
    return sb(16, 8, t=t)


def vec(t="f32"):
    return sb(16, 1, t=t)


def scale(op0, operand0, t="f32", **more):
    nisa.tensor_scalar(t8(t), t8(t), op0, operand0, **more)


def fused(op0=nl.add, op1=nl.add, memory=sb, **more):
    nisa.scalar_tensor_tensor(t8(), ps(16, 8), op0, 1.0, op1, memory(16, 8), **more)


def activate(op=nl.exp, **more):
    nisa.activation(t8(), op, t8(), **more)


def activate2(op0=nl.multiply, op1=nl.add, imm0=1.0, imm1=1.0, **more):
    nisa.activate2(t8(), nl.exp, t8(), imm0, imm1, op0, op1, **more)


def ranged(op=nl.less, t="f32", bound="f32", **more):
    nisa.range_select(t8(), t8(t), op, nl.less, vec(bound), vec(), **more)


def scaled_sum(op0=nl.add, operand0=1.0, fold=nl.add, **more):
    nisa.tensor_scalar_reduce(t8(), t8(), op0, operand0, fold, vec(), **more)


def running(op0=nl.add, op1=nl.add, t="f32", **more):
    nisa.tensor_scalar_cumulative(t8(), t8(t), op0, op1, 1.0, **more)


def scan(op=nl.add, memory=sb):
    nisa.tensor_tensor_scan(t8(), ps(16, 8), memory(16, 8), 0.0, op, nl.add)


def top(p=16, k=8, n=64, t="bf16"):
    nisa.topk(sb(p, k, t="bf16"), sb(p, k, t="u32"), sb(p, 4, t=t), n)


def local(p=16, f=16, t="u16", **more):
    nisa.local_gather(sb(p, f), sb(p, 64), sb(p, 1, t=t), **more)


def shuffle(mask=(0,) * 32, start=0):
    nisa.nc_stream_shuffle(sb(64, 8), sb(128, 8)[start : start + 1], list(mask))


@pytest.mark.parametrize("op", [nl.divide, nl.mod, nl.fmod])
@pytest.mark.parametrize(
    "body",
    [
        lambda op: nisa.tensor_tensor(t8(), t8(), t8(), op),
        lambda op: scale(op, 2.0),
        lambda op: scale(nl.add, 2.0, op1=op, operand1=vec()),
        lambda op: nisa.tensor_reduce(vec(), op, t8(), 1),
        lambda op: fused(op1=op),
        lambda op: op(t8(), t8()),
        fused,
        scaled_sum,
        running,
        scan,
        activate,
    ],
)
def test_no_instruction_divides(body, op):
    assert codes(body, op) == ["no-division"]


test_elementwise = rules(
    rule("option-value", lambda value: nisa.memset(t8("i32"), value), 2.5, 2.0),
    rule("option-value", lambda value: nisa.memset(t8("f8e5m2_x4"), value), 1, 0, **TRN3),
    rule("operator-unsupported", lambda op: nisa.tensor_tensor(t8(), t8(), t8(), op), nl.exp, nl.less, "activation"),
    rule("operand-dtype", lambda t: nisa.tensor_tensor(t8(t), t8(t), t8(t), nl.bitwise_or), "f32", "u8"),
    rule("operand-dtype", lambda t: scale(nl.add, vec(t)), "f16", "f32", "float32"),
    rule("operand-dtype", lambda op: scale(op, vec("i32"), "i32"), nl.add, nl.left_shift),
    rule("operand-dtype", lambda t: scale(nl.add, 1, op1=nl.add, operand1=vec(t)), "bf16", "f32"),
    rule("operand-dtype", lambda t: scale(nl.bitwise_and, 1, t), "f32", "i32"),
    rule("option-value", lambda value: scale(nl.bitwise_and, value, "u32"), 1.5, 2**32 - 1),
    rule("option-value", lambda value: scale(nl.abs, value), 2.0, None),
    rule("option-value", lambda value: scale(nl.add, value), None, 0),
    rule("option-value", lambda op: scale(nl.add, 1, op1=op, operand1=1), None, nl.add),
    rule("operator-unsupported", lambda op: scale(nl.add, 1, "i32", op1=op, operand1=1), nl.bitwise_or, nl.maximum),
    rule("operator-unsupported", lambda op: fused(op), nl.bitwise_or, nl.subtract),
    rule("operator-unsupported", lambda op: fused(reduce_op=op), nl.maximum, nl.add),
    rule("option-value", lambda command: fused(reduce_cmd=command), CMD.idle, CMD.reset_reduce),
    rule("two-psum-inputs", lambda m: fused(memory=m), ps, sb),
    rule("operand-shape", lambda pattern: nisa.iota(t8(), pattern), [[1, 4]], [[0, 2], [1, 4]]),
    rule("option-value", lambda count: nisa.iota(t8(), [[1, 1]] * count + [[1, 8]]), 4, 3),
    rule("option-value", lambda offset: nisa.iota(t8(), [[1, 8]], offset), 2**31, -(2**31)),
)

test_activations = rules(
    rule("operator-unsupported", lambda op: activate(op), nl.cos, nl.sin, "nl.cos(tile)"),
    rule("engine-cannot", lambda op: activate(op), nl.log1p, nl.log),
    rule("engine-cannot", lambda op: activate(op, engine=nisa.engine.gpsimd), nl.tanh, nl.exp, **TRN3),
    rule("engine-cannot", lambda op: activate(reduce_op=op, engine=nisa.engine.gpsimd), nl.add, None, **TRN3),
    rule("option-value", lambda engine: activate(engine=engine), nisa.engine.unknown, nisa.engine.scalar),
    rule("option-value", lambda command: activate(reduce_op=nl.add, reduce_cmd=command), CMD.load_reduce, CMD.reset),
    rule("operand-dtype", lambda t: activate(scale=vec(t)), "bf16", "f32"),
    rule("operand-dtype", lambda t: activate(bias=vec(t)), "tf32", "bf16"),
    rule("operator-unsupported", lambda op: nisa.activation_reduce(t8(), nl.exp, t8(), op, vec()), nl.maximum, nl.add),
    rule("operator-unsupported", lambda op: activate2(op), nl.add, nl.multiply, **TRN3),
    rule("operator-unsupported", lambda op: activate2(reduce_op=op), nl.multiply, nl.abs_max, **TRN3),
    rule("option-value", lambda op: activate2(op1=op, reverse1=True), nl.bypass, nl.subtract, **TRN3),
    rule("operand-dtype", lambda t: activate2(imm0=vec("f16"), imm1=vec(t)), "f32", "f16", **TRN3),
    rule("operand-dtype", lambda t: nisa.exponential(t8(t), t8()), "u32", "i32", **TRN3),
    rule("option-value", lambda command: nisa.exponential(t8(), t8(), reduce_cmd=command), CMD.reset, CMD.idle, **TRN3),
    rule("option-value", lambda start: nisa.exponential(t8(), t8(), reduce_init=start), 1.0, 0.0, **TRN3),
)

test_selection = rules(
    rule("operator-unsupported", lambda op: nisa.affine_select(t8(), [[1, 8]], 0, t8(), 0.0, op), nl.add, nl.less),
    rule("operand-shape", lambda count: nisa.affine_select(t8(), [[1, count]], 0, t8(), 0.0), 4, 8),
    rule("operator-unsupported", lambda op: ranged(op), nl.not_equal, nl.equal),
    rule("operator-unsupported", lambda op: ranged(reduce_op=op), nl.add, nl.maximum),
    rule("operand-dtype", lambda t: ranged(t=t), "i32", "bf16"),
    rule("operand-dtype", lambda t: ranged(bound=t), "i32", "f32"),
    rule("option-value", lambda fill: ranged(on_false_value=fill), 0.0, -3.4028234663852886e38),
    rule("option-value", lambda start: ranged(range_start=start), 2**24 - 7, 2**24 - 8),
    rule("operand-dtype", lambda t: nisa.select_reduce(t8(), t8(t), t8(), 0.0), "u32", "i16"),
    rule("operand-dtype", lambda t: nisa.select_reduce(t8(), t8("u8"), t8(t), 0.0), "i32", "i16"),
    rule("two-psum-inputs", lambda m: nisa.select_reduce(t8(), m(16, 8, t="u8"), ps(16, 8), 0.0), ps, sb),
    rule("operand-dtype", lambda t: nisa.tensor_copy_predicated(t8(), t8(), t8(t)), "i32", "u32"),
    rule("operand-dtype", lambda t: nisa.tensor_copy_predicated(t8(), t8(t), t8("u8")), "f16", "f32"),
    rule("option-value", lambda value: nisa.tensor_copy_predicated(t8("i32"), value, t8("u8")), 0.5, 1),
    rule("option-value", lambda src: nisa.tensor_copy_predicated(t8(), src(), t8("u8"), True), t8, float),
    rule("two-psum-inputs", lambda m: nisa.tensor_copy_predicated(t8(), ps(16, 8), m(16, 8, t="u8")), ps, sb),
)

test_reductions = rules(
    rule("reduce-axis", lambda axis: nisa.tensor_reduce(vec(), nl.add, t8(), axis), 0, 1, "tensor_partition_reduce"),
    rule("reduce-axis", lambda axis: nisa.tensor_reduce(sb(4, 2), nl.add, sb(4, 2, 2, 2), axis), (1, 3), (2, 3)),
    rule("operand-shape", lambda f: nisa.tensor_reduce(sb(4, f), nl.add, sb(4, 2, 3), 2), 1, 2),
    rule("operator-unsupported", lambda op: nisa.tensor_reduce(vec(), op, t8(), 1), nl.less, nl.subtract),
    rule("option-value", lambda op: nisa.tensor_reduce(vec("i32"), op, t8("i32"), 1, True), nl.bitwise_or, nl.add),
    rule("operator-unsupported", lambda op: nisa.tensor_partition_reduce(sb(1, 8), op, t8()), nl.minimum, nl.max),
    rule("operand-shape", lambda p: nisa.tensor_partition_reduce(sb(p, 8), nl.add, t8()), 16, 1),
    rule("operator-unsupported", lambda op: scaled_sum(fold=op), nl.subtract, nl.multiply),
    rule("operand-dtype", lambda t: scaled_sum(operand0=vec(t)), "f16", "f32"),
    rule("option-value", lambda reverse: scaled_sum(reverse0=reverse), True, False),
    rule("option-value", lambda start: scaled_sum(reduce_cmd=CMD.load_reduce, reduce_init=start), None, 0.0),
    rule("option-value", lambda command: scaled_sum(reduce_cmd=command), CMD.idle, CMD.reset_reduce),
    rule("operand-dtype", lambda t: running(t=t), "i32", "i16"),
    rule("operator-unsupported", lambda op: running(op1=op), nl.equal, nl.subtract),
    rule("operator-unsupported", lambda op: scan(op), nl.abs, nl.multiply),
    rule("two-psum-inputs", lambda m: scan(memory=m), ps, sb),
    rule("operand-size", lambda f: nisa.bn_stats(sb(4, 6), sb(4, f)), 513, 512),
    rule("operand-shape", lambda f: nisa.bn_stats(sb(4, f), sb(4, 8)), 3, 6),
    rule("operand-size", lambda f: nisa.bn_aggr(sb(4, 2), sb(4, f)), 8, 9),
    rule("operand-shape", lambda f: nisa.bn_aggr(sb(4, f), sb(4, 6)), 3, 2),
)

test_search = rules(
    rule("operand-size", lambda f: nisa.max8(t8(), sb(16, f)), 7, 8),
    rule("operand-size", lambda f: nisa.nc_find_index8(t8("u32"), sb(16, f), t8()), 16385, 16384),
    rule("operand-shape", lambda f: nisa.max8(sb(16, f), t8()), 4, 8),
    rule("operand-dtype", lambda t: nisa.nc_find_index8(t8(t), t8(), t8()), "i32", "u16"),
    rule("operand-shape", lambda f: nisa.nc_match_replace8(t8(), t8(), sb(16, f), 0.0), 4, 8),
    rule("operand-shape", lambda f: nisa.nc_match_replace8(t8(), t8(), t8(), 0.0, sb(16, f, t="u32")), 4, 8),
    rule("operand-dtype", lambda t: top(t=t), "f32", "bf16"),
    rule("operand-size", lambda p: top(p), 8, 32),
    rule("operand-size", lambda k: top(k=k), 65, 64),
    rule("operand-size", lambda n: top(n=n), 65, 64),
    rule("option-value", lambda n: top(k=4, n=n), 7, 8),
    rule("operand-shape", lambda f: nisa.nonzero_with_count(sb(16, f, t="i32"), t8()), 8, 9),
    rule("operand-size", lambda p: nisa.sequence_bounds(sb(p, 2, 8), sb(p, 8)), 2, 1),
    rule("operand-shape", lambda n: nisa.sequence_bounds(sb(1, n, 8), sb(1, 8)), 1, 2),
)

test_gathers = rules(
    rule("operand-dtype", lambda t: nisa.nc_n_gather(t8(), t8(), t8(t)), "i32", "u32"),
    rule("operand-dtype", lambda t: nisa.nc_n_gather(t8(t), t8(), t8("u32")), "f16", "f32"),
    rule("operand-partitions", lambda p: nisa.nc_n_gather(t8(), sb(p, 99), t8("u32")), 8, 16),
    rule("operand-shape", lambda f: nisa.nc_n_gather(sb(16, f), sb(16, 99), t8("u32")), 99, 8),
    rule("operand-memory", lambda m: nisa.nc_n_gather(t8(), m(16, 8), t8("u32")), ps, sb),
    rule("operand-dtype", lambda t: local(t=t), "u32", "u16"),
    rule("operand-size", lambda p: local(p), 24, 32),
    rule("operand-size", lambda count: local(f=count, num_valid_indices=count), 17, 5),
    rule("option-value", lambda run: local(f=16 * run, num_elem_per_idx=run), 3, 4),
    rule("operand-shape", lambda f: local(f=f), 1, 16),
    rule("option-value", lambda count: shuffle([0] * count), 16, 32),
    rule("option-value", lambda entry: shuffle([entry] * 32), 32, 255),
    rule("partition-start", lambda start: shuffle(start=start), 32, 64),
)

test_randomness = rules(
    rule("operand-dtype", lambda t: nisa.rng(t8(t)), "f32", "i8"),
    rule("option-value", lambda highest: nisa.rand2(t8(), 1.0, highest), 1.0, 2.0, **TRN3),
    rule("operand-dtype", lambda t: nisa.dropout(t8(t), t8(), 0.5), "f16", "f32"),
    rule("operand-dtype", lambda t: nisa.dropout(t8(t), t8(t), vec("f16")), "i32", "f32"),
    rule("operand-shape", lambda p: nisa.set_rng_seed(sb(p, 1, t="u32")), 2, 1),
    rule("operand-dtype", lambda t: nisa.set_rng_seed(sb(1, 1, t=t)), "u16", "u32"),
    rule("operand-shape", lambda f: nisa.rand_set_state(sb(16, f, t="u32")), 24, 6),
    rule("engine-cannot", lambda m: nisa.rand_get_state(m(16, 6, t="u32")), ps, sb),
)
