"""Synchronize the five engines and the DMA queues with as few semaphore waits as correctness needs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.dialects.building import set_ops
from nki_compiler.passes.analysis.aliasing import AliasAnalysis, Allocation
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.devices import ENGINES, Device
from nki_compiler.target.forms import Form
from nki_compiler.target.semaphores import (
    ENGINE_SEMAPHORE,
    QUEUE_SEMAPHORE,
    QUEUES,
    SEMAPHORES_PER_QUEUE,
    TRANSFER_INCREMENT,
)

LANES = (*ENGINES, *QUEUES)
"""A lane is a unit that completes its instructions in order: the queue for a DMA, and otherwise the engine."""
_QUEUE_LANES = range(len(ENGINES), len(LANES))


class InsertSemaphoresPass(TrnPass):
    """Make each instruction wait for the earlier ones that it conflicts with, on physical addresses and registers.

        trn.dma_copy(dst = t1 ...)         trn.dma_copy(dst = t1 ...) order 0 update S16
        trn.reciprocal(data = t1 ...)  ->  trn.reciprocal(data = t1 ...) order 1 wait S16 >= 16

    Each engine has a vector clock, which holds the last instruction of each lane that the engine knows to be complete.
    A wait merges in the clock of the awaited instruction, so a wait that others imply is left out. An instruction
    increments its engine's semaphore only if another waits for it. An instruction can hold one wait, and any more go on
    `trn.event_semaphore` ops before it.

    At a barrier all instructions are complete and all semaphores are zero. So each segment between two barriers is
    analysed on its own, and its waits are correct for any trip count, including zero.
    """

    name = "insert-semaphores"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        ops = core.sequence()
        waits = _WaitAnalysis(core, ops)
        set_ops(core.block, _with_semaphores(ops, waits.lanes, waits.awaited))


@dataclass(slots=True)
class _FormInfo:
    """What the pass needs to know about a form. `engine` and `lane` are indices into `LANES`."""

    engine: int
    lane: int
    is_sequencer: bool
    is_barrier: bool
    is_return: bool

    @staticmethod
    def of(op: trn.Instruction) -> _FormInfo:
        form = op.form
        engine = ENGINES.index(form.engine)
        return _FormInfo(
            engine=engine,
            lane=engine if form.queue is None else LANES.index(form.queue),
            is_sequencer=isinstance(op, trn.SequencerInstruction),
            is_barrier=isinstance(op, trn.BarrierOp),
            is_return=nki.ReturnOp.matches(form),
        )


def _allocation_of(tensors: tuple[trn.Tensor, ...], index: int) -> Allocation:
    tensor = tensors[index]
    partition = tensor.partition if tensor.role in ("pinned", "spill") or tensor.partition else None
    return Allocation(tensor.buffer, tensor.address, tensor.address, partition, tensor.role == "argument")


class _WaitAnalysis:
    """Finds the instructions that each instruction must wait for, all identified by their position in the sequence."""

    def __init__(self, core: trn.CoreOp, ops: list[trn.Instruction]) -> None:
        self.ops = ops
        self.lanes: list[int] = []
        self.awaited: dict[int, list[int]] = {}
        """For each instruction that waits, the instructions that it waits for, latest first."""
        self.clocks = [(-1,) * len(LANES)] * len(ENGINES)
        self.start_clocks: list[tuple[int, ...]] = []
        """For each instruction, the clock of its engine when it started."""
        self.transfers: list[list[int]] = [[] for _ in LANES]
        """The DMAs of each queue since the last barrier."""
        self.register_writers: dict[tuple[int, int], int] = {}
        self.labelled: dict[int, list[int]] = {}
        self.engines_at_barrier = 0
        forms, placements = [op.form for op in ops], [op.placement for op in ops]
        self.aliases = AliasAnalysis(
            zip(forms, [placement.tensors for placement in placements]),
            range(len(core.tensors)),
            partial(_allocation_of, core.tensors),
        )
        infos = {form: _FormInfo.of(op) for form, op in dict(zip(forms, ops)).items()}
        for position, (op, form, placement) in enumerate(zip(ops, forms, placements)):
            self._add(position, op, form, placement, infos[form])

    def _add(self, position: int, op: trn.Instruction, form: Form, placement: trn.Placement, info: _FormInfo) -> None:
        engine, lane, lanes = info.engine, info.lane, self.lanes
        lanes.append(lane)
        needs, overwritten = self.aliases.add(position, form, placement.addresses, placement.tensors)
        if lane == engine:  # An engine's writes take effect in order, and after its earlier reads.
            for other in overwritten:
                if lanes[other] != lane:
                    needs.append(other)
        else:
            needs += overwritten
            transfers = self.transfers[lane]
            if len(transfers) >= SEMAPHORES_PER_QUEUE:  # It reuses the semaphore of that earlier DMA.
                needs.append(transfers[-SEMAPHORES_PER_QUEUE])
            transfers.append(position)
        if placement.registers:
            self._add_registers(position, op, info, needs)
        if "after" in op.properties:
            needs += [other for label in op.get("after") for other in self.labelled.get(label, ())]
        if "label" in op.properties:
            self.labelled.setdefault(op.get("label"), []).append(position)
        if info.is_barrier or info.is_return:
            needs += self._transfers_to_drain(form, info)
        if needs:
            self._wait(position, engine, needs)
        self.start_clocks.append(self.clocks[engine])
        if info.is_barrier:
            self._arrive_at_barrier(position)

    def _wait(self, position: int, engine: int, needs: list[int]) -> None:
        clock, lanes, awaited = self.clocks[engine], self.lanes, []
        needs.sort(reverse=True)
        for other in needs:
            lane = lanes[other]
            if clock[lane] < other < position:
                awaited.append(other)
                merged = [mine if mine > theirs else theirs for mine, theirs in zip(clock, self.start_clocks[other])]
                merged[lane] = other
                clock = tuple(merged)
        if awaited:
            self.clocks[engine] = clock
            self.awaited[position] = awaited

    def _add_registers(self, position: int, op: trn.Instruction, info: _FormInfo, needs: list[int]) -> None:
        """Add register dependences. Only a data instruction waits: the sequencer sees its own writes at once."""
        engine, registers = info.engine, op.placement.registers
        if not info.is_sequencer:
            used = [(engine, register.number + half) for register in registers for half in range(1 + register.wide)]
            needs += [self.register_writers[register] for register in used if register in self.register_writers]
        elif op.DEFINES:
            for half in range(1 + registers[0].wide):
                self.register_writers[engine, registers[0].number + half] = position

    def _transfers_to_drain(self, form: Form, info: _FormInfo) -> list[int]:
        """The DMAs that a barrier or the return must wait for.

        The return waits for the last DMA of every queue. At a barrier, an engine waits for those of them that it
        issued and that no engine knows to be complete.
        """
        found = []
        for lane in _QUEUE_LANES:
            for last in self.transfers[lane][-1:]:
                pending = all(clock[lane] < last for clock in self.clocks)
                if info.is_return or (pending and self.ops[last].form.engine == form.engine):
                    found.append(last)
        return found

    def _arrive_at_barrier(self, position: int) -> None:
        self.engines_at_barrier += 1
        if self.engines_at_barrier == len(ENGINES):
            self.engines_at_barrier = 0
            self.clocks = [(position,) * len(LANES)] * len(ENGINES)
            self.transfers = [[] for _ in LANES]


def _with_semaphores(
    ops: list[trn.Instruction], lanes: list[int], awaited: dict[int, list[int]]
) -> list[trn.Instruction]:
    """Set each instruction's `wait`, `update` and `order`, and return the sequence with the extra waits inserted."""
    signalling = {other for others in awaited.values() for other in others}
    first_semaphore = [{**ENGINE_SEMAPHORE, **QUEUE_SEMAPHORE}[lane] for lane in LANES]
    updates = [trn.UpdateAttr.of(semaphore) for semaphore in range(max(first_semaphore) + SEMAPHORES_PER_QUEUE)]
    signals: dict[int, trn.WaitAttr] = {}
    counts = [0] * len(LANES)
    sequence: list[trn.Instruction] = []
    for position, (op, lane) in enumerate(zip(ops, lanes)):
        properties = op.properties
        if (others := awaited.get(position)) is not None:
            properties["wait"] = signals[others[0]]
            for other in others[:0:-1]:
                event = trn.EventSemaphoreOp.new(_event_form(op.form), op.site_attr)
                event.properties.update(wait=signals[other], order=NumberAttr.of(len(sequence)))
                sequence.append(event)
        if lane >= _QUEUE_LANES.start:
            rounds, slot = divmod(counts[lane], SEMAPHORES_PER_QUEUE)
            semaphore = first_semaphore[lane] + slot
            properties["update"] = updates[semaphore]
            counts[lane] += 1
            if position in signalling:
                signals[position] = trn.WaitAttr.of((semaphore, (rounds + 1) * TRANSFER_INCREMENT))
        elif position in signalling:
            properties["update"] = updates[first_semaphore[lane]]
            counts[lane] += 1
            signals[position] = trn.WaitAttr.of((first_semaphore[lane], counts[lane]))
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
