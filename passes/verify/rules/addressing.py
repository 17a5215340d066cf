"""Rules for what is known only at run time: offsets, index tiles, and steps or counts from registers."""

from nki_compiler.passes.verify.messages import MEMORY_NAMES
from nki_compiler.passes.verify.rules.call import Call, Finding, Findings, Tile
from nki_compiler.target.devices import PARTITIONS, QUADRANT, Ability

_WIDEST_SPAN = 1 << 60
"""Bytes. No bounds check meets a pattern with a run-time part, yet its addresses must fit 64 bits."""
_GATHERING = ("dma_copy", "dma_compute", "dma_transpose")
_STATIC_ONLY = ("dma_compute", "sendrecv", "sendrecv_compute", "core_barrier", "return")


def dynamic_accesses(call: Call) -> Findings:
    for tile in call.tiles:
        if not tile.access.is_static and (reach := tile.access.span[1] - tile.access.span[0]) > _WIDEST_SPAN:
            yield Finding("dynamic-access", f"the pattern of {tile} spans {reach} bytes, more than any memory has")
        if tile.access.slots:
            yield from _register_pattern(call, tile)
        if tile.dynamic == "vector":
            yield from _vector_offset(call, tile)
        elif tile.dynamic == "indirect":
            yield from _indirect_view(call, tile)
        elif tile.dynamic and call.is_compute and tile.access.on_chip:
            yield from call.needs(Ability.DYNAMIC_COMPUTE_OFFSET, "fetch the part with `nisa.dma_copy` first")
        elif tile.dynamic and call.kind in _STATIC_ONLY:
            yield Finding(
                "dynamic-access",
                f"{tile} has a run-time offset, but this instruction needs its address at compile time",
                "fetch the part with `nisa.dma_copy`, which takes a `scalar_offset`, and use the copy",
            )


def _register_pattern(call: Call, tile: Tile) -> Findings:
    dims = {dim for dim, _ in tile.access.slots}
    if not call.signature.register_patterns or call.signature.operands[tile.role].vector:
        fault = "which this operand cannot"
    elif tile.dynamic:
        fault = "and has a run-time offset too"
    elif call.is_compute and 0 in dims:
        fault = "in its first pair, where a compute engine needs constants"
    elif not call.is_compute and len(tile.shape) - 1 in dims:
        fault = "in its last pair, where a DMA needs constants"
    else:
        return
    yield Finding("dynamic-access", f"{tile} takes a step or a count from a register, {fault}")


def _index_tile(index: Tile) -> Findings:
    if index.memory != "sbuf":
        yield Finding(
            "operand-memory",
            f"{index} is in {MEMORY_NAMES[index.memory]}, but indices must be in SBUF",
            "copy the indices to SBUF first",
        )
    if not index.dtype.is_integer or index.dtype.size > 4:
        yield Finding("operand-dtype", f"{index} is {index.dtype}, but indices must be integers of up to 32 bits")


def _vector_offset(call: Call, tile: Tile) -> Findings:
    if call.kind not in _GATHERING:
        yield Finding("dynamic-access", f"{tile} has a `vector_offset`, which only a DMA copy, sum or transpose takes")
        return
    if tile.access.on_chip or not tile.shape:
        yield Finding(
            "dynamic-access",
            f"{tile} is in {MEMORY_NAMES[tile.memory]}, but a `vector_offset` indexes the rows of a tensor in HBM",
            "to gather on chip, use `nisa.nc_n_gather` or `nisa.local_gather`",
        )
        return
    index = call.index_of(tile)
    yield from _index_tile(index)
    if index.free > 1 and index.partitions != PARTITIONS:
        yield Finding(
            "index-tile", f"{index} has shape {index.shape}, but indices in several columns need {PARTITIONS} rows"
        )
    elif index.access.size < tile.partitions:
        yield Finding("index-tile", f"{tile} has {tile.partitions} rows, but {index} holds {index.access.size} indices")
    elif index.free > 1 and call.form.written[tile.position]:
        yield Finding("index-tile", f"{index} has shape {index.shape}, but a scatter takes one column of indices")
    elif index.free > 1 and call.kind == "dma_copy":
        for side in call.tiles:
            if not is_contiguous(side):
                yield Finding("index-tile", f"{side} has gaps, which a gather by several columns cannot have")


def is_contiguous(tile: Tile) -> bool:
    """Whether each partition or row is one dense run."""
    return [step for step, _ in tile.access.free_dims] in ([], [1])


def _indirect_view(call: Call, tile: Tile) -> Findings:
    if not call.signature.operands[tile.role].indirect or not tile.access.on_chip or len(tile.shape) != 2:
        yield Finding("dynamic-access", f"{tile} is a view from `indirect`, which this operand cannot be")
        return
    yield from call.needs(Ability.TENSOR_INDIRECTION, "gather with `nisa.nc_n_gather`")
    index = call.index_of(tile)
    yield from _index_tile(index)
    group = QUADRANT if call.signature.engines == ("tensor",) else QUADRANT // 2
    held = min(group, index.partitions) * index.free
    if index.partitions != tile.partitions and call.signature.operands[tile.role].aligned:
        yield Finding("index-tile", f"{index} has {index.partitions} partitions, but {tile} has {tile.partitions}")
    elif index.start % QUADRANT:
        yield Finding("index-tile", f"{index} starts at partition {index.start}, which is not 0, 32, 64 or 96")
    elif index.start != tile.start and not call.form.written[tile.position] and not tile.start % QUADRANT:
        yield Finding("index-tile", f"{index} starts at partition {index.start}, but {tile} at {tile.start}")
    elif held < tile.free:
        yield Finding(
            "index-tile",
            f"{tile} has {tile.free} elements a partition, but each group of {group} partitions of {index} "
            f"holds {held} offsets",
            "pass a smaller `num_elem` to `indirect`, or a wider index tile",
        )
