"""Carries definedness tags through a collective, from the sanitizer of one rank to those of the others.

A tag means something only to its own rank. On the way it is a code that also holds the sender's position in the list,
and the receiver gives each code a tag of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.runtime.collectives import Collective
from nki_compiler.backends.runtime.ranks import Contribution
from nki_compiler.backends.sanitizer.propagation import TagWrite, element_tags, words_of
from nki_compiler.backends.sanitizer.report import Instance, Origin, Reporter, first_nonzero
from nki_compiler.backends.sanitizer.tensors import TrackedTensor
from nki_compiler.backends.semantics.collectives import RECEIVE_OFFSETS, SEND_COUNTS, SEND_OFFSETS, Group
from nki_compiler.dialects import nki

_TAGS = 256


class _Sent(NamedTuple):
    """The undefined data among the sources of one rank."""

    codes: list[Array]
    origins: dict[int, Origin]


def attach_tags(collective: Collective, operands: Sequence[TrackedTensor], reporter: Reporter, at: Instance) -> None:
    """Annotate a rank's contribution with the tags of its sources, unless they are all defined."""
    places = collective.execution.places
    if all(operands[index].is_defined(places[index]) for index in collective.sent):
        return
    tags = [element_tags(operands[index].load(places[index], reporter, at)) for index in collective.sent]
    origins = {tag: reporter.origin(tag) for each in tags for tag in np.unique(each).tolist() if tag}
    base = np.uint32(collective.position * _TAGS)
    collective.own.annotation = _Sent([np.where(each, each + base, np.uint32(0)) for each in tags], origins)


def check_metadata(collective: Collective, operands: Sequence[TrackedTensor], reporter: Reporter, at: Instance) -> None:
    """Check that the counts and offsets which a variable-length collective reads are defined."""
    form = collective.execution.form
    if not nki.VariableLengthInstruction.matches(form) or nki.TriggerInstruction.matches(form):
        return
    index = form.roles.index("metadata_tensor")
    tags = element_tags(operands[index].load(collective.execution.places[index], reporter, at))
    rows = [SEND_COUNTS, SEND_OFFSETS, *[RECEIVE_OFFSETS] * form.options["has_rdispls"]]
    used = tags.reshape(tags.shape[-2:])[rows, : 1 if nki.GatherVInstruction.matches(form) else None]
    if used.any():
        row, column = first_nonzero(used)
        message = f"row {rows[row]}, column {column} of the metadata is read, but is unwritten data"
        raise reporter.undefined("unwritten-address", at, message, int(used[row, column]))


def received_tags(collective: Collective, reporter: Reporter) -> Iterator[TagWrite]:
    """The tags that a collective will write."""
    form, writes, parties = collective.execution.form, collective.writes, collective.rendezvous.in_order()
    if nki.CoreBarrierOp.matches(form):  # Whatever the other rank of the pair has defined is now defined for both.
        theirs = parties[1 - collective.position].annotation
        yield from (TagWrite(0, None, None if theirs is None else theirs.codes[0] == 0) for _ in writes)
    elif all(party.annotation is None for party in parties):
        yield from (TagWrite(operand, None, mask) for operand, _, mask in writes)
    else:
        group = collective.group
        if group.shadow is None:
            codes = [_codes_of(party) for party in parties]
            group.shadow = Group(group.ranks, codes, group.metadata, lambda _, arrays: reduce(np.maximum, arrays))
        for operand, codes_in, mask in collective.route(group.shadow):
            words = None
            if form.roles[operand] != "metadata_tensor" and codes_in.any():
                distinct, inverse = np.unique(codes_in, return_inverse=True)
                tags = np.array([_own_tag(code, collective, reporter) for code in distinct.tolist()], np.uint8)
                words = words_of(tags[inverse].reshape(codes_in.shape), form.accesses[operand].dtype)
            yield TagWrite(operand, words, mask)


def _codes_of(party: Contribution) -> list[Array]:
    sent: _Sent | None = party.annotation
    return [np.zeros(source.shape, np.uint32) for source in party.sources] if sent is None else sent.codes


def _own_tag(code: int, collective: Collective, reporter: Reporter) -> int:
    position, tag = divmod(code, _TAGS)
    if not tag or position == collective.position:
        return tag
    sender = collective.rendezvous.seats[position]
    origin: Origin = sender.annotation.origins[tag]
    if origin.rank is None:
        origin = origin._replace(rank=sender.rank)
    return reporter.tag(origin, lambda: origin)
