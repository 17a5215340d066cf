"""Compiles a merged core to blocks of calls.

Each run builds one argument table for each core: its `CoreState`, its registers, its `Storage`, its `MatmulPool`, the
observer, and a view for each distinct operand. A call is a function and a getter that picks its arguments from that
table, so it holds no data of any run.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.backends.machine.fast_path.host_buffers import HostBuffers, Storage
from nki_compiler.backends.machine.fast_path.matmul_threads import (
    batch_starter,
    batched_matmul,
    batches_of,
    product_shape,
)
from nki_compiler.backends.machine.fast_path.views import Layout, Views, ViewSpec, copies_whole_rows, layout_of
from nki_compiler.backends.machine.loop_conditions import condition_slices
from nki_compiler.backends.machine.merged_core import LEADER, MergedCore
from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution, locate, static_places
from nki_compiler.backends.runtime.multicore import yields_before
from nki_compiler.backends.runtime.registers import Reader, Registers, evaluator_of, readers_of, writer_of
from nki_compiler.backends.semantics import CoreState, function_for, load_scalar, store_scalar
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.traits import ControlFlow, Rendezvous
from nki_compiler.target.forms import Access, Form

STATE, REGISTERS, STORAGE, POOL, OBSERVER, FIRST_VIEW = range(6)
"""Positions in the argument table."""

_MAX_BLOCK_LENGTH = 4096
"""Longer blocks are split, so that progress is reported regularly."""
_TIMING_ONLY = (trn.EventSemaphoreOp, trn.ActTableLoadOp)
_SCALAR_TRANSFERS = (trn.TensorLoadOp, trn.TensorStoreOp)

Call: TypeAlias = tuple[Callable[..., None], Callable[[list[Any]], Sequence[Any]], trn.Instruction]
"""A function, the getter of its arguments, and its instruction. It is a plain tuple because that unpacks fastest."""

DecodedForm: TypeAlias = tuple[Callable[..., None], list[Layout]]
"""The function that executes a form, and the layout of each view that it takes."""
Locator: TypeAlias = Callable[[Registers, Storage], Execution]
"""A function that resolves the run-time addresses of one instruction."""


@dataclass(slots=True, frozen=True)
class OffsetOperand:
    """An operand with a run-time scalar offset, which is in bounds from `least` to `most`."""

    index: int
    read: Reader
    """Reads the offset."""
    least: int
    most: int
    view: ViewSpec
    """The operand's view at offset 0."""


@dataclass(slots=True, eq=False)
class CallBlock:
    """A basic block or part of one: calls, and the branch, synchronization point or `return` that ends them, if any."""

    start: int
    loop: Site | None
    calls: list[Call] = field(default_factory=list)
    steps: int = 0
    """The number of instructions that the block represents."""
    last: trn.Instruction | None = None
    test: Reader | None = None
    target: int = 0
    """The index of the block that runs next if `test` holds."""
    locate: Locator | None = None
    yields_first: bool = False
    """Whether the core yields to the other core before the block."""


class CompiledCore:
    """The call blocks of one core, and the views that their calls take."""

    def __init__(self, core: MergedCore, written: Collection[int], alone: bool, threaded: bool) -> None:
        self.tensors = core.tensors
        self.buffers = HostBuffers(core, written)
        self.views = Views(self.buffers, FIRST_VIEW)
        self.blocks = [CallBlock(0, None)]
        self.conditions = condition_slices(core, alone)
        self._core, self._alone = core, alone
        self._entries: dict[int, int] = {}
        """For the position of each label, the index of the call block that follows it."""
        self._batches = batches_of(core, self.buffers.forwarded) if threaded else {}
        self._batched_calls: dict[int, Call] = {}
        """The calls for the matmuls of the latest batch, by position."""
        self._decode()

    def _decode(self) -> None:
        core, forwarded = self._core, self.buffers.forwarded
        static = {
            form: _decode_form(form) for form in core.distinct_forms if form.is_static and _is_data_instruction(form)
        }
        special = set(filter(_is_special, core.distinct_forms))
        yielding = set() if self._alone else set(filter(yields_before, core.distinct_forms))
        printing = set(filter(nki.DevicePrintOp.matches, core.distinct_forms))
        calls = self.blocks[-1].calls
        for position, (op, form, placement) in enumerate(zip(core.ops, core.forms, core.placements)):
            if position in forwarded:
                continue
            if form in yielding:
                self._end_block(position - 1)
                self.blocks[-1].yields_first, calls = True, self.blocks[-1].calls
            if form in printing:
                calls.append((partial(_set_site, op.site), itemgetter(slice(STATE, REGISTERS)), op))
            if position in self._batches:
                calls.append(self._start_batch(self._batches[position]))
            if position in self._batched_calls:
                calls.append(self._batched_calls.pop(position))
            elif form in static:
                calls.append(self._static_call(op, placement, static[form]))
                if len(calls) >= _MAX_BLOCK_LENGTH:
                    self._end_block(position)
                    calls = self.blocks[-1].calls
            elif form in special:
                self._add_special(position, op, form)
                calls = self.blocks[-1].calls
            elif not (op.DEFINES and form.engine in core.idle_engines):
                calls.append(self._run_time_call(op, form, placement))
        self._end_block(len(core.ops) - 1)
        ending_with = {block.last: block for block in self.blocks}
        for basic_block in core.graph.blocks:
            if basic_block.target:
                ending_with[basic_block.branch].target = self._entries[basic_block.target.start]

    def _add_special(self, position: int, op: trn.Instruction, form: Form) -> None:
        """Add an instruction that `_is_special` accepts. Those that matter here end the open block."""
        op_type, block = type(op), self.blocks[-1]
        if op_type in _TIMING_ONLY or (form.engine != LEADER and ControlFlow.of(form)):
            return
        if op_type is trn.BarrierOp and self._alone:
            return
        if op_type is trn.LabelOp:
            self._end_block(position)
            self._entries[position] = len(self.blocks) - 1
            return
        block.last = op
        if op_type is trn.CompareBranchOp:
            block.test = evaluator_of(op)
        elif op_type is not trn.BarrierOp:
            block.locate = self._locator(op)
        self._end_block(position)

    def _end_block(self, position: int) -> None:
        """End the open block with the instruction at `position`."""
        block = self.blocks[-1]
        block.steps = position + 1 - block.start
        block.loop = self._core.loop_sites[position] if block.steps else None
        self.blocks.append(CallBlock(position + 1, None))

    def _static_call(self, op: trn.Instruction, placement: trn.Placement, decoded: DecodedForm) -> Call:
        (function, layouts), (addresses, numbers, _) = decoded, placement
        return function, itemgetter(STATE, *map(self.views.slot, layouts, addresses, numbers)), op

    def _start_batch(self, batch: Sequence[int]) -> Call:
        core, slots = self._core, []
        for number, position in enumerate(batch):
            form, (addresses, numbers, _) = core.forms[position], core.placements[position]
            views = list(map(self.views.slot, map(layout_of, form.accesses), addresses, numbers))
            scratch = self.views.scratch(number, product_shape(form))
            slots += [*views[1:], scratch]
            pick = itemgetter(STATE, POOL, scratch, *views)
            self._batched_calls[position] = batched_matmul(form), pick, core.ops[position]
        return batch_starter([core.forms[position] for position in batch]), itemgetter(POOL, *slots), core.ops[batch[0]]

    def _run_time_call(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        """The call of an instruction that reads or writes registers, or has an index tile."""
        if not form.accesses:
            evaluate, write = evaluator_of(op), writer_of(op)
            return lambda registers: write(registers, evaluate(registers)), itemgetter(slice(REGISTERS, STORAGE)), op
        if type(op) in _SCALAR_TRANSFERS:
            return self._scalar_transfer(op, form, placement)
        locator = self._locator(op)
        if not has_only_scalar_offsets(form):
            pick = itemgetter(STATE, REGISTERS, STORAGE)
            return lambda state, registers, storage: locator(registers, storage).run(state), pick, op
        return self._offset_call(op, locator)

    def _scalar_transfer(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        dtype = form.accesses[0].dtype
        if form.is_static:
            slot = self.views.slot(layout_of(form.accesses[0]), placement.addresses[0], placement.tensors[0])
            pick = itemgetter(REGISTERS, slot)
        else:
            pick, locator = itemgetter(REGISTERS, STORAGE), self._locator(op)
        if op.DEFINES:
            write = writer_of(op)
            if form.is_static:
                return lambda registers, view: write(registers, load_scalar(view, dtype)), pick, op
            return lambda registers, storage: write(registers, locator(registers, storage).read_scalar()), pick, op
        read = readers_of(op)[-1]
        if form.is_static:
            return lambda registers, view: store_scalar(view, dtype, read(registers)), pick, op
        return lambda registers, storage: locator(registers, storage).write_scalar(read(registers)), pick, op

    def _offset_call(self, op: trn.Instruction, locator: Locator) -> Call:
        """The call of an instruction with scalar offsets. While they are in bounds, it only needs new views."""
        function, slots, offset_operands = self._offset_operands(op)

        def call(state: CoreState, registers: Registers, storage: Storage, *fixed: Array) -> None:
            views = list(fixed)
            for operand in offset_operands:
                index, (shape, dtype, base, start, strides) = operand.index, operand.view
                offset = operand.read(registers)
                if not operand.least <= offset <= operand.most:
                    locator(registers, storage).run(state)
                    return
                views[index] = np.ndarray(shape, dtype, storage.bases[base], start + offset, strides)
            function(state, *views)

        return call, itemgetter(STATE, REGISTERS, STORAGE, *slots), op

    def _offset_operands(self, op: trn.Instruction) -> tuple[Callable[..., None], list[int], list[OffsetOperand]]:
        """An instruction's function, a slot for each operand, and its offset operands, whose slots are dummies."""
        form, (addresses, numbers, _), readers = op.form, op.placement, iter(readers_of(op))
        (function, layouts), slots, offset_operands = _decode_form(form), [], []
        for index, (access, address, number) in enumerate(zip(form.accesses, addresses, numbers)):
            if access.is_static:
                slots.append(self.views.slot(layouts[index], address, number))
                continue
            tensor, (low, high) = self.tensors[number], access.span
            least, most = max(0, tensor.address - address - low), tensor.address + tensor.buffer.bytes - address - high
            if not _starts_inside(access, tensor):
                most = -1
            slots.append(STATE)
            view = self.views.spec(layouts[index], address, number)
            offset_operands.append(OffsetOperand(index, next(readers), least, most, view))
        return function, slots, offset_operands

    def _locator(self, op: trn.Instruction) -> Locator:
        """The general, slower way to resolve an instruction's operands, which all backends share."""
        form, site, readers = op.form, op.site, readers_of(op)
        places, numbers = self._places_of(op), op.placement.tensors
        return lambda registers, storage: locate(
            form, site, places, storage[numbers], [read(registers) for read in readers]
        )

    def _places_of(self, op: trn.Instruction) -> list[Place]:
        addresses, numbers, _ = op.placement
        return static_places(op.form, addresses, [self.tensors[number] for number in numbers])


def has_only_scalar_offsets(form: Form) -> bool:
    """Whether scalar offsets are the only run-time part of the form's addresses."""
    return not any(access.slots or (access.dynamic and access.dynamic.has_index_tile) for access in form.accesses)


def _is_data_instruction(form: Form) -> bool:
    """Whether it is a compute instruction or a DMA within one core."""
    return bool(form.accesses) and not _is_special(form) and not any(op.matches(form) for op in _SCALAR_TRANSFERS)


def _is_special(form: Form) -> bool:
    """Whether it is control flow, a synchronization point, the `return`, or only matters for timing."""
    if ControlFlow.of(form) or Rendezvous.of(form) or nki.ReturnOp.matches(form):
        return True
    return any(op.matches(form) for op in _TIMING_ONLY)


def _decode_form(form: Form) -> DecodedForm:
    whole_rows = copies_whole_rows(form)
    return _copy_rows if whole_rows else function_for(form), [layout_of(access, whole_rows) for access in form.accesses]


def _set_site(site: Site, state: CoreState) -> None:
    state.position.site = site


def _copy_rows(state: CoreState, dst: Array, src: Array) -> None:
    dst[...] = src


def _starts_inside(access: Access, tensor: trn.Tensor) -> bool:
    """Whether an operand's partitions lie within its tile, before any offset is added."""
    if not access.on_chip or not access.dims:
        return True
    first = access.partition - tensor.partition
    ends = (first, first + access.dims[0][0] * (access.partitions - 1))
    return min(ends) >= 0 and max(ends) < tensor.buffer.partitions
