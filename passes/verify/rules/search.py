"""Rules of the search instructions, which find values or their positions."""

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.elementwise import int32_options
from nki_compiler.passes.verify.rules.gathers import gpsimd_groups
from nki_compiler.target.devices import GPSIMD_GROUP

_MATCHES = 8
_MAX_SEARCH_SIZE = 16384


def _search_size(operand: CallOperand) -> Findings:
    if not _MATCHES <= operand.free_size <= _MAX_SEARCH_SIZE:
        message = f"{operand} has {operand.free_size} elements a partition, but needs {_MATCHES} to {_MAX_SEARCH_SIZE}"
        yield Finding("operand-size", message)


def max8(call: Call) -> Findings:
    yield from _search_size(call["src"])
    yield from call.expect_free_size(call["dst"], _MATCHES)


def nc_find_index8(call: Call) -> Findings:
    yield from _search_size(call["data"])
    yield from call.expect_free_size(call["vals"], _MATCHES)
    yield from call.expect_free_size(call["dst"], _MATCHES)


def nc_match_replace8(call: Call) -> Findings:
    yield from call.expect_free_size(call["vals"], _MATCHES)
    if positions := call.get("dst_idx"):
        yield from call.expect_free_size(positions, _MATCHES)


def topk(call: Call) -> Findings:
    src, values, count = call["src"], call["val_dst"], call.option("n")
    yield from gpsimd_groups(src)
    if findings := list(call.expect_in_range("n", _MATCHES, 2**16 - 1)):
        yield from findings
        return
    limit = min(count, _MAX_SEARCH_SIZE // 2 if call.option("sorted") else _MAX_SEARCH_SIZE)
    if values.free_size > limit:
        yield Finding(
            "operand-size", f"{values} asks for the {values.free_size} largest of {count}, but the limit is {limit}"
        )
    if src.free_size * GPSIMD_GROUP < count:
        message = f"`n` is {count}, but {GPSIMD_GROUP} partitions of {src} hold {src.free_size * GPSIMD_GROUP} values"
        yield Finding("operand-size", message)


def nonzero_with_count(call: Call) -> Findings:
    yield from int32_options(call, "index_offset", "padding_val")
    yield from call.expect_free_size(call["dst"], call["src"].free_size + 1, f"those of {call['src']}, and the count")


def sequence_bounds(call: Call) -> Findings:
    ids = call["segment_ids"]
    yield from call.expect_free_size(call["dst"], 2 * ids.free_size, f"a start and an end for each of {ids}")
    if ids.partitions != 1:
        yield Finding("operand-size", f"{ids} has {ids.partitions} partitions, but must have one")


RULES: RuleTable = {
    nki.Max8Op: max8,
    nki.NcFindIndex8Op: nc_find_index8,
    nki.NcMatchReplace8Op: nc_match_replace8,
    nki.TopkOp: topk,
    nki.NonzeroWithCountOp: nonzero_with_count,
    nki.SequenceBoundsOp: sequence_bounds,
}
