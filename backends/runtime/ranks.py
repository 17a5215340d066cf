"""Runs a `World` of ranks, which execute one program on their own data and synchronize in collectives.

A backend runs each rank as a coroutine, which yields when it can only go on once another rank has arrived somewhere.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.spaces import Array
from nki_compiler.backends.runtime.blas import single_blas_thread
from nki_compiler.backends.runtime.rendezvous import Rendezvous, RendezvousTable
from nki_compiler.diagnostics import DeviceError, Site
from nki_compiler.target.topology import RankList, describe_ranks

RankRun: TypeAlias = Generator[None, None, list[Array]]
"""The coroutine of one rank. It returns the rank's results."""

_CODES_THAT_NAME_RANKS = ("collective-mismatch", "collective-metadata", "shared-hbm-conflict")


@dataclass(eq=False)
class Contribution:
    """The input of one core of a rank to a collective. It is plain data, so that it can be sent to another process."""

    rank: int
    core: int
    ranks: RankList
    is_barrier: bool
    call: str
    """The instruction with all that the ranks must agree on, as messages show it."""
    site: Site
    sources: Sequence[Array] = ()
    metadata: Any = None
    annotation: Any = None
    """Data that the rank's observer passes to the observers of the other ranks."""


@dataclass(eq=False)
class Rank:
    """One rank of a run."""

    number: int
    world: World
    threads: Executor
    """The threads that all ranks of the process share."""
    table: RendezvousTable[Any] = field(default_factory=RendezvousTable)
    """The synchronization points between its own cores."""
    prepared: dict[int, Array] = field(default_factory=dict)
    """For each core, the metadata that its last prepare read."""
    merged: dict[int, Array] = field(default_factory=dict)
    """At LNC 1, the contents of each shared tensor after its last `core_barrier`, by address."""


class World:
    """The ranks of one run. `local` are those that this process runs, by default all of them."""

    JOINS_PROCESSES: ClassVar[bool] = False
    """Whether a run needs other processes, so that this one cannot repeat it alone."""

    def __init__(self, size: int = 1, local: Sequence[int] | None = None) -> None:
        self.size = size
        self.local = range(size) if local is None else local
        self._table = RendezvousTable[Contribution]()
        self._arrivals = 0

    def arrive(self, contribution: Contribution, position: int) -> Rendezvous[Contribution]:
        """Enter a collective. `position` is that of the rank in its list."""
        self._arrivals += 1
        channel = contribution.ranks, contribution.core, contribution.is_barrier
        return self._table.arrive(channel, len(contribution.ranks), position, contribution)

    def run(self, start: Callable[[Rank], RankRun]) -> list[list[Array]]:
        """Run the local ranks in turn until all have ended, and return the results of each."""
        results: dict[int, list[Array]] = {}
        # The executor starts no thread until it is given work.
        with np.errstate(all="ignore"), single_blas_thread(), ThreadPoolExecutor() as threads:
            running = {number: start(Rank(number, self, threads)) for number in self.local}
            while True:
                arrivals = self._arrivals
                for number, run in list(running.items()):
                    if (ended := self._advance(number, run)) is not None:
                        results[number] = ended
                        del running[number]
                if not (unfinished := self._unfinished(running)):
                    return [results[number] for number in self.local]
                if arrivals == self._arrivals:
                    raise self._explain_deadlock(unfinished)

    def _advance(self, number: int, run: RankRun) -> list[Array] | None:
        """Run a rank until it is blocked. Returns its results if it ends."""
        try:
            next(run)
        except StopIteration as end:
            results: list[Array] = end.value
            return results
        except DeviceError as error:
            if self.size > 1 and (found := error.diagnostic).code not in _CODES_THAT_NAME_RANKS:
                error.diagnostic = replace(found, message=f"{found.message}, on rank {number}")
                error.args = (error.diagnostic,)
            raise
        return None

    def _unfinished(self, running: Collection[int]) -> Collection[int]:
        """The ranks of the whole world that have not ended, given the local ones."""
        return running

    def _explain_deadlock(self, unfinished: Collection[int]) -> DeviceError:
        """The error for ranks that wait in a collective which the other ranks of their list never reach."""
        waits = [list(rendezvous.seats.values()) for rendezvous in self._table.incomplete()]
        present = next((each for each in waits if any(one.rank in self.local for one in each)), waits[0])
        first = next((one for one in present if one.rank in self.local), present[0])
        elsewhere = {one.rank: one for each in waits if each is not present for one in each if one.core == first.core}
        absent: defaultdict[str, list[int]] = defaultdict(list)
        for rank in sorted(set(first.ranks) - {one.rank for one in present}):
            other = elsewhere.get(rank)
            where = f"waiting in {_describe(other)} at {other.site}" if other else "blocked on another core"
            absent[where if rank in unfinished else "finished"].append(rank)
        others = ", and ".join(_are(ranks, where) for where, ranks in absent.items())
        message = f"{_are([one.rank for one in present], f'waiting in {_describe(first)}')}, but {others}"
        if elsewhere.keys() & set(first.ranks):
            return fault("collective-mismatch", first.site, f"the ranks disagree: {message}")
        return fault("deadlock", first.site, f"deadlock: {message}")


def _describe(contribution: Contribution) -> str:
    return f"{contribution.call} among ranks {list(contribution.ranks)}"


def _are(ranks: Sequence[int], state: str) -> str:
    return f"{describe_ranks(ranks)} {'are' if len(ranks) > 1 else 'is'} {state}"
