"""Rules of DMA transfers, and of the exchanges and barriers between the two cores."""

from nki_compiler.dialects import nki
from nki_compiler.dialects.nki.vocabulary import NUMBERS
from nki_compiler.passes.verify.messages import MEMORY_NAMES, listed
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operators import operator
from nki_compiler.target.devices import DMA_TRANSPOSE_AXES, PARTITIONS, Ability
from nki_compiler.target.dtypes import UINT32

MAX_SOURCES = 16
GPSIMD_DMA_ELEMENTS = 256
TRANSPOSE_GROUP = 16
_ON_CHIP_TRANSPOSE_HELP = "transpose into a float32 tile in PSUM with `nisa.nc_transpose`"


def _same_size(source: CallOperand, dst: CallOperand) -> Findings:
    if source.access.size != dst.access.size:
        yield Finding(
            "dma-size",
            f"{source} has {source.access.size} elements, shape {source.shape}, "
            f"but {dst} has {dst.access.size}, shape {dst.shape}",
        )


def _through_float32(call: Call, verb: str) -> Findings:
    for operand in call.operands:
        if operand.dtype not in NUMBERS:
            yield Finding(
                "operand-dtype",
                f"{operand} is {operand.dtype}, but a DMA {verb} through float32",
                f"{operand.dtype} moves only by a plain `nisa.dma_copy` between tensors of that dtype",
            )


def priority(call: Call) -> Findings:
    if call.has("priority"):
        yield from call.expect_ability(Ability.DMA_PRIORITY, "leave it out")
        yield from call.expect_in_range("priority", 0, 3)


def _dge_mode(call: Call) -> Findings:
    """Check that the DGE mode supports the addressing and the dtypes of the operands."""
    mode, indexed = call.option("dge_mode"), [operand for operand in call.operands if operand.dynamic == "vector"]
    if mode == "hwdge":
        yield from call.expect_ability(Ability.HARDWARE_DGE, "leave `dge_mode` out")
        if indexed:
            yield Finding("dma-mode", f"{indexed[0]} has a `vector_offset`, which `dge_mode.hwdge` does not support")
        elif len({operand.dtype for operand in call.operands}) > 1 and call.op_class is not nki.DmaTransposeOp:
            types = listed(dict.fromkeys(operand.dtype for operand in reversed(call.operands)), "to")
            yield Finding("dma-mode", f"`dge_mode.hwdge` cannot convert {types}")
    if mode == "none":
        adds_in_order = call.has("dst_rmw_op") and call["dst"].dynamic == "vector"
        for operand in call.operands:
            if not operand.access.is_static and not (adds_in_order and operand.role == "dst"):
                yield Finding(
                    "dma-mode",
                    f"{operand} is addressed at run time, "
                    "but `dge_mode.none` makes descriptors before the kernel starts",
                )


def dma_copy(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    yield from _same_size(src, dst)
    yield from operator(call, "dst_rmw_op", ("add",))
    if call.has("dst_rmw_op"):
        yield from _through_float32(call, "adds")
        if call.option("oob_mode") == "skip" and (dst.dynamic or src.dynamic):
            yield Finding(
                "dma-mode",
                "`dst_rmw_op` at a run-time address allows only `oob_mode.error`",
                "leave `oob_mode` out, and keep the indices in range"
                + "; or add with `nisa.dma_compute`, which can skip" * (dst.dynamic == "vector"),
            )
    elif dst.dtype is not src.dtype:
        yield from _through_float32(call, "converts")
    if dst.dynamic == src.dynamic == "vector":
        yield Finding("dynamic-access", f"{src} gathers and {dst} scatters, but a DMA does only one of the two")
    yield from _dge_mode(call)
    yield from priority(call)
    engine = call.form.engine
    if engine != "unknown" and (engine not in ("sync", "scalar") or call.option("dge_mode") != "hwdge"):
        yield Finding(
            "dma-mode",
            f"`engine` is {engine} and `dge_mode` is {call.option('dge_mode')}, "
            "but only hwdge takes an engine, sync or scalar",
            "leave `engine` out, or pass `dge_mode=nisa.dge_mode.hwdge` with the engine sync or scalar",
        )


def dma_compute(call: Call) -> Findings:
    dst, sources = call["dst"], [operand for operand in call.operands if operand.role == "srcs"]
    if not 1 <= len(sources) <= MAX_SOURCES:
        yield Finding("dma-sources", f"`srcs` holds {len(sources)} tensors, but a DMA sums 1 to {MAX_SOURCES}")
    for source in sources:
        yield from _same_size(source, dst)
    yield from operator(call, "reduce_op", ("add",))
    yield from _through_float32(call, "adds")
    yield from _dge_mode(call)
    scales = call.option("scales")
    if scales is not None and len(scales) != len(sources):
        yield Finding("option-value", f"`scales` holds {len(scales)} values for {len(sources)} sources")
    elif scales is not None and any(scale != 1 for scale in scales):
        help = "leave `scales` out, and scale with `nisa.tensor_scalar`"
        yield Finding("option-value", f"every scale must be 1.0, but `scales` is {list(scales)}", help)
    if any(operand.dynamic == "vector" for operand in call.operands):
        yield from _indexed_sum(call, dst, sources)
    elif call.option("oob_mode") == "skip":
        yield Finding("dma-mode", "`oob_mode.skip` needs an operand with a `vector_offset`", "leave `oob_mode` out")


def _indexed_sum(call: Call, dst: CallOperand, sources: list[CallOperand]) -> Findings:
    """Check a sum with a `vector_offset`. That one source is `dst` itself needs an op, and is in `placement`."""
    if not call.option("unique_indices"):
        yield Finding(
            "option-value",
            "`unique_indices` must be True with a `vector_offset`",
            "for repeated indices use `nisa.dma_copy` with `dst_rmw_op=nl.add` and `dge_mode=nisa.dge_mode.none`",
        )
    if len(sources) != 2:
        yield Finding("dma-indexed-sum", f"with a `vector_offset`, `srcs` must hold 2 tensors, not {len(sources)}")
    elif sum(source.dynamic == "vector" for source in sources) != 1:
        yield Finding("dma-indexed-sum", "exactly one of the two sources must have a `vector_offset`")
    else:
        for operand in call.operands:
            if operand.dynamic != "vector" and not operand.access.on_chip:
                yield Finding(
                    "dma-indexed-sum", f"{operand} has no `vector_offset`, and so must be in SBUF, not in HBM"
                )


def dma_transpose(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    yield from call.expect_same_dtype(dst, src)
    yield from priority(call)
    yield from _dge_mode(call)
    if src.memory == "sbuf":
        yield from call.expect_ability(Ability.ON_CHIP_DMA_TRANSPOSE, _ON_CHIP_TRANSPOSE_HELP)
    axes = DMA_TRANSPOSE_AXES.get(len(src.shape))
    if axes is None:
        yield Finding("operand-shape", f"{src} has shape {src.shape}, but a DMA transposes 2, 3 or 4 dims")
        return
    if call.has("axes"):
        yield from call.expect_one_of("axes", (axes,))
    permuted = tuple(src.shape[axis] for axis in axes)
    if dst.shape != permuted:
        yield Finding("operand-shape", f"{dst} has shape {dst.shape}, but {src} permuted by {axes} has {permuted}")
    if dst.dynamic == "vector":
        yield Finding("dma-mode", f"{dst} has a `vector_offset`, but a transpose can only gather, not scatter")
    elif call.option("oob_mode") == "skip" and not src.dynamic:
        yield Finding("dma-mode", f"`oob_mode.skip` needs a run-time offset on {src}", "leave `oob_mode` out")
    if src.dynamic == "vector":
        yield from _gathered_transpose(call, src)
    elif call.option("dge_mode") == "swdge":
        yield Finding("dma-mode", "`dge_mode.swdge` transposes only with a `vector_offset`", "leave `dge_mode` out")
    elif call.option("dge_mode") == "hwdge":
        yield from _transpose_row_limits(src, "`dge_mode.hwdge`")
        first, is_2d = src.shape[0], len(src.shape) == 2
        if is_2d and first != TRANSPOSE_GROUP:
            yield _transpose_limit(src, "`dge_mode.hwdge` needs a first dim of 16")
        elif not is_2d and (TRANSPOSE_GROUP % first or first * src.shape[-2] % TRANSPOSE_GROUP):
            yield _transpose_limit(
                src, "`dge_mode.hwdge` needs a first dim that divides 16, and 16 to divide shape[0] * shape[-2]"
            )
    elif src.dtype.size not in (2, 4):
        message = f"{src} is {src.dtype}, but a DMA transposes only dtypes of 2 or 4 bytes"
        from_hbm = "load it with `nisa.dma_copy` from a view with its dims permuted"
        help = "cast it to a 16-bit dtype first, with `nisa.tensor_copy`" if src.access.on_chip else from_hbm
        yield Finding("dma-transpose", message, help)


def _transpose_limit(src: CallOperand, need: str) -> Finding:
    return Finding("dma-transpose", f"{src} is {src.dtype} {src.shape}, but {need}")


def _transpose_row_limits(src: CallOperand, method: str) -> Findings:
    if src.dtype.size != 2 or src.shape[-1] > PARTITIONS:
        yield _transpose_limit(src, f"{method} needs a 2-byte dtype and a last dim of at most {PARTITIONS}")


def _gathered_transpose(call: Call, src: CallOperand) -> Findings:
    index = call.index_tile_of(src)
    yield from call.expect_ability(
        Ability.GATHER_TRANSPOSE, f"gather with `nisa.dma_copy`, then {_ON_CHIP_TRANSPOSE_HELP}"
    )
    yield from _transpose_row_limits(src, "a gathered transpose")
    if src.shape[0] % TRANSPOSE_GROUP:
        yield _transpose_limit(src, "a gathered transpose needs a multiple of 16 rows")
    elif len(index.shape) != 2 or index.partitions % TRANSPOSE_GROUP:
        yield Finding("index-tile", f"{index} has shape {index.shape}, but must have 2 dims and a multiple of 16 rows")
    if len(src.shape) == 4 and 1 not in src.shape[1:3]:
        yield _transpose_limit(src, "a gathered transpose needs dim 1 or dim 2 to be 1")
    if index.dtype is not UINT32:
        yield Finding("operand-dtype", f"{index} is {index.dtype}, but must be uint32")


def _exchange(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    yield from call.expect_one_of("send_to_rank", (0, 1))
    yield from call.expect_one_of("recv_from_rank", (0, 1))
    yield from call.expect_same_dtype(dst, src)
    if (dst.partitions, dst.free_size) != (src.partitions, src.free_size):
        message = f"{dst} has shape {dst.shape} and {src} has {src.shape}, but they must be equal"
        yield Finding("operand-shape", message)


def sendrecv(call: Call) -> Findings:
    yield from _exchange(call)
    src = call["src"]
    if call.option("dma_engine") == "gpsimd_dma" and src.free_size > GPSIMD_DMA_ELEMENTS:
        yield Finding(
            "operand-size",
            f"{src} has {src.free_size} elements a partition, but `gpsimd_dma` moves at most {GPSIMD_DMA_ELEMENTS}",
            "use `dma_engine=nisa.dma_engine.dma`",
        )


def sendrecv_compute(call: Call) -> Findings:
    dst, src = call["dst"], call["src"]
    yield from _exchange(call)
    yield from operator(call, "reduce_op", ("add", "maximum", "minimum"))
    yield from _through_float32(call, "combines")
    if "psum" not in (dst.memory, src.memory) and (dst.memory != src.memory or dst.memory == "shared_hbm"):
        yield Finding(
            "operand-memory",
            f"{dst} is in {MEMORY_NAMES[dst.memory]} and {src} in {MEMORY_NAMES[src.memory]}, "
            "but both must be in SBUF or both in private HBM",
        )


def core_barrier(call: Call) -> Findings:
    yield from call.expect_one_of("cores", ((0, 1),))


RULES: RuleTable = {
    nki.DmaCopyOp: dma_copy,
    nki.DmaComputeOp: dma_compute,
    nki.DmaTransposeOp: dma_transpose,
    nki.SendrecvOp: sendrecv,
    nki.SendrecvComputeOp: sendrecv_compute,
    nki.CoreBarrierOp: core_barrier,
}
