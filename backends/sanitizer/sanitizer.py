"""The observer that runs every check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, Execution, Place, Space
from nki_compiler.backends.memory.link import Exchange
from nki_compiler.backends.sanitizer import addresses, outputs
from nki_compiler.backends.sanitizer.flow import Flow, Write, element_tags, words_of
from nki_compiler.backends.sanitizer.numerics import first_defined
from nki_compiler.backends.sanitizer.plans import Plan, plan_of
from nki_compiler.backends.sanitizer.races import Races, Store
from nki_compiler.backends.sanitizer.registers import Registers
from nki_compiler.backends.sanitizer.report import CLEAN, Moment, Reporter, Trip
from nki_compiler.backends.sanitizer.shadow import Shadow
from nki_compiler.backends.sanitizer.tensors import Tracked, track
from nki_compiler.dialects import trn


class Sanitizer(Observer):
    """Follows one run at a time. An error is raised as DeviceError, and a warning issued as KernelWarning."""

    def __init__(self, module: ModuleOp) -> None:
        cores = trn.cores_of(module)
        self._tables = [core.tensors for core in cores]
        self._use_counts = [[0] * len(table) for table in self._tables]
        self._written: list[set[int]] = [set() for _ in cores]
        for core, counts, written in zip(cores, self._use_counts, self._written):
            for stream in core.streams().values() if core.has_streams else ():
                for op in stream:
                    numbers = op.placement.tensors
                    for number in numbers:
                        counts[number] += 1
                    if numbers and len(cores) > 1 and op.form.written[0]:
                        written.add(numbers[0])

    def start(self, memories: Sequence[Mapping[str, Space]]) -> None:
        self._reporter = Reporter(len(self._tables))
        self._flow, self._registers = Flow(self._reporter), Registers(self._reporter)
        self._races = Races(self._reporter)
        self._tracked = track(self._tables)
        self._uses_left = [list(counts) for counts in self._use_counts]
        self._local: defaultdict[int, list[Tracked]] = defaultdict(list)
        """The tensors that each loop's body allocates."""
        for table in self._tracked:
            for tracked in table:
                if tracked.tensor.loop is not None:
                    self._local[tracked.tensor.loop].append(tracked)
        written = [{table[number].shadow for number in own} for table, own in zip(self._tracked, self._written)]
        self._contested: set[Shadow] = written[0] & written[1] if len(written) > 1 else set()
        self._undefined_stores: defaultdict[Shadow, list[Store]] = defaultdict(list)
        self._payloads: dict[Exchange, Array] = {}
        self._own_payloads: dict[Exchange, Array] = {}
        """The tags of each source that is on its way, kept for the receiver and for the sender."""
        self._edge: trn.Instruction | None = None
        self._clock = 0

    def before(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        plan, table, numbers = plan_of(execution.form), self._tracked[core], op.placement.tensors
        self._clock += 1
        if self._registers.marks:
            self._registers.check_accesses(core, op, execution)
        if not (plan.is_routine and execution.views is not None and self._pass(plan, table, numbers, execution)):
            self._examine(core, op, plan, execution)
        if not self._reporter.trips:
            uses_left = self._uses_left[core]
            for number in numbers:
                uses_left[number] -= 1
                if not uses_left[number] and table[number].tensor.buffer.on_chip:
                    table[number].forget()  # or the shadows of partly written tiles would pile up

    def _pass(self, plan: Plan, table: Sequence[Tracked], numbers: Sequence[int], execution: Execution) -> bool:
        """The short way for a routine instruction. False if it has an undefined input, or an output that overlaps."""
        places, target = execution.places, table[numbers[0]]
        for index in plan.reads:
            if not table[numbers[index]].is_clean(places[index]):
                return False
        if type(target) is not Tracked:
            return False
        target.written_at, buffer = self._clock, target.tensor.buffer
        if plan.cover == (buffer.partitions if buffer.on_chip else 1, buffer.bytes):
            target.shadow.reset(CLEAN)
        else:
            target.shadow.fill(places[0], CLEAN)
        return True

    def _examine(self, core: int, op: trn.Instruction, plan: Plan, execution: Execution) -> None:
        reporter, table, places = self._reporter, self._tracked[core], execution.places
        operands, moment = [table[number] for number in op.placement.tensors], reporter.now(core, op.site)
        if plan.has_indices:
            addresses.check_index_tiles(execution, operands, reporter, moment)
        if execution.views is None:
            addresses.check_bounds(execution, table, reporter, moment)
        if plan.needs_unique:
            addresses.check_unique(places[0], reporter, moment)
        if type(op) in (trn.TensorLoadOp, trn.TensorStoreOp):
            self._move_scalar(op, operands[0], places[0], moment)
            return
        if execution.form.kind == "device_print":
            return
        writes = self._flow.writes(execution, operands, moment)
        if plan.checks:
            self._check_values(plan, execution, operands, writes, moment)
        for operand, words, mask in writes:
            self._write(operands[operand], places[operand], words, mask, moment)

    def _move_scalar(self, op: trn.Instruction, tracked: Tracked, place: Place, moment: Moment) -> None:
        if tracked.tensor.role == "spill":
            self._registers.spill(moment.core, op, place.address)
        elif op.DEFINES:
            tags = self._tags_of(tracked, place, moment)
            self._registers.load(moment.core, op, CLEAN if tags is None else int(tags.max()))
        else:
            tag = self._registers.store(moment.core, op)
            words = words_of(np.array(tag), place.access.dtype) if tag else None
            self._write(tracked, place, words, None, moment)

    def _check_values(
        self, plan: Plan, execution: Execution, operands: Sequence[Tracked], writes: Sequence[Write], moment: Moment
    ) -> None:
        views, results = execution.load(), {write.operand: write.words for write in writes}
        for suspect in (suspect for check in plan.checks for suspect in check(views)):
            if self._reporter.has_warned(suspect.code, moment.site):
                continue
            if suspect.operand in results:
                words = results[suspect.operand]
                tags = None if words is None else element_tags(words)
            else:
                tags = self._tags_of(operands[suspect.operand], execution.places[suspect.operand], moment)
            if (element := first_defined(suspect, tags, execution.mask)) is not None:
                self._reporter.warn(suspect.code, moment, suspect.message(element))

    def _tags_of(self, tracked: Tracked, place: Place, moment: Moment) -> Array | None:
        return None if tracked.is_clean(place) else element_tags(tracked.load(place, self._reporter, moment))

    def _write(self, tracked: Tracked, place: Place, words: Array | None, mask: Array | None, moment: Moment) -> None:
        tracked.written_at = self._clock
        if mask is None or mask.any():
            tracked.store(place, words, mask, moment)
            if words is not None and not place.access.on_chip:
                self._undefined_stores[tracked.shadow].append(Store(place, mask, moment))

    def after(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        if self._contested and execution.form.written[0]:
            shadow = self._tracked[core][op.placement.tensors[0]].shadow
            if shadow in self._contested and (execution.mask is None or execution.mask.any()):
                store = Store(execution.places[0], execution.mask, self._reporter.now(core, op.site))
                self._races.record(shadow, store, store.place.load(execution.spaces[0]))

    def register(self, core: int, op: trn.Instruction, exact: int) -> None:
        if type(op) is not trn.TensorLoadOp:
            self._registers.compute(core, op, exact)

    def barrier(self, op: trn.Instruction) -> None:
        self._edge = op
        self._races.meet()

    def branch(self, core: int, op: trn.Instruction, taken: bool) -> None:
        """The first branch after a barrier says if a trip begins. Barrier 2n opens loop n; 2n + 1 ends a trip."""
        if self._registers.marks:
            self._registers.check_branch(core, op)
        if self._edge is None:
            return
        loop, is_end = divmod(self._edge.form.options["number"], 2)
        trips, number, self._edge = self._reporter.trips, 0, None
        if is_end and trips:
            trips, number = trips[:-1], trips[-1].number + 1
        if taken == is_end:
            trips = (*trips, Trip(loop, op.site, number))
            for tracked in self._local.get(loop, ()):
                tracked.forget()
        self._reporter.trips = trips

    def core_barrier(self, ops: Sequence[trn.Instruction]) -> None:
        self._races.meet()

    def send(self, core: int, op: trn.Instruction, exchange: Exchange) -> None:
        execution, table, moment = exchange.execution, self._tracked[core], self._reporter.now(core, op.site)
        self._registers.check_accesses(core, op, execution)
        addresses.check_bounds(execution, table, self._reporter, moment)
        source = execution.form.roles.index("src")
        words = table[op.placement.tensors[source]].load(execution.places[source], self._reporter, moment)
        self._payloads[exchange] = self._own_payloads[exchange] = words

    def receive(self, core: int, op: trn.Instruction, exchange: Exchange, sender: Exchange) -> None:
        place = exchange.execution.places[0]
        own, words = self._own_payloads.pop(exchange), self._payloads.pop(sender).reshape(place.access.shape)
        if op.form.kind == "sendrecv_compute":
            tags = np.maximum(element_tags(own).reshape(words.shape), element_tags(words))
            words = words_of(tags, place.access.dtype)
        tracked, moment = self._tracked[core][op.placement.tensors[0]], self._reporter.now(core, op.site)
        self._write(tracked, place, words if words.any() else None, None, moment)

    def finish(self, op: trn.Instruction, results: Execution) -> None:
        self._races.meet()
        table, end = self._tracked[0], self._reporter.now(0, op.site)
        for number, place in zip(op.placement.tensors, results.places):
            stores = self._undefined_stores[table[number].shadow]
            if table[number].tensor.role != "argument":
                outputs.check_result(table[number], place, stores, self._reporter, end)
        for tracked in table:
            if tracked.tensor.role == "argument":
                outputs.check_argument(tracked, self._undefined_stores[tracked.shadow], self._reporter, end)
