"""Rules of the instructions that find values or positions."""

from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Rule, Tile
from nki_compiler.passes.verify.rules.elementwise import int32_options
from nki_compiler.passes.verify.rules.gathers import whole_groups
from nki_compiler.target.devices import GPSIMD_GROUP

_SLOTS = 8
_MOST_SEARCHED = 16384


def _searchable(tile: Tile) -> Findings:
    if not _SLOTS <= tile.free <= _MOST_SEARCHED:
        message = f"{tile} has {tile.free} elements a partition, but needs {_SLOTS} to {_MOST_SEARCHED}"
        yield Finding("operand-size", message)


def max8(call: Call) -> Findings:
    yield from _searchable(call["src"])
    yield from call.free_size(call["dst"], _SLOTS)


def nc_find_index8(call: Call) -> Findings:
    yield from _searchable(call["data"])
    yield from call.free_size(call["vals"], _SLOTS)
    yield from call.free_size(call["dst"], _SLOTS)


def nc_match_replace8(call: Call) -> Findings:
    yield from call.free_size(call["vals"], _SLOTS)
    if positions := call.get("dst_idx"):
        yield from call.free_size(positions, _SLOTS)


def topk(call: Call) -> Findings:
    src, values, count = call["src"], call["val_dst"], call.option("n")
    yield from whole_groups(src)
    if faults := list(call.within("n", _SLOTS, 2**16 - 1)):
        yield from faults
        return
    most = min(count, _MOST_SEARCHED // 2 if call.option("sorted") else _MOST_SEARCHED)
    if values.free > most:
        yield Finding("operand-size", f"{values} asks for the {values.free} largest of {count}, but at most {most} can")
    if src.free * GPSIMD_GROUP < count:
        message = f"`n` is {count}, but {GPSIMD_GROUP} partitions of {src} hold {src.free * GPSIMD_GROUP} values"
        yield Finding("operand-size", message)


def nonzero_with_count(call: Call) -> Findings:
    yield from int32_options(call, "index_offset", "padding_val")
    yield from call.free_size(call["dst"], call["src"].free + 1, f"those of {call['src']}, and the count")


def sequence_bounds(call: Call) -> Findings:
    ids = call["segment_ids"]
    yield from call.free_size(call["dst"], 2 * ids.free, f"a start and an end for each of {ids}")
    if ids.partitions != 1:
        yield Finding("operand-size", f"{ids} has {ids.partitions} partitions, but must have one")


RULES: dict[str, Rule] = {
    rule.__name__: rule for rule in (max8, nc_find_index8, nc_match_replace8, topk, nonzero_with_count, sequence_bounds)
}
