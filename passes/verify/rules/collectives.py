"""The rules of collectives that depend only on the call. `verify-collectives` has those that depend on the launch."""

from collections import Counter
from collections.abc import Iterable

from nki_compiler.dialects import nki
from nki_compiler.passes.verify.messages import MEMORY_NAMES
from nki_compiler.passes.verify.rules.call import Call, CallOperand, Finding, Findings, RuleTable
from nki_compiler.passes.verify.rules.operators import operator
from nki_compiler.passes.verify.rules.transfers import priority
from nki_compiler.target.devices import Ability
from nki_compiler.target.dtypes import UINT32
from nki_compiler.target.forms import merge_dims
from nki_compiler.target.topology import MAX_RANKS, describe_ranks, rank_lists_of

_SBUF_GATHER_BYTES = 1 << 20
"""The size of a source at which an `all_gather` in SBUF was reported to fail."""


def _repeated(ranks: Iterable[int]) -> list[int]:
    return [rank for rank, count in Counter(ranks).items() if count > 1]


def _rank_lists(call: Call) -> Findings:
    """Check that the replica group, or the pairs of a permute, name each rank at most once."""
    lists, pairs = rank_lists_of(call.form), call.form.options.get("source_target_pairs", ())
    ranks = [rank for each in lists for rank in each]
    if not lists or not all(lists):
        yield Finding("replica-group", "the ranks must be given as one or more lists, none of them empty")
    elif outside := [rank for rank in ranks if not 0 <= rank < MAX_RANKS]:
        yield Finding("replica-group", f"a rank must be in 0..{MAX_RANKS - 1}, not {outside[0]}")
    elif repeated := _repeated(ranks):
        yield Finding("replica-group", f"the replica group lists {describe_ranks(repeated)} more than once")
    for role, column in zip(("source", "target"), zip(*pairs)):
        if repeated := _repeated(column):
            yield Finding("replica-group", f"more than one pair has {describe_ranks(repeated)} as its {role}")


def _lists_of(call: Call) -> dict[str, list[CallOperand]]:
    """The tensors of each list parameter, the destinations first."""
    roles = [role for role, operand in call.signature.operands.items() if operand.repeated]
    return {role: [operand for operand in call.operands if operand.role == role] for role in roles}


def _sizes(call: Call) -> list[int]:
    """The distinct lengths of the lists of ranks."""
    return sorted({len(ranks) for ranks in rank_lists_of(call.form) if ranks})


def _common(call: Call) -> Findings:
    yield from _rank_lists(call)
    yield from priority(call)
    lists = _lists_of(call)
    tensors = [operand for operands in lists.values() for operand in operands]
    if len({len(operands) for operands in lists.values()}) > 1:
        counts = " and ".join(f"`{role}` has {len(operands)}" for role, operands in lists.items())
        yield Finding("collective-operands", f"the lists must have equally many tensors, but {counts}")
    for dst, *sources in zip(*lists.values()):
        for source in sources:
            yield from call.expect_same_dtype(dst, source)
    if other := next((each for each in tensors if each.access.on_chip != tensors[0].access.on_chip), None):
        places = f"{tensors[0]} is in {MEMORY_NAMES[tensors[0].memory]} and {other} in {MEMORY_NAMES[other.memory]}"
        yield Finding("collective-operands", f"{places}, but the tensors must be all in SBUF or all in HBM")
    elif tensors and tensors[0].access.on_chip:
        instead = "copy the tiles to tensors in private HBM, and run the collective on those"
        yield from call.expect_ability(Ability.ON_CHIP_COLLECTIVE, instead)
    if call.has("op"):
        yield from operator(call, "op", ("add", "maximum", "minimum"))
        if tensors[0].dtype.kind == "packed":
            yield Finding("operand-dtype", f"{tensors[0]} is {tensors[0].dtype}, which cannot be reduced")


def _single_tensor(call: Call, where: str = "") -> Findings:
    if (count := call.form.roles.count("srcs")) > 1:
        help = "make one call for each tensor"
        yield Finding("collective-operands", f"`srcs` has {count} tensors, but{where} it takes only one", help)


def _expect_shape(dst: CallOperand, src: CallOperand, shape: tuple[int, ...], why: str = "") -> Findings:
    """A destination of another number of dims only has to have the right size, and on chip the right partitions."""
    expected = src.access.replace(dims=tuple((1, count) for count in shape))
    fits = dst.access.size == expected.size and (not dst.access.on_chip or dst.partitions == expected.partitions)
    if not fits or (len(dst.shape) == len(shape) and dst.shape != shape):
        yield Finding(
            "operand-shape", f"{dst} has shape {dst.shape}, but {src} of shape {src.shape}{why} needs {shape}"
        )


def _same_shapes(call: Call) -> Findings:
    for dst, *sources in zip(*_lists_of(call).values()):
        for source in sources:
            yield from _expect_shape(dst, source, source.shape)


def _fixed_size(call: Call) -> Findings:
    """The rules that the four fixed-size collectives share."""
    yield from _common(call)
    if call["srcs"].access.on_chip:
        yield from _single_tensor(call, " in SBUF")
        src, columns = call["srcs"], max([2, *_sizes(call)])
        if src.free_size < columns:
            message = f"{src} has {src.free_size} elements a partition, and a collective in SBUF may need {columns}"
            yield Finding("collective-reported-failure", message, "pad the tile, or run the collective in HBM")


def _one_kind_of_hbm(call: Call) -> Findings:
    for role, operands in _lists_of(call).items():
        if {"private_hbm", "shared_hbm"} <= {operand.memory for operand in operands}:
            yield Finding("collective-operands", f"`{role}` mixes tensors in private HBM and in shared HBM")


def all_reduce(call: Call) -> Findings:
    yield from _fixed_size(call)
    yield from _one_kind_of_hbm(call)
    yield from _same_shapes(call)


def all_gather(call: Call) -> Findings:
    yield from _fixed_size(call)
    yield from _one_kind_of_hbm(call)
    dim, first = call.option("collective_dim"), call["dsts"]
    if wrong := list(call.expect_one_of("collective_dim", (0, 1) if first.access.on_chip else (0,))):
        yield from wrong
        return
    for dst, src in zip(*_lists_of(call).values()):
        for size in _sizes(call):
            shape = tuple(count * (size if axis == dim else 1) for axis, count in enumerate(src.shape or (1,)))
            yield from _expect_shape(dst, src, shape, f", gathered from {size} ranks,")
    source = call["srcs"]
    if source.access.on_chip and sum(count > 1 for count in source.shape[1:]) > 1:
        message = f"{source} has shape {source.shape}, but a gather in SBUF takes tiles with a single free dim"
        yield Finding("operand-shape", message, "reshape both tiles to two dims")
    size = source.access.size * source.dtype.size
    if first.access.on_chip and size >= _SBUF_GATHER_BYTES and max(_sizes(call), default=0) == 4:
        message = f"{source} has {size:,} bytes, and a gather of 1 MiB from each of 4 ranks into SBUF failed on trn2"
        yield Finding("collective-reported-failure", message, "gather smaller tiles, or gather in HBM")


def _chunked(call: Call) -> Findings:
    """The rules of the collectives that split their sources into one chunk for each rank."""
    yield from _fixed_size(call)
    yield from call.expect_one_of("collective_dim", (0,))
    for dst, src in zip(*_lists_of(call).values()):
        for size in _sizes(call):
            if src.partitions % size:
                yield Finding(
                    "operand-shape", f"{src} has {src.partitions} rows, which {size} ranks cannot share evenly"
                )
            elif call.op_class is nki.ReduceScatterOp:
                shape = (src.partitions // size, *src.shape[1:])
                yield from _expect_shape(dst, src, shape, f", scattered over {size} ranks,")
            else:
                yield from _expect_shape(dst, src, src.shape)


def collective_permute(call: Call) -> Findings:
    yield from _common(call)
    yield from _single_tensor(call)
    yield from _same_shapes(call)


def _ring(call: Call) -> Findings:
    yield from _common(call)
    yield from _same_shapes(call)
    channels, given = tuple(range(call.form.roles.count("dsts_by_channel"))), call.option("channel_ids")
    if given != channels:
        message = f"`channel_ids` must count the channels from 0, so it must be {list(channels)}, not {list(given)}"
        yield Finding("option-value", message)


def _variable_length(call: Call) -> Findings:
    yield from _common(call)
    yield from _single_tensor(call)
    if nki.GatherVInstruction.matches(call.form):
        yield from call.expect_one_of("has_rdispls", (False,))
    metadata = call["metadata_tensor"]
    if metadata.dtype is not UINT32:
        yield Finding("operand-dtype", f"{metadata} is {metadata.dtype}, but must be uint32")
    heights = (4,) if call.option("has_rdispls") else (3, 4)
    for size in _sizes(call):
        shapes = [(*(1,) * metadata.access.on_chip, rows, size) for rows in heights]
        if metadata.shape not in shapes:
            where = f"for {size} ranks, in {MEMORY_NAMES[metadata.memory]},"
            yield Finding("operand-shape", f"{metadata} has shape {metadata.shape}, but {where} it must be {shapes[0]}")
    if merge_dims(metadata.access.dims[metadata.access.on_chip :]) != ((1, metadata.access.size),):
        yield Finding("collective-operands", f"{metadata} must be contiguous", "copy it to a tensor of its own")


def ring_rank_id(call: Call) -> Findings:
    yield from _rank_lists(call)
    for name in ("iteration_id", "channel_id"):
        if call.option(name) < 0:
            yield Finding("option-value", f"`{name}` must not be negative, but is {call.option(name)}")


RULES: RuleTable = {
    nki.AllReduceOp: all_reduce,
    nki.AllGatherOp: all_gather,
    nki.ReduceScatterOp: _chunked,
    nki.AllToAllOp: _chunked,
    nki.CollectivePermuteOp: collective_permute,
    nki.CollectivePermuteImplicitOp: _ring,
    nki.CollectivePermuteImplicitReduceOp: _ring,
    **{op: _variable_length for op in nki.INSTRUCTION_OPS if issubclass(op, nki.VariableLengthInstruction)},
    nki.RingRankIdOp: ring_rank_id,
}
