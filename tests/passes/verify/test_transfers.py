"""The rules of DMA and of exchanges between cores."""

import nki.isa as nisa
import nki.language as nl
from verdicts import hbm, private, rows, rule, rules, sb, scalar

DGE, OOB = nisa.dge_mode, nisa.oob_mode


def load(src, shape=(4, 8), t="f32", **more):
    nisa.dma_copy(sb(*shape, t=t), src, **more)


def scatter(**more):
    nisa.dma_copy(rows(), sb(4, 8), **more)


def total(sources, op=nl.add, **more):
    nisa.dma_compute(sb(4, 8), sources, op, **more)


def gather_add(others=lambda dst: [dst], **more):
    dst = sb(4, 8)
    nisa.dma_compute(dst, [rows(), *others(dst)], nl.add, **more)


def scatter_add(memory, same=True):
    dst = rows()
    nisa.dma_compute(dst, [dst if same else rows(), memory(4, 8)], nl.add)


def transpose(shape, t="f16", **more):
    nisa.dma_transpose(sb(*shape[::-1], t=t), hbm(*shape, t=t), **more)


def gathered_transpose(count=16, t="f16", index="u32", **more):
    nisa.dma_transpose(sb(8, count, t=t), rows(count, t=t, index=sb(16, 1, t=index)), **more)


def swap(src, dst=None, rank=0, **more):
    nisa.sendrecv(src, src if dst is None else dst, rank, 0, 0, **more)


def combine(memory=sb, op=nl.add):
    nisa.sendrecv_compute(memory(4, 8), memory(4, 8), 0, 0, op)


test_dma_copy = rules(
    rule("dma-size", lambda shape: load(hbm(*shape)), (4, 9), (2, 16), "36"),
    rule("operand-dtype", lambda t: load(hbm(4, 8, t="i64"), t=t), "i32", "i64"),
    rule("operand-dtype", lambda t: load(hbm(4, 8, t=t), t=t, dst_rmw_op=nl.add), "i64", "i32"),
    rule("operator-unsupported", lambda op: load(hbm(4, 8), dst_rmw_op=op), nl.multiply, nl.add),
    rule("dma-mode", lambda mode: scatter(dst_rmw_op=nl.add, oob_mode=mode), OOB.skip, OOB.error),
    rule("dma-mode", lambda mode: scatter(dge_mode=mode), DGE.hwdge, DGE.swdge),
    rule("dma-mode", lambda op: scatter(dge_mode=DGE.none, dst_rmw_op=op), None, nl.add),
    rule("dma-mode", lambda mode: load(hbm(9, 8)[nl.ds(scalar(), 4)], dge_mode=mode), DGE.none, DGE.hwdge),
    rule("dma-mode", lambda t: load(hbm(4, 8, t=t), dge_mode=DGE.hwdge), "f16", "f32", "float16 to float32"),
    rule("dma-mode", lambda mode: load(hbm(4, 8), dge_mode=mode, engine=nisa.engine.sync), DGE.swdge, DGE.hwdge),
    rule("dma-mode", lambda e: load(hbm(4, 8), dge_mode=DGE.hwdge, engine=e), nisa.engine.vector, nisa.engine.scalar),
    rule("option-value", lambda level: load(hbm(4, 8), priority=level), 4, 3, target="trn3"),
)

test_indices = rules(
    rule("index-tile", lambda count: load(rows(index=sb(count, 1, t="u32"))), 3, 4),
    rule("index-tile", lambda shape: load(rows(256, index=sb(*shape, t="u32")), (128, 2, 8)), (64, 4), (128, 2)),
    rule("index-tile", lambda f: nisa.dma_copy(rows(128, index=sb(128, f, t="u32")), sb(128, 8)), 2, 1),
    rule("operand-dtype", lambda t: load(rows(index=sb(4, 1, t=t))), "f32", "i32"),
    rule("operand-memory", lambda m: load(rows(index=m(4, 1, t="u32"))), hbm, sb),
    rule("dynamic-access", lambda dst: nisa.dma_copy(dst(4, 8), rows()), rows, sb),
    rule("dynamic-access", lambda m: load(m(8, 8).ap([[8, 4], [1, 8]], vector_offset=sb(4, 1, t="u32"))), sb, hbm),
)

test_dma_compute = rules(
    rule("dma-sources", lambda count: total([hbm(4, 8)] * count), 17, 16),
    rule("dma-sources", lambda count: total([hbm(4, 8)] * count), 0, 1),
    rule("dma-size", lambda f: total([hbm(4, 8), hbm(4, f)]), 4, 8),
    rule("operator-unsupported", lambda op: total([hbm(4, 8)], op), nl.maximum, nl.add),
    rule("option-value", lambda scales: total([hbm(4, 8)] * 2, scales=scales), [1.0, 0.5], [1.0, 1.0]),
    rule("option-value", lambda scales: total([hbm(4, 8)] * 2, scales=scales), [1.0], None),
    rule("option-value", lambda unique: gather_add(unique_indices=unique), False, True),
    rule("dynamic-access", lambda at: total([hbm(9, 8)[nl.ds(at(), 4)]]), scalar, int),
    rule("dma-indexed-sum", lambda count: gather_add(lambda dst: [dst] * count), 2, 1),
    rule("dma-indexed-sum", lambda others: gather_add(others), lambda dst: [sb(4, 8)], lambda dst: [dst]),
    rule("dma-indexed-sum", lambda m: scatter_add(m), hbm, sb),
    rule("dma-indexed-sum", lambda same: scatter_add(sb, same), False, True),
)

test_dma_transpose = rules(
    rule("operand-memory", lambda m: nisa.dma_transpose(m(8, 4), hbm(4, 8)), hbm, sb),
    rule("operand-dtype", lambda t: nisa.dma_transpose(sb(8, 4, t=t), hbm(4, 8)), "f16", "f32"),
    rule("operand-shape", lambda shape: nisa.dma_transpose(sb(*shape), hbm(8, 3, 4, 5)), (5, 4, 3, 8), (5, 3, 4, 8)),
    rule("option-value", lambda axes: transpose((4, 8), axes=axes), (0, 1), (1, 0)),
    rule("dma-mode", lambda mode: transpose((16, 8), dge_mode=mode), DGE.swdge, DGE.none),
    rule("dma-mode", lambda mode: transpose((16, 8), oob_mode=mode), OOB.skip, OOB.error),
    rule("dma-mode", lambda mode: gathered_transpose(dge_mode=mode), DGE.hwdge, DGE.swdge),
    rule("dma-transpose", lambda t: transpose((16, 8), t, dge_mode=DGE.hwdge), "f32", "bf16"),
    rule("dma-transpose", lambda shape: transpose(shape, dge_mode=DGE.hwdge), (8, 8), (16, 8)),
    rule("dma-transpose", lambda shape: transpose(shape, dge_mode=DGE.hwdge), (3, 16, 8), (16, 4, 8)),
    rule("dma-transpose", lambda shape: transpose(shape, dge_mode=DGE.hwdge), (1, 8, 8), (1, 16, 8)),
    rule("dma-transpose", lambda count: gathered_transpose(count), 8, 16),
    rule("dma-transpose", lambda t: gathered_transpose(t=t), "f32", "f16"),
    rule("operand-dtype", lambda t: gathered_transpose(index=t), "i32", "u32"),
)

test_exchanges = rules(
    rule("operand-memory", lambda m: swap(m(4, 8)), hbm, sb, lnc=2),
    rule("operand-shape", lambda f: swap(sb(4, 8), sb(4, f)), 4, 8, lnc=2),
    rule("operand-dtype", lambda t: swap(sb(4, 8), sb(4, 8, t=t)), "i32", "f32", lnc=2),
    rule("option-value", lambda rank: swap(sb(4, 8), rank=rank), 2, 1, lnc=2),
    rule("operand-size", lambda f: swap(sb(4, f, t="f16"), dma_engine=nisa.dma_engine.gpsimd_dma), 257, 256, lnc=2),
    rule("operand-memory", lambda m: combine(m), hbm, private, lnc=2),
    rule("operator-unsupported", lambda op: combine(op=op), nl.multiply, nl.minimum, lnc=2),
    rule("operand-memory", lambda m: nisa.core_barrier(m(4, 8), (0, 1)), private, hbm, lnc=2),
    rule("barrier-on-tile", lambda m: nisa.core_barrier(m(4, 8), (0, 1)), sb, hbm, lnc=2),
    rule("option-value", lambda cores: nisa.core_barrier(hbm(4, 8), cores), (0,), (0, 1), lnc=2),
    rule("engine-cannot", lambda e: nisa.core_barrier(hbm(4, 8), (0, 1), e), nisa.engine.dma, nisa.engine.sync, lnc=2),
)
