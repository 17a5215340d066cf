"""Rules of gathers and shuffles on chip."""

from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule, Tile
from nki_compiler.passes.verify.rules.operands import first_partition
from nki_compiler.target.devices import GPSIMD_GROUP, QUADRANT

_MOST_INDICES = 4096
_KEEP_ROW = 255


def whole_groups(tile: Tile) -> Findings:
    if tile.partitions % GPSIMD_GROUP:
        yield Finding("operand-size", f"{tile} has {tile.partitions} partitions, not a multiple of {GPSIMD_GROUP}")


def nc_n_gather(call: Call) -> Findings:
    yield from call.same_dtype(call["dst"], call["data"])


def local_gather(call: Call) -> Findings:
    dst, source, index = call["dst"], call["src_buffer"], call["index"]
    held, run = GPSIMD_GROUP * index.free, call.option("num_elem_per_idx")
    valid = call.option("num_valid_indices") if call.has("num_valid_indices") else held
    yield from call.same_dtype(dst, source)
    yield from whole_groups(source)
    if faults := list(call.one_of("num_elem_per_idx", (1, 2, 4, 8, 16, 32))):
        yield from faults
    elif not 1 <= valid <= min(held, _MOST_INDICES):
        yield Finding(
            "operand-size",
            f"it gathers by {valid} indices, but {GPSIMD_GROUP} partitions of {index} hold {held}, "
            f"and one instruction takes 1 to {_MOST_INDICES}",
        )
    else:
        yield from call.free_size(dst, valid * run, f"{valid} indices of {run} each")


def nc_stream_shuffle(call: Call) -> Findings:
    dst, src, mask = call["dst"], call["src"], call.option("shuffle_mask")
    yield from call.same_dtype(dst, src)
    yield from call.free_size(dst, src.free, f"as {src}")
    if dst.partitions != src.partitions:
        smaller, larger = sorted((dst, src), key=lambda tile: tile.partitions)
        yield from first_partition(smaller, larger.partitions)
    if len(mask) != QUADRANT:
        yield Finding("option-value", f"`shuffle_mask` must hold {QUADRANT} entries, not {len(mask)}")
    elif wrong := [entry for entry in mask if not 0 <= entry < QUADRANT and entry != _KEEP_ROW]:
        message = f"`shuffle_mask` holds {wrong[0]}, but an entry is a row from 0 to {QUADRANT - 1}, or {_KEEP_ROW}"
        yield Finding("option-value", message)


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (nc_n_gather, local_gather, nc_stream_shuffle)}
