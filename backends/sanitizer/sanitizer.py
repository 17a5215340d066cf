"""The observer that runs every check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.machine.observer import Observer
from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.sanitizer import addresses, outputs
from nki_compiler.backends.sanitizer.contests import Store
from nki_compiler.backends.sanitizer.flow import Flow, Write, element_tags, words_of
from nki_compiler.backends.sanitizer.numerics import first_defined
from nki_compiler.backends.sanitizer.plans import Plan, plan_of
from nki_compiler.backends.sanitizer.races import Races
from nki_compiler.backends.sanitizer.registers import Registers
from nki_compiler.backends.sanitizer.report import CLEAN, Moment, Reporter, Trip
from nki_compiler.backends.sanitizer.shadow import Shadow
from nki_compiler.backends.sanitizer.survey import Listed, Survey
from nki_compiler.backends.sanitizer.tensors import Tainted, Tracked
from nki_compiler.dialects import trn
from nki_compiler.dialects.trn.cfg import BarrierRole

_INT32_END = 1 << 31


class Sanitizer(Observer):
    """Follows one run at a time. An error is raised as DeviceError, and a warning issued as KernelWarning."""

    EVERY_ENGINE: ClassVar[bool] = False

    def __init__(self, module: ModuleOp) -> None:
        self._module = module

    def exempt(self, cores: Sequence[MergedCore], memo: dict[object, Any]) -> Collection[trn.Instruction]:
        survey = memo[Survey] = Survey(cores)
        return survey.prove(cores)

    def start(self, memories: Sequence[Mapping[str, Space]], memo: dict[object, Any]) -> None:
        if Survey not in memo:
            memo[Survey] = Survey([Listed.of(core) for core in trn.cores_of(self._module)])
        survey: Survey = memo[Survey]
        self._survey = survey
        self._reporter = Reporter(len(survey.tables))
        self._flow, self._registers = Flow(self._reporter), Registers(self._reporter)
        self._tracked = tracked = survey.track()
        self._local = {loop: [tracked[core][number] for core, number in keys] for loop, keys in survey.locals.items()}
        contested, reread = (
            {tracked[core][n].shadow for core, n in keys} for keys in (survey.contested, survey.reread)
        )
        self._races = Races(self._reporter, memories[0]["shared_hbm"], contested, reread)
        self._undefined_stores: defaultdict[Shadow, list[Store]] = defaultdict(list)
        self._payloads: dict[Exchange, Array] = {}
        self._own_payloads: dict[Exchange, Array] = {}
        """The tags of each source that is on its way, kept for the receiver and for the sender."""
        self._edge: trn.Instruction | None = None

    def glance(self, core: int, op: trn.Instruction, places: Sequence[Place], views: Sequence[Array]) -> bool:
        """Most instructions make defined outputs of defined inputs, and nothing more is to be said of them."""
        form, table, numbers = op.form, self._tracked[core], op.placement.tensors
        plan = plan_of(form)
        if not plan.is_routine or (plan.has_registers and self._registers.marks):
            return False
        for index in plan.reads:
            if not table[numbers[index]].is_clean(places[index]):
                return False
        for check in plan.checks:
            if not all(self._reporter.has_warned(suspect.code, op.site) for suspect in check(views)):
                return False
        if plan.is_shared and self._races.contests and self._reads_early(core, op, places):
            return False
        if plan.accumulates and not self._flow.accumulate_defined(core, form, op.site):
            return False
        for index, cover in plan.outputs:
            target = table[numbers[index]]
            target.writer = op
            if plan.is_shared and target.shadow in self._races.contests:
                self._races.write(target.shadow, Store(places[index], None, self._reporter.now(core, op.site)))
            if cover == target.outline:
                target.define()
            else:
                target.store(places[index], None)
        if not self._reporter.trips:
            _count_uses(table, numbers)
        return True

    def _reads_early(self, core: int, op: trn.Instruction, places: Sequence[Place]) -> bool:
        operands = [self._tracked[core][number] for number in op.placement.tensors]
        return self._as_read(op, operands, places, core) != operands

    def _as_read(
        self, op: trn.Instruction, operands: list[Tracked], places: Sequence[Place], core: int
    ) -> list[Tracked]:
        """Tell `Races` of the inputs that the other core may write, and taint those that are read too early."""
        seen = operands.copy()
        for index, (tracked, is_written) in enumerate(zip(operands, op.form.written)):
            if not is_written and tracked.shadow in self._races.contests:
                early = self._races.read(tracked.shadow, places[index], self._reporter.now(core, op.site))
                seen[index] = tracked if early is None else Tainted(tracked, *early)
        return seen

    def _in_reach(self, core: int, op: trn.Instruction) -> Iterable[trn.Tensor]:
        """What a stray address may hit. Tiles take turns at an address, so the one that was written last goes first."""
        in_hbm = (tensor for tensor in self._survey.tables[core] if not tensor.buffer.on_chip)
        return chain(self._survey.written_before(core, op), in_hbm)

    def before(self, core: int, op: trn.Instruction, execution: Execution) -> None:
        if self._registers.marks:
            self._registers.check_accesses(core, op, execution)
        self._examine(core, op, plan_of(execution.form), execution)
        if not self._reporter.trips:
            _count_uses(self._tracked[core], op.placement.tensors)

    def _examine(self, core: int, op: trn.Instruction, plan: Plan, execution: Execution) -> None:
        reporter, table, places = self._reporter, self._tracked[core], execution.places
        operands, moment = [table[number] for number in op.placement.tensors], reporter.now(core, op.site)
        if plan.has_indices:
            addresses.check_index_tiles(execution, operands, reporter, moment)
        if execution.views is None:
            addresses.check_bounds(execution, self._in_reach(core, op), reporter, moment)
        if plan.needs_unique:
            addresses.check_unique(places[0], reporter, moment)
        if self._races.contests:
            operands = self._as_read(op, operands, places, core)
        if type(op) in (trn.TensorLoadOp, trn.TensorStoreOp):
            self._move_scalar(op, operands[0], places[0], moment)
            return
        if execution.form.kind == "device_print":
            return
        writes = self._flow.writes(execution, operands, moment)
        if plan.checks:
            self._check_values(plan, execution, operands, writes, moment)
        for operand, words, mask in writes:
            self._write(op, operands[operand], Store(places[operand], mask, moment), words)

    def _move_scalar(self, op: trn.Instruction, tracked: Tracked, place: Place, moment: Moment) -> None:
        if tracked.tensor.role == "spill":
            self._registers.spill(moment.core, op, place.address)
        elif op.DEFINES:
            tags = self._tags_of(tracked, place, moment)
            self._registers.load(moment.core, op, CLEAN if tags is None else int(tags.max()))
        else:
            tag = self._registers.store(moment.core, op)
            words = words_of(np.array(tag), place.access.dtype) if tag else None
            self._write(op, tracked, Store(place, None, moment), words)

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

    def _write(self, op: trn.Instruction, tracked: Tracked, store: Store, words: Array | None) -> None:
        if store.mask is None or store.mask.any():
            tracked.writer = op
            if tracked.shadow in self._races.contests:
                self._races.write(tracked.shadow, store)
            tracked.store(store.place, words, store.mask)
            if words is not None and not store.place.access.on_chip:
                self._undefined_stores[tracked.shadow].append(store)

    def register(self, core: int, op: trn.Instruction, exact: int) -> None:
        is_notable = self._registers.marks or type(op) is trn.MoveOp or not -_INT32_END <= exact < _INT32_END
        if is_notable and type(op) is not trn.TensorLoadOp:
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
        loop, is_end = BarrierRole.of(self._edge)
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
        addresses.check_bounds(execution, self._in_reach(core, op), self._reporter, moment)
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
        self._write(op, tracked, Store(place, None, moment), words if words.any() else None)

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


def _count_uses(table: Sequence[Tracked], numbers: Sequence[int]) -> None:
    for number in numbers:
        tracked = table[number]
        tracked.uses_left -= 1
        if not tracked.uses_left:
            tracked.release()
