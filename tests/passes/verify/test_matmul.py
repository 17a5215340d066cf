"""The rules of matmuls, transposes and MX, and the warnings about accumulation in PSUM."""

import nki.isa as nisa
import nki.language as nl
from verdicts import codes, ps, rule, rules, sb

DOUBLE = nisa.matmul_perf_mode.double_row
TRN3 = {"target": "trn3"}


def matmul(k=8, m=4, n=16, types=("f32", "f32", "f32"), **more):
    nisa.nc_matmul(ps(m, n, t=types[0]), sb(k, m, t=types[1]), sb(k, n, t=types[2]), **more)


def double_row(t="f8e4m3", depth=2, **more):
    nisa.nc_matmul(ps(4, 16), sb(8, depth, 16, t=t)[:, :, :4], sb(8, depth, 16, t=t), perf_mode=DOUBLE, **more)


def tiled(position, size, start=(0, 0)):
    tile = sb(128, 64)[start[0] : start[0] + 64]
    nisa.nc_matmul(ps(128, 64)[start[1] : start[1] + 64], tile, tile, tile_position=position, tile_size=size)


def matmul_into(dst, **more):
    nisa.nc_matmul(dst, sb(8, dst.shape[0]), sb(8, dst.shape[1]), **more)


def mx(k=32, m=4, t="f8e5m2_x4", scale=lambda k, f: sb(k, f, t="u8"), **more):
    nisa.nc_matmul_mx(ps(m, 8), sb(k, m, t=t), sb(k, 8, t=t), scale(k, m), scale(k, 8), **more)


def quantize(p=32, f=8, t="bf16", packed=2, scales=2):
    nisa.quantize_mx(sb(p, packed, t="f8e5m2_x4"), sb(p, f, t=t), sb(p, scales, t="u8"))


def interleaved(order, width=8):
    tile, begun = ps(4, 2, width), set()
    for half in order:
        matmul_into(tile[:, half], accumulate=half in begun)
        begun.add(half)


def accumulate(fill, *flags):
    tile = ps(4, 8)
    if fill:
        nisa.memset(tile, 0)
    for flag in flags:
        matmul_into(tile, accumulate=flag)


test_matmuls = rules(
    rule("operand-memory", lambda m: nisa.nc_matmul(m(4, 4), sb(8, 4), sb(8, 4)), sb, ps),
    rule("operand-memory", lambda m: nisa.nc_matmul(ps(4, 4), sb(8, 4), m(8, 4)), ps, sb),
    rule("operand-partitions", lambda k: nisa.nc_matmul(ps(4, 4), sb(8, 4), sb(k, 4)), 4, 8),
    rule("operand-shape", lambda shape: nisa.nc_matmul(ps(*shape), sb(8, 4), sb(8, 6)), (6, 4), (4, 2, 3), "(4, 6)"),
    rule("too-many-partitions", lambda k: matmul(k=k), 256, 128),
    rule("matmul-size", lambda m: matmul(m=m), 256, 128),
    rule("matmul-size", lambda n: matmul(n=n), 513, 512, "trn3 is the first"),
    rule("matmul-size", lambda t: matmul(n=8192, types=(t, "f16", "f16")), "f32", "bf16", **TRN3),
    rule("matmul-bank", lambda at: matmul_into(ps(4, 1024)[:, at : at + 512]), 256, 512),
    rule("operand-dtype", lambda t: matmul(types=(t, "f32", "f32")), "f16", "f32"),
    rule("operand-dtype", lambda t: matmul(types=("f32", t, t)), "i8", "f8e5m2"),
    rule("operand-dtype", lambda t: matmul(types=("f32", "f32", t)), "bf16", "f32"),
    rule("operand-dtype", lambda t: double_row(t), "f16", "f8e4m3"),
    rule("operand-shape", lambda depth: double_row(depth=depth), 1, 2),
)

test_tiling = rules(
    rule("matmul-tiling", lambda size: tiled((0, 0), size), (), (64, 64)),
    rule("matmul-tiling", lambda size: tiled((0, 0), size), (96, 64), (128, 64)),
    rule("matmul-tiling", lambda size: tiled((0, 0), size), (32, 64), (64, 64)),
    rule("matmul-tiling", lambda size: tiled((64, 0), size, (64, 0)), (128, 64), (64, 64)),
    rule("matmul-tiling", lambda start: tiled((0, 64), (64, 64), start), (0, 0), (0, 64)),
    rule("matmul-tiling", lambda size: double_row(tile_position=(0, 0), tile_size=size), (64, 64), (64, 128)),
)

test_transposes = rules(
    rule("operand-shape", lambda shape: nisa.nc_transpose(ps(*shape), sb(4, 8)), (4, 8), (8, 4)),
    rule("operand-dtype", lambda t: nisa.nc_transpose(ps(8, 4, t=t), sb(4, 8, t="f16")), "f32", "f16", "trn2"),
    rule("operand-dtype", lambda m: nisa.nc_transpose(m(8, 4), sb(4, 8, t="f16")), sb, ps, target="trn1"),
    rule("operand-dtype", lambda t: matmul(8, 4, 8, (t, "f16", "f16"), is_transpose=True), "f32", "f16"),
    rule("engine-cannot", lambda m: nisa.nc_transpose(m(64, 4), sb(4, 64)), sb, ps, "32 x 32"),
    rule("engine-cannot", lambda m: nisa.nc_transpose(m(8, 4), sb(4, 8), nisa.engine.tensor), sb, ps),
    rule("engine-cannot", lambda f: nisa.nc_transpose(ps(f, 4), ps(4, f)), 33, 32),
    rule("too-many-partitions", lambda f: nisa.nc_transpose(ps(f, 4), sb(4, f)), 256, 128),
    rule("pattern-rank", lambda n: nisa.nc_transpose(ps(8, 2, n)[:, :, :2], sb(4, 8)), 3, 2),
)

test_mx = rules(
    rule("operand-dtype", lambda t: mx(t=t), "u32", "f4e2m1fn_x4", **TRN3),
    rule("operand-size", lambda k: mx(k), 48, 64, **TRN3),
    rule("operand-size", lambda m: mx(m=m), 3, 2, **TRN3),
    rule("operand-shape", lambda p: mx(128, scale=lambda k, f: sb(p, f, t="u8")), 16, 128, **TRN3),
    rule("partition-start", lambda p: mx(scale=lambda k, f: sb(32, f, t="u8")[p : p + 4]), 2, 12, **TRN3),
    rule("matmul-tiling", lambda size: mx(m=66, tile_position=(0, 0), tile_size=size), (32, 64), (32, 128), **TRN3),
    rule("matmul-tiling", lambda m: mx(m=m, tile_position=(0, 0), tile_size=(32, 128)), 64, 66, "more than", **TRN3),
    rule("operand-dtype", lambda t: quantize(t=t), "f32", "f16", **TRN3),
    rule("operand-size", lambda p: quantize(p), 16, 32, **TRN3),
    rule("operand-size", lambda f: quantize(f=f), 9, 8, **TRN3),
    rule("operand-shape", lambda f: quantize(packed=f), 8, 2, **TRN3),
    rule("operand-shape", lambda f: quantize(scales=f), 1, 2, **TRN3),
)

test_accumulation = rules(
    rule("accumulate-onto-fill", lambda first: accumulate(True, first, True), True, False, "memset"),
    rule("accumulate-unwritten", lambda first: accumulate(False, first, True), True, False),
    rule("accumulate-interleaved", lambda order: interleaved(order), (0, 1, 0, 1), (0, 0, 1, 1)),
    rule("accumulate-interleaved", lambda width: interleaved((0, 1, 0, 1), width), 256, 512),
)


def test_trn3_can_accumulate_onto_a_memset():
    assert codes(accumulate, True, True, **TRN3) == []


def test_a_second_output_in_psum_counts_as_a_fill():
    def body():
        total = ps(4, 1)
        nisa.tensor_scalar_reduce(sb(4, 8), sb(4, 8), nl.add, 1.0, nl.add, total)
        matmul_into(total, accumulate=True)

    assert codes(body) == ["accumulate-onto-fill"]
    assert codes(body, **TRN3) == []


def test_accumulation_groups_on_different_partitions_may_interleave():
    def body():
        tile = ps(64, 8)
        for start in (0, 32, 0, 32):
            matmul_into(tile[nl.ds(start, 32)])

    assert codes(body) == []
