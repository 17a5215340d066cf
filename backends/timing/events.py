"""The core of the event simulation: actors that advance in the order of time, and the semaphores that block them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush, heappushpop
from itertools import count
from typing import TypeAlias

from nki_compiler.backends.timing.records import Signal

Actor: TypeAlias = Iterator[float | None]
"""It yields the time at which it wants to go on, or None when another will wake it.

An actor runs ahead of the others for as long as it can. It yields a time only before it takes something that they
could take first.
"""


class Agenda:
    """The actors that can go on, earliest first."""

    def __init__(self) -> None:
        self.current: Actor = iter(())
        self._heap: list[tuple[float, int, Actor]] = []
        self._ticket = count().__next__

    def wake(self, actor: Actor, time: float) -> None:
        heappush(self._heap, (time, self._ticket(), actor))

    def run(self) -> None:
        """Go on until every actor has ended or is blocked."""
        heap, ticket = self._heap, self._ticket
        while heap:
            actor = self.current = heappop(heap)[2]
            while (time := next(actor, None)) is not None:
                if heap and heap[0][0] <= time:
                    actor = self.current = heappushpop(heap, (time, ticket(), actor))[2]


class Semaphores:
    """Those of one core. `signals[s][v - 1]` is what brings semaphore s to v: it may lie in the future."""

    def __init__(self, agenda: Agenda) -> None:
        self.signals: defaultdict[int, list[Signal]] = defaultdict(list)
        self._waiting: dict[int, list[tuple[int, Actor]]] = {}
        self._agenda = agenda

    def add(self, semaphore: int, signal: Signal, amount: int = 1) -> None:
        signals = self.signals[semaphore]
        signals += (signal,) * amount
        for value, actor in self._waiting.pop(semaphore, ()):
            if value <= len(signals):
                self._agenda.wake(actor, signal.done)
            else:
                self._waiting.setdefault(semaphore, []).append((value, actor))

    def block(self, semaphore: int, value: int) -> None:
        """Have the current actor, which must now yield None, woken once the value is due."""
        self._waiting.setdefault(semaphore, []).append((value, self._agenda.current))
