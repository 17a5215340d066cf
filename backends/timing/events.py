"""The discrete-event kernel: actors that advance in time order, and the semaphores and rendezvous that block them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator
from heapq import heappop, heappush, heappushpop
from itertools import count
from typing import TypeAlias

from nki_compiler.backends.runtime.rendezvous import Rendezvous, RendezvousTable
from nki_compiler.backends.timing.records import Record, Signal

Actor: TypeAlias = Iterator[float | None]
"""A coroutine that yields the time at which it wants to resume, or None if another actor will wake it.

An actor runs ahead of the others for as long as it can. It yields a time only before it acquires a resource that
another actor could acquire first.
"""


class EventQueue:
    """A priority queue of the runnable actors, earliest first."""

    def __init__(self) -> None:
        self.current: Actor = iter(())
        self._heap: list[tuple[float, int, Actor]] = []
        self._ticket = count().__next__

    def wake(self, actor: Actor, time: float) -> None:
        heappush(self._heap, (time, self._ticket(), actor))

    def run(self) -> None:
        """Run until every actor has ended or is blocked."""
        heap, ticket = self._heap, self._ticket
        while heap:
            actor = self.current = heappop(heap)[2]
            while (time := next(actor, None)) is not None:
                if heap and heap[0][0] <= time:
                    actor = self.current = heappushpop(heap, (time, ticket(), actor))[2]


class Semaphores:
    """The semaphores of one core. `signals[s][v - 1]` is the event, maybe in the future, that brings s to v."""

    def __init__(self, events: EventQueue) -> None:
        self.signals: defaultdict[int, list[Signal]] = defaultdict(list)
        self._waiting: dict[int, list[tuple[int, Actor]]] = {}
        self._events = events

    def add(self, semaphore: int, signal: Signal, amount: int = 1) -> None:
        signals = self.signals[semaphore]
        signals += (signal,) * amount
        for value, actor in self._waiting.pop(semaphore, ()):
            if value <= len(signals):
                self._events.wake(actor, signal.done)
            else:
                self._waiting.setdefault(semaphore, []).append((value, actor))

    def block(self, semaphore: int, value: int) -> None:
        """Wake the current actor when the semaphore reaches `value`. The actor must yield None next."""
        self._waiting.setdefault(semaphore, []).append((value, self._events.current))


class Arrivals:
    """The rendezvous between the cores of a rank. Each party brings a record that is done when the core has arrived."""

    def __init__(self, events: EventQueue, cores: int) -> None:
        self._events, self._cores, self._table = events, cores, RendezvousTable[Record]()
        self._waiting: defaultdict[Rendezvous[Record], list[Actor]] = defaultdict(list)

    def arrive(self, channel: Hashable, core: int, record: Record) -> Rendezvous[Record]:
        rendezvous = self._table.arrive(channel, self._cores, core, record)
        for actor in self._waiting.pop(rendezvous, ()) if rendezvous.is_complete else ():
            self._events.wake(actor, record.done)
        return rendezvous

    def wait(self, rendezvous: Rendezvous[Record]) -> Generator[None, None, Record]:
        """Block the current actor until all cores have arrived, and return the record of the last."""
        if not rendezvous.is_complete:
            self._waiting[rendezvous].append(self._events.current)
            yield None
        return max(rendezvous.seats.values(), key=lambda record: record.done)
