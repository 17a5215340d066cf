"""Rules of the on-chip gather and shuffle instructions."""

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operands import first_partition
from nki_compiler.target.devices import GPSIMD_GROUP, QUADRANT

_MAX_INDICES = 4096
_KEEP_ROW = 255


def gpsimd_groups(operand: CallOperand) -> Findings:
    if operand.partitions % GPSIMD_GROUP:
        yield Finding(
            "operand-size", f"{operand} has {operand.partitions} partitions, not a multiple of {GPSIMD_GROUP}"
        )


def nc_n_gather(call: Call) -> Findings:
    yield from call.expect_same_dtype(call["dst"], call["data"])


def local_gather(call: Call) -> Findings:
    dst, source, index = call["dst"], call["src_buffer"], call["index"]
    available, width = GPSIMD_GROUP * index.free_size, call.option("num_elem_per_idx")
    valid = call.option("num_valid_indices") if call.has("num_valid_indices") else available
    yield from call.expect_same_dtype(dst, source)
    yield from gpsimd_groups(source)
    if findings := list(call.expect_one_of("num_elem_per_idx", (1, 2, 4, 8, 16, 32))):
        yield from findings
    elif not 1 <= valid <= min(available, _MAX_INDICES):
        yield Finding(
            "operand-size",
            f"the gather uses {valid} indices, but {GPSIMD_GROUP} partitions of {index} hold {available}, "
            f"and one instruction takes 1 to {_MAX_INDICES}",
        )
    else:
        yield from call.expect_free_size(dst, valid * width, f"{valid} indices of {width} elements each")


def nc_stream_shuffle(call: Call) -> Findings:
    dst, src, mask = call["dst"], call["src"], call.option("shuffle_mask")
    yield from call.expect_same_dtype(dst, src)
    yield from call.expect_free_size(dst, src.free_size, f"as many as {src}")
    if dst.partitions != src.partitions:
        smaller, larger = sorted((dst, src), key=lambda operand: operand.partitions)
        yield from first_partition(smaller, larger.partitions)
    if len(mask) != QUADRANT:
        yield Finding("option-value", f"`shuffle_mask` must hold {QUADRANT} entries, not {len(mask)}")
    elif wrong := [entry for entry in mask if not 0 <= entry < QUADRANT and entry != _KEEP_ROW]:
        message = f"`shuffle_mask` holds {wrong[0]}, but an entry is a row from 0 to {QUADRANT - 1}, or {_KEEP_ROW}"
        yield Finding("option-value", message)


RULES: RuleTable = {
    nki.NcNGatherOp: nc_n_gather,
    nki.LocalGatherOp: local_gather,
    nki.NcStreamShuffleOp: nc_stream_shuffle,
}
