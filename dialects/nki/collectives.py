"""The collectives, which move data between ranks, and the instructions that give a rank's number."""

from dataclasses import replace
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import DmaInstruction, SequencerInstruction
from nki_compiler.dialects.nki.vocabulary import DMA_IN, DMA_OUT, link
from nki_compiler.dialects.schema import Operand, Option, Signature, flag, integer, integers, operator, rows
from nki_compiler.dialects.traits import Collective, Mnemonics, OverwritesDestination, RejectsScalarOffset
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.dtypes import UINT32
from nki_compiler.target.forms import HBM

_SOURCES, _RESULTS = replace(DMA_IN, repeated=True), replace(DMA_OUT, repeated=True)
_ANYWHERE = {"dsts": _RESULTS, "srcs": _SOURCES}
_IN_HBM = {role: replace(operand, memories=HBM) for role, operand in _ANYWHERE.items()}
_METADATA = replace(DMA_IN, dtypes=(UINT32,))
_GROUP = rows(None)


def _signature(operands: dict[str, Operand], **options: Option) -> Signature:
    return Signature(operands, options | {"priority": integer(None)}, engines=("gpsimd",), state=link)


def _variable_length(operands: dict[str, Operand]) -> Signature:
    return _signature(operands, replica_group=_GROUP, recv_counts_known=flag(), has_rdispls=flag())


_PREPARE = _variable_length({"metadata_tensor": _METADATA})
_VARIABLE = _variable_length(
    _IN_HBM | {"metadata_tensor": replace(_METADATA, written=True, read_only_if="recv_counts_known")}
)


class CollectiveInstruction(DmaInstruction):
    """An instruction of `nki.collectives`. GpSimd issues it, and it completes in order on the `collective` queue.

    `replica_group` holds disjoint lists of ranks, and each list runs the instruction on its own.
    """

    traits = traits_def(Mnemonics("PSEUDO_TRIGGER_COLLECTIVE"), Collective(), RejectsScalarOffset())


@irdl_op_definition
class AllReduceOp(CollectiveInstruction):
    """Reduce each source over the ranks, element by element. Every rank receives the result."""

    name = "nki.all_reduce"
    traits = traits_def(_signature(_ANYWHERE, replica_group=_GROUP, op=operator()), OverwritesDestination())


@irdl_op_definition
class AllGatherOp(CollectiveInstruction):
    """Concatenate the ranks' sources along `collective_dim`. Every rank receives the result."""

    name = "nki.all_gather"
    traits = traits_def(
        _signature(
            {role: replace(operand, rank=2) for role, operand in _ANYWHERE.items()},
            replica_group=_GROUP,
            collective_dim=integer(),
        ),
        OverwritesDestination(),
    )


@irdl_op_definition
class ReduceScatterOp(CollectiveInstruction):
    """Reduce each source over the ranks. The k-th rank receives the k-th chunk of the result."""

    name = "nki.reduce_scatter"
    traits = traits_def(
        _signature(_ANYWHERE, replica_group=_GROUP, collective_dim=integer(), op=operator()), OverwritesDestination()
    )


@irdl_op_definition
class AllToAllOp(CollectiveInstruction):
    """The k-th rank receives the k-th chunk of every rank's source, concatenated."""

    name = "nki.all_to_all"
    traits = traits_def(_signature(_IN_HBM, replica_group=_GROUP, collective_dim=integer()), OverwritesDestination())


@irdl_op_definition
class CollectivePermuteOp(CollectiveInstruction):
    """The target of each pair receives the tensor of its source. Any other rank keeps its destination."""

    name = "nki.collective_permute"
    traits = traits_def(_signature(_IN_HBM, source_target_pairs=rows(2)))


class RingInstruction(CollectiveInstruction):
    """A step around a ring of ranks. Each of its parameters holds one tensor for each channel."""

    traits = traits_def(OverwritesDestination())


@irdl_op_definition
class CollectivePermuteImplicitOp(RingInstruction):
    """Each rank receives the sources of its predecessor in the ring."""

    name = "nki.collective_permute_implicit"
    traits = traits_def(
        _signature(
            {"dsts_by_channel": _RESULTS, "srcs_by_channel": _SOURCES}, replica_group=_GROUP, channel_ids=integers((0,))
        )
    )


@irdl_op_definition
class CollectivePermuteImplicitReduceOp(RingInstruction):
    """Each rank receives `op(src0, src1)` of its predecessor in the ring."""

    name = "nki.collective_permute_implicit_reduce"
    traits = traits_def(
        _signature(
            {"dsts_by_channel": _RESULTS, "srcs0_by_channel": _SOURCES, "srcs1_by_channel": _SOURCES},
            replica_group=_GROUP,
            op=operator(),
            channel_ids=integers((0,)),
        )
    )


class VariableLengthInstruction(CollectiveInstruction):
    """A collective, or half of one, whose counts and offsets come from `metadata_tensor` at run time."""


class GatherVInstruction(VariableLengthInstruction):
    """`all_gather_v` or one of its halves. A rank sends the same chunk to every rank."""


class PrepareInstruction(VariableLengthInstruction):
    """The first half of a split collective. It only reads the metadata, and keeps it for the trigger."""

    traits = traits_def(_PREPARE)


class TriggerInstruction(VariableLengthInstruction):
    """The second half of a split collective. It moves the data, by the metadata that the prepare read."""

    traits = traits_def(_VARIABLE)


@irdl_op_definition
class AllToAllVOp(VariableLengthInstruction):
    """Send each rank its own chunk of the flat source."""

    name = "nki.all_to_all_v"
    traits = traits_def(_VARIABLE)


@irdl_op_definition
class AllGatherVOp(GatherVInstruction):
    """Send every rank the same chunk of the flat source."""

    name = "nki.all_gather_v"
    traits = traits_def(_VARIABLE)


@irdl_op_definition
class AllToAllVPrepareOp(PrepareInstruction):
    """Read the metadata of an `all_to_all_v`."""

    name = "nki.all_to_all_v_prepare"


@irdl_op_definition
class AllGatherVPrepareOp(PrepareInstruction, GatherVInstruction):
    """Read the metadata of an `all_gather_v`."""

    name = "nki.all_gather_v_prepare"


@irdl_op_definition
class AllToAllVTriggerOp(TriggerInstruction):
    """Move the data of the prepared `all_to_all_v`."""

    name = "nki.all_to_all_v_trigger"


@irdl_op_definition
class AllGatherVTriggerOp(TriggerInstruction, GatherVInstruction):
    """Move the data of the prepared `all_gather_v`."""

    name = "nki.all_gather_v_trigger"


TRIGGERS: dict[type[PrepareInstruction], type[TriggerInstruction]] = {
    AllToAllVPrepareOp: AllToAllVTriggerOp,
    AllGatherVPrepareOp: AllGatherVTriggerOp,
}
"""The op that completes each prepare."""


class RankInstruction(SequencerInstruction):
    """An instruction whose i32 result is the number of a rank."""

    LOADS: ClassVar[bool] = True
    traits = traits_def(Mnemonics("PSEUDO_RANK_ID"))

    @property
    def result(self) -> SSAValue:
        return self.results[0]


@irdl_op_definition
class RankIdOp(RankInstruction):
    """The number of the rank that runs it."""

    name = "nki.rank_id"
    traits = traits_def(Signature(engines=ENGINES))


@irdl_op_definition
class RingRankIdOp(RankInstruction):
    """The rank whose data has arrived after `iteration_id` steps around the ring."""

    name = "nki.collective_permute_implicit_current_processing_rank_id"
    traits = traits_def(
        Signature(
            options={"iteration_id": integer(), "replica_group": _GROUP, "channel_id": integer(0)}, engines=ENGINES
        )
    )
