"""The rendezvous of N parties, on which every synchronization between cores and between ranks is built.

A rendezvous has a fixed number of seats, and is complete once each is taken. A channel is a sequence of them: the k-th
arrival at one seat of a channel meets the k-th arrival at each of its other seats.

| synchronization             | channel                           | seats                     |
|-----------------------------|-----------------------------------|---------------------------|
| `sendrecv`                  | sender, receiver and pipe         | the sender, the receiver  |
| `core_barrier`, loop edge   | the kind of barrier               | the cores of a rank       |
| collective                  | a list of ranks, and a core       | that core of each rank    |
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from nki_compiler.diagnostics import Site

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Rendezvous(Generic[T]):
    """One synchronization point, with what each party has brought to it."""

    size: int
    seats: dict[int, T] = field(default_factory=dict)
    result: Any = None
    """A value that the first party to leave may compute for the others."""

    @property
    def is_complete(self) -> bool:
        return len(self.seats) == self.size

    def in_order(self) -> list[T]:
        return [self.seats[seat] for seat in range(self.size)]


class RendezvousTable(Generic[T]):
    """Matches arrivals. It holds only the rendezvous that are not complete."""

    def __init__(self) -> None:
        self._channels: defaultdict[Hashable, deque[Rendezvous[T]]] = defaultdict(deque)

    def arrive(self, channel: Hashable, size: int, seat: int, value: T) -> Rendezvous[T]:
        """Take a seat in the first rendezvous of a channel where it is free."""
        queue = self._channels[channel]
        for rendezvous in queue:
            if seat not in rendezvous.seats:
                break
        else:
            queue.append(rendezvous := Rendezvous(size))
        rendezvous.seats[seat] = value
        if rendezvous.is_complete:
            queue.popleft()
        return rendezvous

    def incomplete(self) -> Iterator[Rendezvous[T]]:
        """The oldest incomplete rendezvous of each channel."""
        return (queue[0] for queue in self._channels.values() if queue)


class Party:
    """One core's side of a synchronization point. A backend suspends the core, or one engine, until it is matched."""

    CROSSES_RANKS: ClassVar[bool] = False

    site: Site

    @property
    def is_matched(self) -> bool:
        raise NotImplementedError

    def describe(self) -> str:
        """What the core is waiting for, for a deadlock message."""
        raise NotImplementedError
