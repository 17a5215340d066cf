"""Runs an `nki` module op by op, independently of allocation, scheduling and semaphores."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from nki_compiler.backends.faults import StepCounter, division_by_zero
from nki_compiler.backends.memory import Array, Hbm, OnChipSpace, Place, Space
from nki_compiler.backends.memory.spaces import WideTileSpace, fresh_hbm
from nki_compiler.backends.reference.conditions import condition_slice
from nki_compiler.backends.reference.watcher import Watcher
from nki_compiler.backends.runtime.collectives import synchronize
from nki_compiler.backends.runtime.endless_loops import CycleDetector, contents_of
from nki_compiler.backends.runtime.execution import Execution, locate, static_places
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.runtime.multicore import YIELD, Barrier, run_cores, yields_before
from nki_compiler.backends.runtime.ranks import Rank, RankRun, World
from nki_compiler.backends.runtime.registers import rank_given_by
from nki_compiler.backends.runtime.rendezvous import Party
from nki_compiler.backends.semantics import CoreState
from nki_compiler.backends.semantics.state import Position
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki, traits
from nki_compiler.dialects.building import all_ops_of, operands_of, ops_of, ops_of_type
from nki_compiler.dialects.module import device_of
from nki_compiler.dialects.trn import Tensor
from nki_compiler.dialects.trn.cfg import BarrierRole
from nki_compiler.target.alu import ALU_OPERATORS, CONDITIONS, scale_offset, wrap
from nki_compiler.target.devices import ENGINES, PARTITION_PITCH, Device
from nki_compiler.target.forms import ON_CHIP
from nki_compiler.target.limits import Limits

_LOOP_OVERHEAD_STEPS = 4 * len(ENGINES)
"""The steps of a trip besides its body: on each engine a label, an increment or a load, a barrier and a branch."""

_EXCHANGE_OPS = frozenset(op for op in nki.INSTRUCTION_OPS if op.has_trait(traits.Exchange))
_BLOCKING_OPS = nki.RENDEZVOUS_OPS - _EXCHANGE_OPS
"""These sets are built once, because the tests run for every instruction of every trip."""


def run_reference(module: ModuleOp, inputs: Sequence[Array], limits: Limits) -> list[Array]:
    """Run a module on one rank. See `reference_rank`."""
    return World().run(lambda rank: reference_rank(module, rank, inputs, limits))[0]


def reference_rank(
    module: ModuleOp, rank: Rank, inputs: Sequence[Array], limits: Limits, watcher: Watcher | None = None
) -> RankRun:
    """Run one rank and return core 0's results. A `return` of a tile, on any core, ends the run with that tile.

    Engines must be selected, accumulation resolved and HBM placed. `inputs` are modified in place.
    """
    ops = nki.cores_of(module)
    tables: list[dict[SSAValue, Tensor]] = [
        {op.results[0]: _tensor(op) for op in ops_of_type(all_ops_of(core.block), nki.BUFFER_OPS)} for core in ops
    ]
    memories = fresh_hbm([list(table.values()) for table in tables], inputs)
    device, counter = device_of(module), StepCounter(limits)
    cores = [_Core(number, tables[number], memories[number], device, rank, counter) for number in range(len(ops))]
    try:
        yield from run_cores([core.run(op, len(ops), watcher) for core, op in zip(cores, ops)])
    except _TileReturned as returned:
        return list(returned.args)
    return cores[0].results


class _TileReturned(Exception):
    """Ends the run when a core returns tiles. Its arguments are their values."""


def _tensor(op: nki.BufferOp) -> Tensor:
    role, partition, address = "allocated", 0, 0
    if not op.buffer.on_chip:
        role = "argument" if type(op) is nki.ArgumentOp else "pinned" if "pinned" in op.properties else role
        address = op.get("address")
    elif "pinned" in op.properties:
        role, (partition, address) = "pinned", op.get("pinned")
    return Tensor(op.buffer, address, op.site, op.get("name", ""), role, partition, op.get("contents"))


def _constant_trips(loop: nki.ForOp | nki.WhileOp) -> int:
    """The trip count of a loop with constant bounds, and 0 for any other."""
    if type(loop) is not nki.ForOp:
        return 0
    lower, upper = map(nki.literal_of, operands_of(loop))
    return 0 if lower is None or upper is None else len(range(wrap(lower, 32), wrap(upper, 32), loop.step))


class _Core:
    def __init__(
        self, number: int, tensors: dict[SSAValue, Tensor], hbm: Hbm, device: Device, rank: Rank, counter: StepCounter
    ) -> None:
        self.number, self.tensors, self.hbm, self.rank, self.counter = number, tensors, hbm, rank, counter
        pinned = {tensor.buffer.memory for tensor in tensors.values() if tensor.role == "pinned"} & set(ON_CHIP)
        self.pinned = {memory: OnChipSpace.whole(memory, device) for memory in pinned}
        self.state = CoreState()
        self.spaces: dict[SSAValue, Space] = {}
        self.scalars: dict[SSAValue, int] = {}
        self.cores = 1
        self.watcher: Watcher | None = None
        self.condition_slices: dict[Operation, list[SSAValue] | None] = {}
        self.loop_numbers: dict[Operation, int] = {}
        self.trip_steps: dict[Operation, int] = {}
        self.operands: dict[Operation, Execution | tuple[list[Place], list[Space]]] = {}
        """A cache of each instruction's resolved operands, for the later trips of the running loop."""
        self.exchanges: deque[tuple[nki.Instruction, Exchange]] = deque()
        """The issued exchanges whose data is not needed yet. Waiting at once could hang where the device does not."""
        self.results: list[Array] = []

    def run(self, core: nki.CoreOp, cores: int, watcher: Watcher | None) -> Iterator[Party]:
        self.cores, self.watcher = cores, watcher
        self.state.position = Position.start(self.rank.number, self.rank.world.size, self.number, cores)
        ops, last_users, numbers = ops_of(core.block), {}, count()
        for top in ops:
            for op in (top, *all_ops_of(top.regions[0].block)) if top.regions else (top,):
                last_users.update(dict.fromkeys(operands_of(op), top))
                if op.regions:
                    self.loop_numbers[op] = next(numbers)
        last_uses = defaultdict(list)
        for value, user in last_users.items():
            last_uses[user].append(value)
        for op in ops:
            yield from self._run_ops((op,), None)
            self.operands.clear()
            for value in last_uses.get(op, ()):
                self.spaces.pop(value, None)  # Otherwise a long kernel would keep every tile alive.
        yield from self._receive_all()

    def _run_ops(self, ops: Sequence[Operation], loop: Site | None) -> Iterator[Party]:
        self.counter.count(len(ops) + (_LOOP_OVERHEAD_STEPS if loop else 0), loop)
        for op in ops:
            if nki.is_instruction(op):
                if self.exchanges and self._needs_exchange(op):
                    yield from self._receive_all()
                if self.cores > 1 and yields_before(op.form):
                    yield YIELD
                if type(op) in _BLOCKING_OPS:
                    execution = self._locate(op)
                    yield from synchronize(self.rank, self.number, self.cores, op, execution)
                    self._report(op, execution)
                else:
                    self._instruction(op)
            elif type(op) is nki.ForOp or type(op) is nki.WhileOp:
                yield from self._loop(op)
            elif type(op) in nki.BUFFER_OPS:
                self._allocate(op.results[0])
            else:
                self._scalar(op)

    def _loop(self, loop: nki.ForOp | nki.WhileOp) -> Iterator[Party]:
        body, site, number = ops_of(loop.block), loop.site, self.loop_numbers[loop]
        operands = operands_of(loop)
        yield from self._loop_edge(loop, BarrierRole(number, is_latch=False))
        trips = (
            range(self.scalars[operands[0]], self.scalars[operands[1]], loop.step)
            if type(loop) is nki.ForOp
            else iter(lambda: self.scalars[operands[0]], 0)
        )
        if isinstance(trips, range) and not (type(loop.parent_op()) is nki.ForOp and _constant_trips(loop)):
            self.counter.expect(len(trips) * self._steps_per_trip(loop), site)
        variables, latch = loop.block.args, BarrierRole(number, is_latch=True)
        detector = self._cycle_detector(loop) if type(loop) is nki.WhileOp else None
        position, outer = self.state.position, self.state.position.trips
        for trip, value in enumerate(trips):
            position.trips = (*outer, trip)
            for variable in variables:
                self.scalars[variable] = value
            yield from self._run_ops(body, site)
            if self.cores > 1 or self.exchanges:
                yield from self._loop_edge(loop, latch)
            if detector:
                detector.end_trip()
        position.trips = outer

    def _steps_per_trip(self, loop: nki.ForOp | nki.WhileOp) -> int:
        """The steps of one trip, with those of the inner loops that have constant bounds."""
        if loop not in self.trip_steps:
            body = ops_of(loop.block)
            inner = sum(_constant_trips(op) * self._steps_per_trip(op) for op in body if type(op) is nki.ForOp)
            self.trip_steps[loop] = len(body) + _LOOP_OVERHEAD_STEPS + inner
        return self.trip_steps[loop]

    def _loop_edge(self, loop: nki.ForOp | nki.WhileOp, role: BarrierRole) -> Iterator[Party]:
        yield from self._receive_all()
        yield Barrier(self.rank, self.number, self.cores, role, loop)

    def _cycle_detector(self, loop: nki.WhileOp) -> CycleDetector | None:
        if loop not in self.condition_slices:
            self.condition_slices[loop] = condition_slice(loop, self.tensors, self.cores == 1)
        values = self.condition_slices[loop]
        return None if values is None else CycleDetector(loop.site, lambda: list(map(self._value_of, values)))

    def _value_of(self, value: SSAValue) -> object:
        return contents_of(self.tensors[value], self.spaces[value]) if value in self.spaces else self.scalars.get(value)

    def _allocate(self, value: SSAValue) -> None:
        tensor = self.tensors[value]
        buffer, earlier = tensor.buffer, self.spaces.get(value)
        if not buffer.on_chip:
            self.spaces[value] = self.hbm
        elif tensor.role == "pinned":
            self.spaces[value] = self.pinned[buffer.memory]
        elif isinstance(earlier, OnChipSpace):
            earlier.data.fill(0)
        else:
            data = np.zeros(buffer.partitions * buffer.bytes, np.uint8)
            space = OnChipSpace if buffer.bytes <= PARTITION_PITCH else WideTileSpace
            self.spaces[value] = space(data, buffer.partitions, buffer.bytes, buffer.bytes)

    def _scalar(self, op: Operation) -> None:
        operands = operands_of(op)
        values = [self.scalars[operand] for operand in operands]
        if type(op) is nki.RegisterMoveOp:
            self._set(op, operands[0], wrap(values[1], 32))
            return
        if type(op) is nki.ConstantOp:
            value = op.value
        elif type(op) is nki.CompareOp:
            value = CONDITIONS[op.predicate.data](*values)
        elif type(op) in (nki.RegisterAllocOp, nki.RegisterReadOp):
            value = values[0] if values else 0
        else:
            binary = cast(nki.BinaryOp, op)
            try:
                value = ALU_OPERATORS[binary.OPERATOR](*values)
            except ZeroDivisionError:
                raise division_by_zero(binary.site, values[0]) from None
        self._define(op, value)

    def _define(self, op: Operation, value: int) -> None:
        result = op.results[0]
        self._set(op, result, wrap(value, max(nki.width_of(result), 32)))

    def _set(self, op: Operation, scalar: SSAValue, value: int) -> None:
        self.scalars[scalar] = value
        if self.watcher:
            self.watcher.scalar(op, value, self.state.position)

    def _report(self, op: nki.Instruction, execution: Execution) -> None:
        if self.watcher and not execution.is_empty:
            self.watcher.instruction(op, execution, self.state.position)

    def _instruction(self, op: nki.Instruction) -> None:
        execution = self._locate(op)
        if op.LOADS:
            self._define(op, execution.read_scalar() if execution.places else rank_given_by(op, self.rank.number))
        elif op.STORES:
            execution.write_scalar(self.scalars[operands_of(op)[-1]])
        elif type(op) in _EXCHANGE_OPS:
            exchange = Exchange(self.rank, self.number, execution)
            exchange.read_source()
            self.exchanges.append((op, exchange))
            return
        elif type(op) is nki.ReturnOp:
            self.results = execution.load()
            if any(access.on_chip for access in op.form.accesses):
                raise _TileReturned(*(values.copy() for values in self.results))
        else:
            execution.run(self.state)
        self._report(op, execution)

    def _locate(self, op: nki.Instruction) -> Execution:
        cached = self.operands.get(op)
        if isinstance(cached, Execution):
            return cached
        form = op.form
        if cached is None:
            buffers = op.buffers
            tensors = [self.tensors[buffer] for buffer in buffers]
            addresses = [tensor.address + offset for tensor, offset in zip(tensors, op.offsets)]
            cached = static_places(form, addresses, tensors), [self.spaces[buffer] for buffer in buffers]
        scalars, values = [], map(self.scalars.__getitem__, op.scalars)
        for access in form.accesses if form.scalar_count else ():
            if access.dynamic is not None and not access.dynamic.has_index_tile:
                scale = scale_offset if form.checks_offset(access) else ALU_OPERATORS["multiply"]
                scalars.append(wrap(scale(next(values), access.dynamic.step), 64))
            scalars += [next(values) for _ in access.slots]
        execution = locate(form, op.site, *cached, scalars)
        self.operands[op] = execution if form.is_static else cached
        return execution

    def _needs_exchange(self, op: nki.Instruction) -> bool:
        """Whether an op touches storage that an exchange has yet to write."""
        awaited = [(each.execution.places[0].tensor, each.execution.spaces[0]) for _, each in self.exchanges]
        return any(
            self.tensors[buffer] is tensor or (self.spaces[buffer] is space and space is not self.hbm)
            for buffer in op.buffers
            for tensor, space in awaited
        )

    def _receive_all(self) -> Iterator[Party]:
        while self.exchanges:
            op, exchange = self.exchanges.popleft()
            yield exchange
            exchange.receive(self.state)
            self._report(op, exchange.execution)
