"""The functions of `nki.collectives`, which move data between the ranks that run one kernel.

Each signature is NKI's, followed by `*args` and `**kwargs`, which belong to nkic's released interface. A call that
puts anything there is an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from xdsl.dialects.builtin import i32

from nki_compiler.dialects import nki
from nki_compiler.tracer.emission.emit import TensorList, emit, record
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.tensors.tensor import NkiTensor
from nki_compiler.tracer.values.opcodes import Operator
from nki_compiler.tracer.values.replica_groups import ReplicaGroup
from nki_compiler.tracer.values.scalars import VirtualRegister, new_register
from nki_compiler.tracer.views.view import require_tensor

Tensors: TypeAlias = Sequence[NkiTensor]


def _tensors(given: object, what: str) -> TensorList:
    if not isinstance(given, list | tuple):
        raise TypeError(f"{what} must be a list of tensors, not {type(given).__name__}")
    return TensorList(require_tensor(tensor, f"{what}[{index}]") for index, tensor in enumerate(given))


def _channels(given: object, what: str) -> TensorList:
    """The tensor of each channel, from a list of lists of one tensor."""
    if not isinstance(given, list | tuple):
        raise TypeError(f"{what} must be a list of lists of tensors, not {type(given).__name__}")
    channels = [_tensors(tensors, f"{what}[{index}]") for index, tensors in enumerate(given)]
    if any(len(tensors) != 1 for tensors in channels):
        raise ValueError(f"{what} must hold exactly one tensor for each channel")
    return TensorList(tensor for (tensor,) in channels)


def _reject_surplus(op: type[nki.Instruction], given: dict[str, Any]) -> None:
    if given["kwargs"]:
        raise TypeError(f"{op.kind()}() got an unexpected keyword argument {min(given['kwargs'])!r}")
    if given["args"]:
        raise TypeError(f"{op.kind()}() got too many positional arguments")


def _arguments(op: type[nki.Instruction], given: dict[str, Any]) -> dict[str, Any]:
    """Convert a call's arguments to those of `record`: the tensors in the order of the signature, then the options."""
    _reject_surplus(op, given)
    signature, flatten = op.signature(), _channels if issubclass(op, nki.RingInstruction) else _tensors
    arguments = {name: given[name] for name in (*signature.operands, *signature.options)}
    for role, operand in signature.operands.items():
        arguments[role] = (flatten if operand.repeated else require_tensor)(given[role], f"{op.kind()}: {role}")
    if "replica_group" in arguments:
        if not isinstance(group := given["replica_group"], ReplicaGroup):
            wanted = "a ReplicaGroup, such as ReplicaGroup([[0, 1]])"
            raise TypeError(f"{op.kind()}: replica_group must be {wanted}, not {type(group).__name__}")
        arguments["replica_group"] = group.rank_lists
    return arguments


def _emit(op: type[nki.Instruction], given: dict[str, Any]) -> NkiInstruction:
    """Record a collective. `given` holds the parameters of its function, which have the names of the op's."""
    return emit(op, given["name"], **_arguments(op, given))


def all_reduce(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    op: Operator,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Reduce each of `srcs` over the ranks of a list, and write the result to `dsts` on all of them.

    `op` is `nl.add`, `nl.minimum` or `nl.maximum`. The tensors are all in HBM, or they are one pair in SBUF.
    """
    return _emit(nki.AllReduceOp, locals())


def all_gather(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Concatenate each of `srcs` over the ranks of a list, and write the result to `dsts` on all of them.

    The tensors are all in HBM, where `collective_dim` is 0, or they are one pair of 2-D tiles, where it is 0 or 1.
    """
    return _emit(nki.AllGatherOp, locals())


def reduce_scatter(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    op: Operator,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Reduce each of `srcs` over the ranks of a list, and write chunk k of the result to `dsts` on its k-th rank.

    `collective_dim` is 0, and `op` is as for `all_reduce`. The tensors are all in HBM, or they are one pair in SBUF.
    """
    return _emit(nki.ReduceScatterOp, locals())


def all_to_all(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Send chunk k of each of `srcs` to the k-th rank of a list, which concatenates what it receives in `dsts`.

    `collective_dim` is 0, and the tensors are in HBM.
    """
    return _emit(nki.AllToAllOp, locals())


def collective_permute(
    srcs: Tensors,
    dsts: Tensors,
    source_target_pairs: Sequence[Sequence[int]],
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """For each (source, target) pair of ranks, copy the source's tensor to the target's.

    `srcs` and `dsts` hold one tensor in HBM each. A rank that is no target keeps the contents of its `dsts`.
    """
    return _emit(nki.CollectivePermuteOp, locals())


def collective_permute_implicit(
    srcs_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    channel_ids: Sequence[int] = (0,),
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Send each channel's source to the next rank of a ring, and receive from the previous one.

    Each channel has a list of one tensor, in HBM or SBUF. The device chooses the order of the ring, so use
    `collective_permute_implicit_current_processing_rank_id` to learn whose data has arrived.
    """
    _emit(nki.CollectivePermuteImplicitOp, locals())


def collective_permute_implicit_reduce(
    srcs0_by_channel: Sequence[Tensors],
    srcs1_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    op: Operator,
    channel_ids: Sequence[int] = (0,),
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Like `collective_permute_implicit`, but each rank sends `op(src0, src1)` of each channel's two sources."""
    _emit(nki.CollectivePermuteImplicitReduceOp, locals())


def all_to_all_v(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    metadata_tensor: NkiTensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Send each of the N ranks of a list its own run of elements. `srcs` and `dsts` hold one flat tensor in HBM each.

    `metadata_tensor` is uint32, of shape (rows, N) in HBM or (1, rows, N) in SBUF, with a column for each rank:

    - Row 0 holds the number of elements to send, and row 1 their offset in the source.
    - Row 2 is set to the number of elements received, unless `recv_counts_known`.
    - With `has_rdispls`, row 3 holds their offset in the destination. Otherwise that is divided into N equal slots.
    """
    return _emit(nki.AllToAllVOp, locals())


def all_gather_v(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    metadata_tensor: NkiTensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Like `all_to_all_v`, but every rank is sent the run that column 0 describes. `has_rdispls` must be False."""
    return _emit(nki.AllGatherVOp, locals())


class _Prepared(NkiInstruction):
    """The handle of a prepare. It carries the arguments of the trigger, which is the op that holds the tensors."""

    __slots__ = ("arguments", "trigger")

    def __init__(self, op: type[nki.PrepareInstruction], given: dict[str, Any]) -> None:
        _reject_surplus(op, given)
        self.trigger = nki.TRIGGERS[op]
        self.arguments = _arguments(self.trigger, given)
        super().__init__(record(op, given["name"], _arguments(op, given)))


def _trigger(op: type[nki.TriggerInstruction], given: dict[str, Any]) -> NkiInstruction:
    _reject_surplus(op, given)
    prepared = given["prepare_instr"]
    if not isinstance(prepared, _Prepared) or prepared.trigger is not op:
        raise TypeError(f"{op.kind()} takes what {op.kind().replace('trigger', 'prepare')} returns, not {prepared!r}")
    return emit(op, given["name"], **prepared.arguments)


def all_to_all_v_prepare(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    metadata_tensor: NkiTensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Start an `all_to_all_v` by reading only its metadata. Pass the result to `all_to_all_v_trigger`."""
    return _Prepared(nki.AllToAllVPrepareOp, locals())


def all_gather_v_prepare(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    metadata_tensor: NkiTensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> NkiInstruction:
    """Start an `all_gather_v` by reading only its metadata. Pass the result to `all_gather_v_trigger`."""
    return _Prepared(nki.AllGatherVPrepareOp, locals())


def all_to_all_v_trigger(
    prepare_instr: NkiInstruction, name: str | None = None, *args: Any, **kwargs: Any
) -> NkiInstruction:
    """Move the data of a prepared `all_to_all_v`. No other prepare may come between the two."""
    return _trigger(nki.AllToAllVTriggerOp, locals())


def all_gather_v_trigger(
    prepare_instr: NkiInstruction, name: str | None = None, *args: Any, **kwargs: Any
) -> NkiInstruction:
    """Move the data of a prepared `all_gather_v`. No other prepare may come between the two."""
    return _trigger(nki.AllGatherVTriggerOp, locals())


def _rank_register(op: type[nki.RankInstruction], given: dict[str, Any]) -> VirtualRegister:
    return new_register(record(op, given["name"], _arguments(op, given), i32))


def rank_id(name: str | None = None, *args: Any, **kwargs: Any) -> VirtualRegister:
    """Return a register that holds the number of this rank, for use as an offset or a loop bound."""
    return _rank_register(nki.RankIdOp, locals())


def collective_permute_implicit_current_processing_rank_id(
    iteration_id: int,
    replica_group: ReplicaGroup,
    channel_id: int = 0,
    name: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> VirtualRegister:
    """Return a register that holds the rank whose data has arrived after `iteration_id` implicit permutes."""
    return _rank_register(nki.RingRankIdOp, locals())
