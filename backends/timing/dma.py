"""The 16 DMA engines of a core, the queues that feed them, and the HBM stack that the cores share."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from math import ceil

from nki_compiler.backends.timing.events import Actor, Agenda, Semaphores
from nki_compiler.backends.timing.records import Record, Signal, Turn
from nki_compiler.target.costs import Parameters
from nki_compiler.target.devices import DMA_ENGINES
from nki_compiler.target.semaphores import SEMAPHORES, TRANSFER_INCREMENT

PEER_TRANSFERS = SEMAPHORES
"""A semaphore of the model's own: it counts the `sendrecv`s that the other core has issued."""
_MOST_TURNS = 1000


@dataclass
class Hbm:
    """The stack serves turns in the order in which they are asked for."""

    free: float = 0.0
    holder: Turn | None = None


class DmaEngines:
    """One core's. Queues with work take turns on them."""

    def __init__(self, hbm: Hbm) -> None:
        self.turns: list[Turn] = []
        self._free = [0.0] * DMA_ENGINES
        self._holders: list[Turn | None] = [None] * DMA_ENGINES
        self._hbm = hbm

    def serve(self, record: Record, now: float, cause: Signal, share: float) -> Turn:
        """Book a share of a transfer that asks at `now`."""
        transfer, hbm = record.cost.transfer, self._hbm
        assert transfer is not None
        first, past = transfer.engines.start, transfer.engines.stop
        start = max(self._free[first:past], default=now)
        if start > now:
            cause = self._holders[self._free.index(start, first)] or cause
        else:
            start = now
        end = start + record.cost.transfer_ns * share
        turn = Turn(record, start, end, end, start, cause, False)
        if transfer.hbm_ns:
            since = max(hbm.free, now)
            hbm.free = since + transfer.hbm_ns * share
            if hbm.free > end:
                turn.end = turn.done = end = hbm.free
                turn.since, turn.hbm_bound = since, True
                turn.cause = hbm.holder if since > now and hbm.holder else cause
            hbm.holder = turn
        self._free[first:past] = (end,) * (past - first)
        self._holders[first:past] = (turn,) * (past - first)
        self.turns.append(turn)
        return turn


class Queue:
    """Issued transfers, which start and complete in order."""

    def __init__(
        self, engines: DmaEngines, semaphores: Semaphores, agenda: Agenda, table: Parameters, needs_peer: bool
    ) -> None:
        self.pending: deque[Record] = deque()
        self.last: Turn | None = None
        """The turn that completes last."""
        self._agenda, self._idle = agenda, True
        self._actor = self._work(engines, semaphores, table.dma_turn_ns, needs_peer)

    def put(self, record: Record) -> None:
        self.pending.append(record)
        if self._idle:
            self._idle = False
            self._agenda.wake(self._actor, record.free)

    def _work(self, engines: DmaEngines, semaphores: Semaphores, turn_ns: float, needs_peer: bool) -> Actor:
        pending, peer, served = self.pending, semaphores.signals[PEER_TRANSFERS], 0
        now, turn, used = 0.0, None, range(0)
        while True:
            if not pending:
                self._idle = True
                yield None
            record = issue = pending[0]
            transfer = record.cost.transfer
            assert transfer is not None
            if needs_peer:
                if len(peer) <= served:
                    semaphores.block(PEER_TRANSFERS, served + 1)
                    yield None
                other, served = peer[served], served + 1
                issue = other if isinstance(other, Record) and other.free > record.free else record
            cause: Signal = issue
            now = max(now, issue.free + transfer.dispatch_ns)
            # Transfers on different engines run side by side, so only one that takes all of them is cut into turns.
            whole = len(transfer.engines) == DMA_ENGINES
            turns = min(ceil(record.cost.transfer_ns / turn_ns) or 1, _MOST_TURNS) if whole else 1
            for _ in range(turns):
                if turn is not None and used == transfer.engines and turn.end > now:
                    now, cause = turn.end, turn
                yield now
                turn, used = engines.serve(record, now, cause, 1 / turns), transfer.engines
            assert turn is not None
            turn.done += transfer.tail_ns
            if self.last is None or turn.done >= self.last.done:
                self.last = turn
            record.done = self.last.done
            pending.popleft()
            if (update := record.op.properties.get("update")) is not None:
                semaphores.add(update.data, self.last, TRANSFER_INCREMENT)  # type: ignore[attr-defined]
