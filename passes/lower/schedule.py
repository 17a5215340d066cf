"""Order the instructions so that the engines and the DMAs overlap."""

from __future__ import annotations

from dataclasses import dataclass
from heapq import heappop, heappush, nsmallest
from typing import Any, NamedTuple, TypeAlias

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of, set_ops
from nki_compiler.passes.analysis.dependences import blocks_of, dependences, is_fixed, straight_runs
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.activation_tables import tables_for
from nki_compiler.target.costs import cost_of
from nki_compiler.target.devices import ENGINES, Device
from nki_compiler.target.forms import Form

_NEVER = float("inf")
_TABLE_LOOKAHEAD = 16

_Turn: TypeAlias = tuple[int, int]
"""When an op is due, and its position."""


@dataclass(frozen=True)
class SchedulePass(NkiPass):
    """A list scheduler: play the kernel on the cost model, and let each engine take what is ready and due first.

        load %a; compute %a; store %a; load %b; ...  ->  load %a; load %b; compute %a; ...

    A stream runs in order, so an instruction that waits holds up all behind it: here the store would hold up the next
    load. Instructions are due in program order, but a load only with the first that waits for it: of two matrices that
    are loaded one after the other, the tiles of the first product come first. The pass runs on placed tiles, and so
    looks as far ahead as the allocator left room. Nothing crosses a loop.
    """

    name = "schedule"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        jobs = _Jobs(device)
        for block in blocks_of(core):
            ordered: list[Any] = []
            for run in straight_runs(ops_of(block)):
                free: list[Any] = []
                for op in run:
                    (ordered if is_fixed(op) else free).append(op)
                ordered += _Scheduler(free, jobs).run() if len(free) > 1 else free
            set_ops(block, ordered)


class _Job(NamedTuple):
    engine: int
    issue_ns: float
    done_ns: float
    transfer_ns: float
    is_dma: bool
    is_load: bool
    tables: frozenset[str]


class _Jobs(dict[Form, _Job | None]):
    """What each form asks of an engine. None for one that runs wherever its value is needed."""

    def __init__(self, device: Device) -> None:
        self.device = device
        table_load = Form.of("act_table_load", options={"table": "", "engine": "scalar"})
        self.table_load_ns = cost_of(table_load, device).issue_ns

    def __missing__(self, form: Form) -> _Job | None:
        job = None
        if form.engine in ENGINES:
            cost = cost_of(form, self.device)
            engine, is_dma = ENGINES.index(form.engine), form.queue is not None
            is_load = is_dma and form["dst"].on_chip
            job = _Job(engine, cost.issue_ns, cost.done_ns, cost.transfer_ns, is_dma, is_load, tables_for(form))
        self[form] = job
        return job


class _Scheduler:
    """Allocations and scalar ops take no time here. Each is placed just before the first instruction that needs it."""

    def __init__(self, ops: list[Any], jobs: _Jobs) -> None:
        self.ops, self.table_load_ns = ops, jobs.table_load_ns
        self.jobs = [jobs[op.properties["form"].data] if "form" in op.properties else None for op in ops]
        self.unmet = [0] * len(ops)
        self.followers: list[list[int]] = [[] for _ in ops]
        """Those that wait for an op to complete; as `~position`, those that only need it to have started."""
        self.untimed_needs: dict[int, list[int]] = {}
        self._link(*dependences(ops))
        self.due = self._due()
        self.ready_at = [0.0] * len(ops)
        self.waiting: list[list[tuple[float, int]]] = [[] for _ in ENGINES]
        self.ready: list[list[_Turn]] = [[] for _ in ENGINES]
        self.free_at = [0.0] * len(ENGINES)
        self.next_start = [_NEVER] * len(ENGINES)
        self.dma_free_at = 0.0
        self.tables: frozenset[str] = frozenset()
        """The table sets that would serve all activations since the last load."""
        self.placed = [False] * len(ops)
        self.order: list[Any] = []

    def _link(self, producers: list[list[int]], predecessors: list[list[int]]) -> None:
        jobs, followers = self.jobs, self.followers
        for position, (job, completed, started) in enumerate(zip(jobs, map(set, producers), predecessors)):
            needs = completed.union(started)
            needs.discard(position)
            self.unmet[position] = len(needs)
            for need in needs:
                other = jobs[need]
                if other is None:
                    self.untimed_needs.setdefault(position, []).append(need)
                elif job and job.engine == other.engine and not (job.is_dma or other.is_dma or need in completed):
                    followers[need].append(~position)
                    continue
                followers[need].append(position)

    def _due(self) -> list[int]:
        """For each op, a position: its own, or for a load, that of the first compute or store that waits for it."""
        never = len(self.ops)
        needed_at = list(range(never))
        for position in reversed(range(never)):
            job = self.jobs[position]
            if job is None or job.is_load:
                needed_at[position] = min(map(needed_at.__getitem__, self.followers[position]), default=never)
        return [position if needed == never else needed for position, needed in enumerate(needed_at)]

    def run(self) -> list[Any]:
        self._wake([position for position, count in enumerate(self.unmet) if not count])
        next_start = self.next_start
        while (now := min(next_start)) < _NEVER:
            engine = next_start.index(now)
            waiting, ready = self.waiting[engine], self.ready[engine]
            while waiting and waiting[0][0] <= now:
                position = heappop(waiting)[1]
                heappush(ready, (self.due[position], position))
            self._start(self._choose(ready), now)
        return self.order + [op for op, placed in zip(self.ops, self.placed) if not placed]

    def _choose(self, ready: list[_Turn]) -> int:
        """The first that is due, unless it needs another activation table and one of the next few does not."""
        if len(ready) > 1 and self._needs_table_load(ready[0][1]):
            for turn in nsmallest(_TABLE_LOOKAHEAD, ready[: 4 * _TABLE_LOOKAHEAD]):
                if not self._needs_table_load(turn[1]):
                    earlier = [heappop(ready)]
                    while earlier[-1] != turn:
                        earlier.append(heappop(ready))
                    for passed in earlier[:-1]:
                        heappush(ready, passed)
                    return turn[1]
        return heappop(ready)[1]

    def _needs_table_load(self, position: int) -> bool:
        job = self.jobs[position]
        return bool(job and job.tables and self.tables and not job.tables & self.tables)

    def _start(self, position: int, now: float) -> None:
        job = self.jobs[position]
        assert job is not None
        engine, issue_ns, done_ns, transfer_ns, is_dma, _, tables = job
        if tables:
            now += 0 if tables & self.tables else self.table_load_ns
            self.tables = tables & self.tables or tables
        done = now + done_ns
        if is_dma:
            done = self.dma_free_at = max(done, self.dma_free_at + transfer_ns)
        free_at = self.free_at[engine] = now + issue_ns
        waiting = self.waiting[engine]
        self.next_start[engine] = free_at if self.ready[engine] else max(free_at, waiting[0][0]) if waiting else _NEVER
        if position in self.untimed_needs:
            self._place_untimed(position)
        self.placed[position] = True
        self.order.append(self.ops[position])
        woken: list[int] = []
        self._release(position, done, woken)
        self._wake(woken)

    def _release(self, position: int, done: float, woken: list[int]) -> None:
        ready_at, unmet = self.ready_at, self.unmet
        for follower in self.followers[position]:
            if follower < 0:
                follower = ~follower
            elif ready_at[follower] < done:
                ready_at[follower] = done
            unmet[follower] -= 1
            if not unmet[follower]:
                woken.append(follower)

    def _wake(self, woken: list[int]) -> None:
        """Queue the ops whose needs are all met. Untimed ones are over at once, and lengthen the list."""
        for position in woken:
            job, ready_at = self.jobs[position], self.ready_at[position]
            if job is None:
                self._release(position, ready_at, woken)
            else:
                engine = job.engine
                heappush(self.waiting[engine], (ready_at, position))
                if ready_at < self.next_start[engine]:
                    self.next_start[engine] = max(ready_at, self.free_at[engine])

    def _place_untimed(self, position: int) -> None:
        placed, found = self.placed, [position]
        for user in found:
            for need in self.untimed_needs.pop(user, ()):
                if not placed[need]:
                    placed[need] = True
                    found.append(need)
        for need in sorted(found[1:]):
            self.order.append(self.ops[need])
