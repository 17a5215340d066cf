"""The discrete-event kernel: actors that advance in time order, and the semaphores that block them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush, heappushpop
from itertools import count
from typing import TypeAlias

from nki_compiler.backends.timing.records import Signal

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
