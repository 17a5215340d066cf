"""Order the five streams and the DMAs with as few waits as correctness needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from nki_compiler.dialects import trn
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.dialects.building import ops_of, set_ops
from nki_compiler.passes.analysis.aliasing import Conflicts, Storage
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.devices import ENGINES, Device
from nki_compiler.target.forms import Form
from nki_compiler.target.semaphores import (
    ENGINE_SEMAPHORE,
    QUEUE_SEMAPHORE,
    QUEUES,
    SEMAPHORES_A_QUEUE,
    TRANSFER_INCREMENT,
)

LANES = (*ENGINES, *QUEUES)
"""Everything that completes in order: an instruction's lane is its engine, and a DMA's is its queue."""
_QUEUE_LANES = range(len(ENGINES), len(LANES))


@dataclass(frozen=True)
class InsertSemaphoresPass(TrnPass):
    """Make each instruction wait for the earlier ones that it conflicts with, on physical addresses and registers.

        trn.dma_copy(dst = t1 ...)         trn.dma_copy(dst = t1 ...) order 0 update S16
        trn.reciprocal(data = t1 ...)  ->  trn.reciprocal(data = t1 ...) order 1 wait S16 >= 16

    Each engine has a vector clock: for each lane, the last instruction that it knows to be complete. A wait also
    teaches it all that the awaited instruction knew, so no wait is made that others imply. Only instructions that are
    waited for increment their engine's counter. Waits beyond the first go on `trn.event_semaphore` ops in front.

    Everything is complete at a barrier, and all semaphores are zero. So the code between two barriers is judged alone,
    and is right on every trip and for none.
    """

    name = "insert-semaphores"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        ops = ops_of(core.block)
        waits = _Waits(core, ops)
        set_ops(core.block, _with_semaphores(ops, waits.lanes, waits.awaited))


class _Traits(NamedTuple):
    engine: int
    lane: int
    is_sequencer: bool
    is_special: bool


def _traits(op: trn.Instruction) -> _Traits:
    form = op.form
    engine = ENGINES.index(form.engine)
    lane = engine if form.queue is None else LANES.index(form.queue)
    special = form.kind in ("barrier", "return", "core_barrier")
    return _Traits(engine, lane, isinstance(op, trn.SequencerInstruction), special)


class _Waits:
    """Finds which instructions each one must wait for. Instructions are known by their position in the sequence."""

    def __init__(self, core: trn.CoreOp, ops: list[Any]) -> None:
        self.lanes: list[int] = []
        self.awaited: dict[int, list[int]] = {}
        """For each instruction that waits, the ones that it waits for, latest first."""
        self.clocks = [(-1,) * len(LANES)] * len(ENGINES)
        self.knew: list[tuple[int, ...]] = []
        """The clock of each instruction's engine when it started."""
        self.transfers: list[list[int]] = [[] for _ in LANES]
        """The DMAs of each queue since the last barrier."""
        self.register_writers: dict[tuple[int, int], int] = {}
        self.labelled: dict[int, list[int]] = {}
        self.engines_at_barrier = 0
        self.ops, self.conflicts = ops, Conflicts()
        self.storages, self.fenced = _storages(self.conflicts, core.tensors, ops)
        traits: dict[Form, _Traits] = {}
        for position, op in enumerate(ops):
            form = op.properties["form"].data
            self._add(position, op, form, traits.get(form) or traits.setdefault(form, _traits(op)))

    def _add(self, position: int, op: Any, form: Form, traits: _Traits) -> None:
        engine, lane, is_sequencer, is_special = traits
        properties, lanes, storages = op.properties, self.lanes, self.storages
        lanes.append(lane)
        addresses, tensors, registers = properties["placement"].data
        needs, overwritten = self.conflicts.add(position, form, addresses, [storages[tensor] for tensor in tensors])
        if lane == engine:  # an engine's writes land in order, and after its earlier reads
            needs += [other for other in overwritten if lanes[other] != lane]
        else:
            needs += overwritten
            transfers = self.transfers[lane]
            if len(transfers) >= SEMAPHORES_A_QUEUE:
                needs.append(transfers[-SEMAPHORES_A_QUEUE])
            transfers.append(position)
        if registers:
            self._add_registers(position, op, engine, is_sequencer, needs)
        if "after" in properties:
            needs += [other for label in op.get("after") for other in self.labelled.get(label, ())]
        if "label" in properties:
            self.labelled.setdefault(op.get("label"), []).append(position)
        if is_special:
            self._add_special(position, form, engine, needs)
        if needs:
            self._wait(position, engine, needs)
        self.knew.append(self.clocks[engine])
        if is_special and form.kind == "barrier":
            self._arrive(position)

    def _wait(self, position: int, engine: int, needs: list[int]) -> None:
        clock, lanes, awaited = self.clocks[engine], self.lanes, []
        needs.sort(reverse=True)
        for other in needs:
            lane = lanes[other]
            if clock[lane] < other < position:
                awaited.append(other)
                merged = [mine if mine > theirs else theirs for mine, theirs in zip(clock, self.knew[other])]
                merged[lane] = other
                clock = tuple(merged)
        if awaited:
            self.clocks[engine] = clock
            self.awaited[position] = awaited

    def _add_registers(self, position: int, op: Any, engine: int, is_sequencer: bool, needs: list[int]) -> None:
        registers = op.placement.registers
        if not is_sequencer:
            used = [(engine, register.number + half) for register in registers for half in range(1 + register.wide)]
            needs += [self.register_writers[register] for register in used if register in self.register_writers]
        elif op.DEFINES:
            for half in range(1 + registers[0].wide):
                self.register_writers[engine, registers[0].number + half] = position

    def _add_special(self, position: int, form: Form, engine: int, needs: list[int]) -> None:
        if form.kind == "core_barrier":
            for storage in self.fenced:
                self.conflicts.claim(position, storage, needs)
            return
        for lane in _QUEUE_LANES:
            for last in self.transfers[lane][-1:]:
                unknown = all(clock[lane] < last for clock in self.clocks)
                if form.kind == "return" or (unknown and self.ops[last].form.engine == form.engine):
                    needs.append(last)

    def _arrive(self, position: int) -> None:
        self.engines_at_barrier += 1
        if self.engines_at_barrier == len(ENGINES):
            self.engines_at_barrier = 0
            self.clocks = [(position,) * len(LANES)] * len(ENGINES)
            self.transfers = [[] for _ in LANES]


def _storages(
    conflicts: Conflicts, tensors: tuple[trn.Tensor, ...], ops: list[Any]
) -> tuple[list[Storage | None], list[Storage]]:
    """The storage of each tensor, and those that a core_barrier orders: the shared ones that a core may write."""
    written, meets_peer = set(), False
    for op in ops:
        form = op.properties["form"].data
        if form.written and form.written[0]:
            written.add(op.properties["placement"].data.tensors[0])
            meets_peer |= form.kind == "core_barrier"
    storages: list[Storage | None] = []
    fenced = []
    for index, (buffer, address, _, _, role, partition, _, _) in enumerate(tensors):
        is_fenced = meets_peer and buffer.memory == "shared_hbm" and (index in written or role != "argument")
        shares = role in ("pinned", "spill") or partition
        if buffer.on_chip or shares or is_fenced or index in written:
            storage = conflicts.storage(buffer, address, address, partition if shares else None)
            storages.append(storage)
            fenced += [storage] * is_fenced
        else:
            storages.append(None)
    return storages, fenced


def _with_semaphores(ops: list[Any], lanes: list[int], awaited: dict[int, list[int]]) -> list[Any]:
    """The sequence with its waits, its updates and each instruction's `order`."""
    signalling = {other for others in awaited.values() for other in others}
    first_semaphore = [{**ENGINE_SEMAPHORE, **QUEUE_SEMAPHORE}[lane] for lane in LANES]
    updates = [trn.UpdateAttr.of(semaphore) for semaphore in range(max(first_semaphore) + SEMAPHORES_A_QUEUE)]
    signals: dict[int, trn.WaitAttr] = {}
    counts = [0] * len(LANES)
    sequence: list[Any] = []
    for position, (op, lane) in enumerate(zip(ops, lanes)):
        properties = op.properties
        if (others := awaited.get(position)) is not None:
            properties["wait"] = signals[others[0]]
            for other in others[:0:-1]:
                event = trn.EventSemaphoreOp.new(_event_form(op.form), properties["site"])
                event.properties.update(wait=signals[other], order=NumberAttr.of(len(sequence)))
                sequence.append(event)
        if lane in _QUEUE_LANES:
            rounds, slot = divmod(counts[lane], SEMAPHORES_A_QUEUE)
            signal = (first_semaphore[lane] + slot, (rounds + 1) * TRANSFER_INCREMENT)
        else:
            signal = (first_semaphore[lane], counts[lane] + 1)
        if position in signalling:
            signals[position] = trn.WaitAttr.of(signal)
        if position in signalling or lane in _QUEUE_LANES:
            properties["update"] = updates[signal[0]]
            counts[lane] += 1
        elif type(op) is trn.BarrierOp:
            counts = [0] * len(LANES)
        properties["order"] = NumberAttr.of(len(sequence))
        sequence.append(op)
    return sequence


def _event_form(waiter: Form) -> Form:
    if trn.EventSemaphoreOp not in waiter.memo:
        waiter.memo[trn.EventSemaphoreOp] = trn.EventSemaphoreOp.make_form(engine=waiter.engine)
    form: Form = waiter.memo[trn.EventSemaphoreOp]
    return form
