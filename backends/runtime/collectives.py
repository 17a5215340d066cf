"""Carries out the instructions at which a core must wait for others: collectives and `core_barrier`.

Each is a coroutine that yields a `Party` for every wait, so that all backends run the same steps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import ClassVar

import numpy as np

from nki_compiler.backends.faults import fault, outside_group
from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.multicore import Barrier
from nki_compiler.backends.runtime.ranks import Contribution, Rank
from nki_compiler.backends.runtime.rendezvous import Party
from nki_compiler.backends.semantics import Fault
from nki_compiler.backends.semantics.casts import unsigned
from nki_compiler.backends.semantics.collectives import ROUTES, Group, Write, combiner
from nki_compiler.dialects import nki
from nki_compiler.dialects.base import FormOp
from nki_compiler.target.forms import Form
from nki_compiler.target.topology import RankList, describe_ranks, position_of

_AGREED_OPTIONS = ("op", "collective_dim", "source_target_pairs")
"""The options in which the ranks of a list must agree, beside the list itself."""


class Collective(Party):
    """One core's side of a rendezvous of ranks. Creating it copies the operands `sent`, and announces the arrival."""

    CROSSES_RANKS: ClassVar[bool] = True

    def __init__(
        self,
        rank: Rank,
        core: int,
        execution: Execution,
        seat: tuple[RankList, int],
        sent: Sequence[int],
        metadata: Array | None = None,
    ) -> None:
        self.execution, self.site, self.sent, (ranks, self.position) = execution, execution.site, sent, seat
        form, views = execution.form, execution.load()
        sources = [views[operand].copy() for operand in sent]
        is_barrier, call = nki.CoreBarrierOp.matches(form), _describe_call(form, sent)
        self.own = Contribution(rank.number, core, ranks, is_barrier, call, self.site, sources, metadata)
        self.rendezvous = rank.world.arrive(self.own, self.position)

    @property
    def is_matched(self) -> bool:
        return self.rendezvous.is_complete

    @cached_property
    def group(self) -> Group:
        """What all ranks have sent. Raises DeviceError if they did not make the same call."""
        if self.rendezvous.result is None:
            parties = self.rendezvous.in_order()
            self._check_agreement(parties)
            sources, metadata = [party.sources for party in parties], [party.metadata for party in parties]
            self.rendezvous.result = Group(self.own.ranks, sources, metadata, combiner(self.execution.form))
        group: Group = self.rendezvous.result
        return group

    @cached_property
    def writes(self) -> list[Write]:
        """What this core receives."""
        return self.route(self.group)

    def route(self, group: Group) -> list[Write]:
        """The writes of this core for the data of a group, in the shapes of its operands."""
        form = self.execution.form
        try:
            writes = ROUTES[form.kind](form, group, self.position)
        except Fault as error:
            raise fault(error.code, self.site, error.message) from None
        shapes = [access.shape for access in form.accesses]
        return [
            Write(index, values.reshape(shapes[index]), None if mask is None else mask.reshape(shapes[index]))
            for index, values, mask in writes
        ]

    def receive(self) -> None:
        for operand, values, mask in self.writes:
            self.execution.places[operand].store(self.execution.spaces[operand], values, mask)

    def _check_agreement(self, parties: Sequence[Contribution]) -> None:
        calls: defaultdict[str, list[Contribution]] = defaultdict(list)
        for party in parties:
            calls[party.call].append(party)
        if len(calls) > 1:
            sides = [
                f"{describe_ranks(party.rank for party in side)} called {call} at {side[0].site}"
                for call, side in calls.items()
            ]
            raise fault("collective-mismatch", self.site, f"the ranks disagree: {', but '.join(sides)}")


def _describe_call(form: Form, sent: Sequence[int]) -> str:
    """All that the ranks must agree on. The tensors of a variable-length collective may differ in size."""
    options = ", ".join(f"{name}={form.options[name]}" for name in _AGREED_OPTIONS if name in form.options)
    has_sizes = not nki.VariableLengthInstruction.matches(form)
    sources = [form.accesses[operand] for operand in sent]
    tensors = " and ".join(f"{access.dtype} {access.shape}" if has_sizes else str(access.dtype) for access in sources)
    return form.kind + (f"({options})" if options else "") + (f" of {tensors}" if tensors else "")


def synchronize(rank: Rank, core: int, cores: int, op: FormOp, execution: Execution) -> Iterator[Party]:
    """Carry out a collective or a `core_barrier` on one of the `cores` of a rank."""
    form = execution.form
    if nki.CoreBarrierOp.matches(form):
        if cores == 1 and rank.number | 1 < rank.world.size:
            yield from _barrier_of_ranks(rank, execution)
        else:
            yield Barrier(rank, core, cores, "core_barrier", op)
    elif cores == 1 or all(access.memory != "shared_hbm" for access in form.accesses):
        yield from _collective(rank, core, execution)
    else:
        # The rank's shared tensors are complete once both cores have arrived, and a result in them is written once.
        yield (start := Barrier(rank, core, cores, "collective on shared HBM", op, execution))
        if not (core and _writes_same_shared_memory(execution, start.rendezvous.seats[0][1])):
            yield from _collective(rank, core, execution)
        yield Barrier(rank, core, cores, "collective on shared HBM", op)


def _collective(rank: Rank, core: int, execution: Execution) -> Iterator[Party]:
    form = execution.form
    if (seat := position_of(rank.number, form)) is None:
        if "replica_group" in form.options:
            raise outside_group(execution.site)
        return
    metadata = None
    if nki.TriggerInstruction.matches(form):
        if (metadata := rank.prepared.pop(core, None)) is None:
            raise fault("collective-unpaired", execution.site, "no prepare has run before this trigger")
    elif nki.VariableLengthInstruction.matches(form):
        table = execution.load()[form.roles.index("metadata_tensor")]
        metadata = table.reshape(table.shape[-2:]).copy()
        if nki.PrepareInstruction.matches(form):
            rank.prepared[core], seat = metadata, ((rank.number,), 0)  # it waits for no other rank
    sent = [operand for operand, role in enumerate(form.roles) if role.startswith("srcs")]
    yield (party := Collective(rank, core, execution, seat, sent, metadata))
    party.receive()


def _writes_same_shared_memory(one: Execution, other: Execution | None) -> bool:
    def outputs(execution: Execution) -> list[object]:
        return [(place.access, place.address) for place in compress(execution.places, execution.form.written)]

    memories = {access.memory for access in compress(one.form.accesses, one.form.written)}
    return memories == {"shared_hbm"} and other is not None and outputs(one) == outputs(other)


def _barrier_of_ranks(rank: Rank, execution: Execution) -> Iterator[Party]:
    """A `core_barrier` at LNC 1, where it joins the two ranks of an HBM stack and merges their copies of `data`.

    A rank counts as having written the elements that have changed since the last merge.
    """
    tensor, first = execution.places[0].tensor, rank.number & ~1
    seat = (first, first + 1), rank.number - first
    if tensor.buffer.on_chip or tensor.role in ("argument", "constant") or tensor.contents is not None:
        yield (party := Collective(rank, 0, execution, seat, ()))
        party.receive()
        return
    place = Place(tensor.buffer.whole, tensor.address, tensor)
    whole = Execution(execution.form.with_accesses([place.access]), execution.site, [place], execution.spaces)
    bits = whole.load()[0].view(unsigned(tensor.buffer.dtype))
    earlier = rank.merged.get(tensor.address)
    changed = bits != (earlier if earlier is not None and earlier.shape == bits.shape else 0)
    yield (party := Collective(rank, 0, whole, seat, [0], np.asarray(changed)))
    party.receive()
    rank.merged[tensor.address] = bits.copy()
