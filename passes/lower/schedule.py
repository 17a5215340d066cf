"""List scheduling: order the instructions so that the engines and the DMAs overlap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from heapq import heappop, heappush, nsmallest
from itertools import compress, zip_longest
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.building import blocks_of, operands_of, ops_of, set_ops, type_data_of
from nki_compiler.dialects.encoding import tables_for
from nki_compiler.passes.analysis.dependences import declares_fixed_buffer, dependences, straight_runs
from nki_compiler.passes.base import NkiPass
from nki_compiler.target.costs import cost_of
from nki_compiler.target.devices import ENGINES, Device
from nki_compiler.target.forms import Form

_NEVER = float("inf")
_TABLE_LOOKAHEAD = 16
"""How many ready instructions are searched for one that needs no activation table load."""

_ReadyEntry: TypeAlias = tuple[int, int]
"""An entry of a ready queue: an op's priority, and its position."""


class SchedulePass(NkiPass):
    """A list scheduler. It simulates the kernel on the cost model, and gives each engine its most urgent ready op.

        load %a; compute %a; store %a; load %b; ...  ->  load %a; load %b; compute %a; ...

    A stream issues in order, so an instruction that waits stalls all later ones: here the store would stall the next
    load. Priority follows program order, except that a load has the priority of its first user. So if a kernel loads
    two whole matrices in turn, the tiles for the first matmul are loaded first.

    The pass runs after allocation, so it can prefetch only into the bytes that the allocator left free. No instruction
    moves into, out of or across a loop.
    """

    name = "schedule"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        jobs = _Jobs(device)
        for block in blocks_of(core):
            set_ops(block, [op for run in straight_runs(ops_of(block)) for op in _scheduled(run, jobs)])


def _scheduled(run: list[Operation], jobs: _Jobs) -> list[Operation]:
    """The ops of a straight-line run in their new order.

    Most allocations are followed by an instruction that overwrites the whole tile. Such a pair is scheduled as one op.
    """
    ordered: list[Operation] = []
    movable: list[Operation] = []
    allocations: dict[int, Operation] = {}
    for op, following in zip_longest(run, run[1:]):
        if type(op) not in nki.BUFFER_OPS:
            movable.append(op)
        elif declares_fixed_buffer(op):
            ordered.append(op)
        elif following and _only_overwrites(following, *op.results):
            allocations[len(movable)] = op
        else:
            movable.append(op)
    for position in _Scheduler(movable, allocations, jobs).run() if len(movable) > 1 else range(len(movable)):
        if position in allocations:
            ordered.append(allocations[position])
        ordered.append(movable[position])
    return ordered


def _only_overwrites(op: Operation, tile: SSAValue) -> bool:
    """Whether an op is an instruction that writes all of a tile, and nothing else."""
    if not nki.is_instruction(op) or tile is not next(iter(operands_of(op)), None):
        return False
    form = op.form
    return form.written.count(True) == 1 and form.written[0] and form.accesses[0] is type_data_of(tile).whole


@dataclass(slots=True)
class _Job:
    """The cost of a form, and the resources that it uses."""

    engine: int
    issue_ns: float
    done_ns: float
    transfer_ns: float
    unit: str
    """What carries a transfer: the DMA engines or the queue of collectives. It is empty for other instructions."""
    is_load: bool
    tables: frozenset[str]
    """The activation table sets that can serve it."""


class _Jobs(dict[Form, _Job | None]):
    """The job of each form, or None for a form without an engine, which runs wherever its result is needed."""

    def __init__(self, device: Device) -> None:
        self.device = device
        table_load = trn.ActTableLoadOp.make_form(table="", engine="scalar")
        self.table_load_ns = cost_of(table_load, device).issue_ns

    def __missing__(self, form: Form) -> _Job | None:
        job = None
        if form.engine in ENGINES:
            cost = cost_of(form, self.device)
            engine, unit = ENGINES.index(form.engine), cost.transfer.unit if cost.transfer else ""
            is_load = unit == "dma" and all(output.on_chip for output in compress(form.accesses, form.written))
            job = _Job(engine, cost.issue_ns, cost.done_ns, cost.transfer_ns, unit, is_load, tables_for(form))
        self[form] = job
        return job


class _Scheduler:
    """Schedules one straight-line run.

    Allocations and scalar ops are untimed. Each is placed just before the first instruction that depends on it.
    """

    def __init__(self, ops: list[Operation], allocating: Container[int], jobs: _Jobs) -> None:
        self.table_load_ns = jobs.table_load_ns
        self.jobs = [jobs[form] if form else None for form in nki.forms_of(ops)]
        self.unmet = [0] * len(ops)
        """The number of each op's dependences that are not scheduled yet. A duplicate counts again."""
        self.successors: list[list[int]] = [[] for _ in ops]
        """The ops that wait for each op to complete, and as `~position` those that only need it to have started."""
        self.untimed_needs: dict[int, list[int]] = {}
        self._build_graph(*dependences(ops, allocating))
        self.priorities = self._priorities()
        self.ready_at = [0.0] * len(ops)
        self.waiting: list[list[tuple[float, int]]] = [[] for _ in ENGINES]
        """For each engine, a heap of the ops whose dependences are all scheduled, by the time they become ready."""
        self.ready: list[list[_ReadyEntry]] = [[] for _ in ENGINES]
        self.free_at = [0.0] * len(ENGINES)
        self.next_start = [_NEVER] * len(ENGINES)
        self.unit_free_at: defaultdict[str, float] = defaultdict(float)
        self.tables: frozenset[str] = frozenset()
        """The table sets that would serve all activations since the last table load."""
        self.placed = [False] * len(ops)
        self.order: list[int] = []

    def _build_graph(self, producers: list[list[int]], predecessors: list[list[int]]) -> None:
        jobs, successors, untimed_needs = self.jobs, self.successors, self.untimed_needs
        for position, (job, completed, started) in enumerate(zip(jobs, producers, predecessors)):
            unmet = 0
            for needs in (completed, started):
                for need in needs:
                    if need == position:
                        continue
                    unmet += 1
                    other = jobs[need]
                    if other is None:
                        untimed_needs.setdefault(position, []).append(need)
                    elif needs is started and job and job.engine == other.engine and not (job.unit or other.unit):
                        successors[need].append(~position)
                        continue
                    successors[need].append(position)
            self.unmet[position] = unmet

    def _priorities(self) -> list[int]:
        """The priority of each op, lowest first: its position or, for a load, that of its first timed non-load user."""
        never, jobs, successors = len(self.jobs), self.jobs, self.successors
        needed_at = list(range(never))
        for position in reversed(range(never)):
            job = jobs[position]
            if job is None or job.is_load:
                earliest = never
                for successor in successors[position]:
                    if needed_at[successor] < earliest:
                        earliest = needed_at[successor]
                needed_at[position] = earliest
        return [position if needed == never else needed for position, needed in enumerate(needed_at)]

    def run(self) -> list[int]:
        """The positions of the ops, in their new order."""
        self._enqueue([position for position, count in enumerate(self.unmet) if not count])
        next_start = self.next_start
        while (now := min(next_start)) < _NEVER:
            engine = next_start.index(now)
            waiting, ready = self.waiting[engine], self.ready[engine]
            while waiting and waiting[0][0] <= now:
                position = heappop(waiting)[1]
                heappush(ready, (self.priorities[position], position))
            self._issue(self._choose(ready) if self.tables else heappop(ready)[1], now)
        return self.order + [position for position, placed in enumerate(self.placed) if not placed]

    def _choose(self, ready: list[_ReadyEntry]) -> int:
        """Pop the most urgent op, unless it needs an activation table load and one of the next few ops does not."""
        if len(ready) > 1 and self._needs_table_load(ready[0][1]):
            for entry in nsmallest(_TABLE_LOOKAHEAD, ready[: 4 * _TABLE_LOOKAHEAD]):
                if not self._needs_table_load(entry[1]):
                    earlier = [heappop(ready)]
                    while earlier[-1] != entry:
                        earlier.append(heappop(ready))
                    for passed in earlier[:-1]:
                        heappush(ready, passed)
                    return entry[1]
        return heappop(ready)[1]

    def _needs_table_load(self, position: int) -> bool:
        job = self.jobs[position]
        return bool(job and job.tables and self.tables and not job.tables & self.tables)

    def _issue(self, position: int, now: float) -> None:
        job = self.jobs[position]
        assert job is not None
        engine, tables = job.engine, job.tables
        if tables:
            now += 0 if tables & self.tables else self.table_load_ns
            self.tables = tables & self.tables or tables
        done = now + job.done_ns
        if job.unit:
            done = self.unit_free_at[job.unit] = max(done, self.unit_free_at[job.unit] + job.transfer_ns)
        free_at = self.free_at[engine] = now + job.issue_ns
        waiting = self.waiting[engine]
        self.next_start[engine] = free_at if self.ready[engine] else max(free_at, waiting[0][0]) if waiting else _NEVER
        if position in self.untimed_needs:
            self._place_untimed(position)
        self.placed[position] = True
        self.order.append(position)
        released: list[int] = []
        self._release(position, done, released)
        if released:
            self._enqueue(released)

    def _release(self, position: int, done: float, released: list[int]) -> None:
        ready_at, unmet = self.ready_at, self.unmet
        for successor in self.successors[position]:
            if successor < 0:
                successor = ~successor
            elif ready_at[successor] < done:
                ready_at[successor] = done
            unmet[successor] -= 1
            if not unmet[successor]:
                released.append(successor)

    def _enqueue(self, released: list[int]) -> None:
        """Queue the ops whose dependences are met. An untimed op completes at once, and adds its users to the list."""
        for position in released:
            job, ready_at = self.jobs[position], self.ready_at[position]
            if job is None:
                self._release(position, ready_at, released)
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
        self.order += sorted(found[1:])
