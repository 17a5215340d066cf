"""Rules of run-time addressing: scalar offsets, index tiles, and steps or counts that come from registers."""

from nki_compiler.dialects import nki
from nki_compiler.dialects.traits import AcceptsVectorOffset, RejectsScalarOffset
from nki_compiler.passes.verify.messages import MEMORY_NAMES
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings
from nki_compiler.target.devices import PARTITIONS, QUADRANT, Ability

_MAX_SPAN = 1 << 60
"""The most bytes that a dynamic access may span. It has no static bounds check, but its addresses must fit 64 bits."""


def dynamic_accesses(call: Call) -> Findings:
    for operand in call.operands:
        if not operand.access.is_static and (span := operand.access.span[1] - operand.access.span[0]) > _MAX_SPAN:
            yield Finding("dynamic-access", f"the pattern of {operand} spans {span} bytes, more than any memory has")
        if operand.access.slots:
            yield from _register_pattern(call, operand)
        if operand.dynamic == "vector":
            yield from _vector_offset(call, operand)
        elif operand.dynamic == "indirect":
            yield from _indirect_view(call, operand)
        elif operand.dynamic and call.is_compute and operand.access.on_chip:
            yield from call.expect_ability(Ability.DYNAMIC_COMPUTE_OFFSET, _staging_help(call, operand))
        elif operand.dynamic and RejectsScalarOffset.of(call.form):
            yield Finding(
                "dynamic-access",
                f"{operand} has a run-time offset, but this instruction needs its address at compile time",
                _staging_help(call, operand),
            )


def _staging_help(call: Call, operand: CallOperand) -> str:
    """How to replace an operand at a run-time offset with a copy of it."""
    if call.signature.operands[operand.role].written:
        return "write a new tensor, and copy it there with `nisa.dma_copy`, which takes a `scalar_offset`"
    return "fetch the part with `nisa.dma_copy` first, which takes a `scalar_offset`, and use the copy"


def _register_pattern(call: Call, operand: CallOperand) -> Findings:
    dims = {dim for dim, _ in operand.access.slots}
    if not call.signature.register_patterns or call.signature.operands[operand.role].vector:
        problem = "which this operand does not support"
    elif operand.dynamic:
        problem = "and has a run-time offset too"
    elif call.is_compute and 0 in dims:
        problem = "in its first pair, where a compute engine needs constants"
    elif not call.is_compute and len(operand.shape) - 1 in dims:
        problem = "in its last pair, where a DMA needs constants"
    else:
        return
    yield Finding("dynamic-access", f"{operand} takes a step or a count from a register, {problem}")


def _index_tile(index: CallOperand) -> Findings:
    if index.memory != "sbuf":
        yield Finding(
            "operand-memory",
            f"{index} is in {MEMORY_NAMES[index.memory]}, but indices must be in SBUF",
            "copy the indices to SBUF first",
        )
    if not index.dtype.is_integer or index.dtype.size > 4:
        yield Finding("operand-dtype", f"{index} is {index.dtype}, but indices must be integers of up to 32 bits")


def _vector_offset(call: Call, operand: CallOperand) -> Findings:
    if not AcceptsVectorOffset.of(call.form):
        yield Finding(
            "dynamic-access", f"{operand} has a `vector_offset`, which only a DMA copy, sum or transpose takes"
        )
        return
    if operand.access.on_chip or not operand.shape:
        yield Finding(
            "dynamic-access",
            f"{operand} is in {MEMORY_NAMES[operand.memory]}, but a `vector_offset` indexes the rows "
            "of a tensor in HBM",
            "to gather on chip, use `nisa.nc_n_gather` or `nisa.local_gather`",
        )
        return
    index = call.index_tile_of(operand)
    yield from _index_tile(index)
    if index.free_size > 1 and index.partitions != PARTITIONS:
        yield Finding(
            "index-tile", f"{index} has shape {index.shape}, but indices in several columns need {PARTITIONS} rows"
        )
    elif index.access.size < operand.partitions:
        yield Finding(
            "index-tile", f"{operand} has {operand.partitions} rows, but {index} holds {index.access.size} indices"
        )
    elif index.free_size > 1 and call.form.written[operand.position]:
        yield Finding("index-tile", f"{index} has shape {index.shape}, but a scatter takes one column of indices")
    elif index.free_size > 1 and call.op_class is nki.DmaCopyOp:
        for other in call.operands:
            if not is_contiguous(other):
                yield Finding("index-tile", f"{other} has gaps, which a gather by several columns cannot have")


def is_contiguous(operand: CallOperand) -> bool:
    """Whether the elements of each partition or row are contiguous."""
    return [step for step, _ in operand.access.free_dims] in ([], [1])


def _indirect_view(call: Call, operand: CallOperand) -> Findings:
    if not call.signature.operands[operand.role].indirect or not operand.access.on_chip or len(operand.shape) != 2:
        yield Finding("dynamic-access", f"{operand} is a view from `indirect`, which this operand does not support")
        return
    yield from call.expect_ability(Ability.TENSOR_INDIRECTION, "gather with `nisa.nc_n_gather`")
    index = call.index_tile_of(operand)
    yield from _index_tile(index)
    group = QUADRANT if call.signature.engines == ("tensor",) else QUADRANT // 2
    available = min(group, index.partitions) * index.free_size
    if index.partitions != operand.partitions and call.signature.operands[operand.role].aligned:
        yield Finding(
            "index-tile", f"{index} has {index.partitions} partitions, but {operand} has {operand.partitions}"
        )
    elif index.start % QUADRANT:
        yield Finding("index-tile", f"{index} starts at partition {index.start}, which is not 0, 32, 64 or 96")
    elif index.start != operand.start and not call.form.written[operand.position] and not operand.start % QUADRANT:
        yield Finding("index-tile", f"{index} starts at partition {index.start}, but {operand} at {operand.start}")
    elif call.form.written[operand.position] and (source := _scattered_input(call)) and index.start != source.start:
        yield Finding("index-tile", f"{index} starts at partition {index.start}, but {source} at {source.start}")
    elif available < operand.free_size:
        yield Finding(
            "index-tile",
            f"{operand} has {operand.free_size} elements a partition, but each group of {group} partitions of {index} "
            f"holds {available} offsets",
            "pass a smaller `num_elem` to `indirect`, or a wider index tile",
        )


def _scattered_input(call: Call) -> CallOperand | None:
    """The operand on whose partitions the index tile of a scatter must lie: the first input that may be a gather."""
    declared = call.signature.operands
    source = next(each for each in call.operands if declared[each.role].indirect and not declared[each.role].written)
    if source.memory == "sbuf":
        return source
    return call.index_tile_of(source) if source.dynamic == "indirect" else None
