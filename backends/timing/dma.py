"""The 16 DMA engines of a core, the queues that feed them, and the HBM stack that the cores share."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from math import ceil

from nki_compiler.backends.runtime.rendezvous import Rendezvous
from nki_compiler.backends.timing.events import Actor, Arrivals, EventQueue, Semaphores
from nki_compiler.backends.timing.records import DmaSlice, Record, Signal
from nki_compiler.target.costs import Parameters
from nki_compiler.target.devices import DMA_ENGINES
from nki_compiler.target.semaphores import TRANSFER_INCREMENT

_MAX_SLICES = 1000


@dataclass
class HbmStack:
    """The HBM stack, which serves DMA slices first come, first served."""

    free: float = 0.0
    holder: DmaSlice | None = None


class DmaEngines:
    """The DMA engines of one core. The queues that have work share them in time slices."""

    def __init__(self, hbm: HbmStack) -> None:
        self.slices: list[DmaSlice] = []
        self._free = [0.0] * DMA_ENGINES
        self._holders: list[DmaSlice | None] = [None] * DMA_ENGINES
        self._hbm = hbm

    def serve(self, record: Record, now: float, cause: Signal, share: float) -> DmaSlice:
        """Reserve the engines for the fraction `share` of a transfer, which requests them at `now`."""
        transfer, hbm = record.cost.transfer, self._hbm
        assert transfer is not None
        first, past = transfer.engines.start, transfer.engines.stop
        start = max(self._free[first:past], default=now)
        if start > now:
            cause = self._holders[self._free.index(start, first)] or cause
        else:
            start = now
        end = start + record.cost.transfer_ns * share
        dma_slice = DmaSlice(record, start, end, end, start, cause, False)
        if transfer.hbm_ns:
            since = max(hbm.free, now)
            hbm.free = since + transfer.hbm_ns * share
            if hbm.free > end:
                dma_slice.end = dma_slice.done = end = hbm.free
                dma_slice.since, dma_slice.hbm_bound = since, True
                dma_slice.cause = hbm.holder if since > now and hbm.holder else cause
            hbm.holder = dma_slice
        self._free[first:past] = (end,) * (past - first)
        self._holders[first:past] = (dma_slice,) * (past - first)
        self.slices.append(dma_slice)
        return dma_slice


class Queue:
    """A DMA queue. Its transfers start and complete in the order of issue."""

    def __init__(
        self, engines: DmaEngines, semaphores: Semaphores, events: EventQueue, table: Parameters, arrivals: Arrivals
    ) -> None:
        self.pending: deque[tuple[Record, Rendezvous[Record] | None]] = deque()
        self.last: DmaSlice | None = None
        """The slice that completes last."""
        self._events, self._idle = events, True
        self._actor = self._work(engines, semaphores, table.dma_turn_ns, arrivals)

    def put(self, record: Record, rendezvous: Rendezvous[Record] | None) -> None:
        """Add a transfer. With a rendezvous, it starts only once the other cores have issued theirs."""
        self.pending.append((record, rendezvous))
        if self._idle:
            self._idle = False
            self._events.wake(self._actor, record.free)

    def _work(self, engines: DmaEngines, semaphores: Semaphores, slice_ns: float, arrivals: Arrivals) -> Actor:
        pending = self.pending
        now, dma_slice, used = 0.0, None, range(0)
        serialized: DmaSlice | None = None
        while True:
            if not pending:
                self._idle = True
                yield None
            record, rendezvous = pending[0]
            issue, transfer = record, record.cost.transfer
            assert transfer is not None
            if rendezvous and (last := (yield from arrivals.wait(rendezvous))).free > record.free:
                issue = last
            cause: Signal = issue
            now = max(now, issue.free + transfer.dispatch_ns)
            if transfer.is_serialized and serialized is not None:
                ready = serialized.done + record.cost.issue_ns + transfer.dispatch_ns
                if ready > now:
                    now, cause = ready, serialized
            # Transfers on different engines run concurrently, so only one that uses all engines is time-sliced.
            whole = len(transfer.engines) == DMA_ENGINES
            slices = min(ceil(record.cost.transfer_ns / slice_ns) or 1, _MAX_SLICES) if whole else 1
            for _ in range(slices):
                if dma_slice is not None and used == transfer.engines and dma_slice.end > now:
                    now, cause = dma_slice.end, dma_slice
                yield now
                dma_slice, used = engines.serve(record, now, cause, 1 / slices), transfer.engines
            assert dma_slice is not None
            dma_slice.done += transfer.tail_ns
            if transfer.is_serialized:
                serialized = dma_slice
            if self.last is None or dma_slice.done >= self.last.done:
                self.last = dma_slice
            record.done = self.last.done
            pending.popleft()
            if (update := record.op.properties.get("update")) is not None:
                semaphores.add(update.data, self.last, TRANSFER_INCREMENT)  # type: ignore[attr-defined]
