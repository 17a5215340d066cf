"""Turns a core's sequence into ready-made calls.

A run makes one table of arguments for each core: its hidden state, its registers, its `Storage`, its `Crew`, the
observer, and a view for each distinct operand. A call is a function and a picker of its arguments from that table, so
it holds no data of any run.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from nki_compiler.backends.machine.fast_path.host_buffers import Home, Homes, Storage
from nki_compiler.backends.machine.fast_path.matmul_threads import batches_of, member, product_shape, starting
from nki_compiler.backends.machine.fast_path.views import Layout, Recipe, Views, layout_of, moves_whole_rows
from nki_compiler.backends.machine.loop_conditions import deciders_of
from nki_compiler.backends.machine.merged_core import CONTROL_KINDS, LEADER, MEETING_KINDS, MergedCore
from nki_compiler.backends.memory import Array, Place
from nki_compiler.backends.runtime.execution import Execution, locate, static_places
from nki_compiler.backends.runtime.multicore import yields_before
from nki_compiler.backends.runtime.registers import Reader, Registers, evaluator_of, readers_of, writer_of
from nki_compiler.backends.semantics import CoreState, function_for, load_scalar, store_scalar
from nki_compiler.diagnostics import Site
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Access, Form

STATE, REGISTERS, STORAGE, CREW, OBSERVER, FIRST_VIEW = range(6)
"""Positions in the table."""

_BLOCK_LENGTH = 4096
_TIMING_ONLY = frozenset(("event_semaphore", "act_table_load"))
_SCALAR_TRANSFERS = ("tensor_load", "tensor_store")
_UNUSUAL = CONTROL_KINDS | MEETING_KINDS | _TIMING_ONLY | {"return"}

Call: TypeAlias = tuple[Callable[..., None], Callable[[list[Any]], Sequence[Any]], trn.Instruction]


Locator: TypeAlias = Callable[[Registers, Storage], Execution]

Moving: TypeAlias = tuple[int, Reader, int, int, Recipe]
"""An operand with a scalar offset: its position, that offset, the least and the most that stay inside, and its view."""


@dataclass(slots=True, eq=False)
class Block:
    """Calls that run one after the other, and the branch, meeting or `return` that ends them, if any."""

    start: int
    loop: Site | None
    calls: list[Call] = field(default_factory=list)
    steps: int = 0
    """The instructions that it stands for."""
    last: trn.Instruction | None = None
    test: Reader | None = None
    target: int = 0
    """The block that follows if the test holds."""
    locate: Locator | None = None
    gives_way: bool = False
    """Whether the other core has its turn first."""


class Code:
    """The blocks of one core, and the views that their calls need."""

    def __init__(self, core: MergedCore, written: Collection[int], alone: bool, threaded: bool) -> None:
        self.tensors = core.tensors
        self.homes = Homes(core.tensors, core.forms, core.placements, core.block_numbers, written)
        self.views = Views(core.tensors, self.homes, FIRST_VIEW)
        self.blocks = [Block(0, None)]
        self.deciders = deciders_of(core, alone)
        self._core, self._alone = core, alone
        self._labels: dict[str, int] = {}
        self._batches = batches_of(core, self.homes.forwarded) if threaded else {}
        self._members: dict[int, Call] = {}
        """The calls of the matmuls of the latest batch."""
        self._decode()

    def _decode(self) -> None:
        core, forwarded = self._core, self.homes.forwarded
        usual = {form: _meaning(form) for form in set(core.forms) if form.is_static and _touches_tiles(form)}
        turns = set() if self._alone else set(filter(yields_before, set(core.forms)))
        calls = self.blocks[-1].calls
        for position, (op, form, placement) in enumerate(zip(core.ops, core.forms, core.placements)):
            if position in forwarded:
                continue
            if form in turns:
                self._end_block(position - 1)
                self.blocks[-1].gives_way, calls = True, self.blocks[-1].calls
            if position in self._batches:
                calls.append(self._start_batch(self._batches[position]))
            if position in self._members:
                calls.append(self._members.pop(position))
            elif form in usual:
                calls.append(self._static_call(op, *usual[form]))
                if len(calls) >= _BLOCK_LENGTH:
                    self._end_block(position)
                    calls = self.blocks[-1].calls
            elif form.kind in _UNUSUAL:
                self._unusual(position, op, form)
                calls = self.blocks[-1].calls
            elif not (op.DEFINES and form.engine in core.idle):
                calls.append(self._run_time_call(op, form, placement))
        self._end_block(len(core.ops) - 1)
        for block in self.blocks:
            if block.test and block.last:
                block.target = self._labels[block.last.form.options["target"]]

    def _unusual(self, position: int, op: trn.Instruction, form: Form) -> None:
        kind, block = form.kind, self.blocks[-1]
        if kind in _TIMING_ONLY or (kind in CONTROL_KINDS and form.engine != LEADER):
            return
        if kind == "barrier" and self._alone:
            return
        if kind == "label":
            self._end_block(position)
            self._labels[form.options["target"]] = len(self.blocks) - 1
            return
        block.last = op
        if kind == "compare_branch":
            block.test = evaluator_of(op)
        elif kind not in ("barrier", "core_barrier"):
            block.locate = self._locator(op)
        self._end_block(position)

    def _end_block(self, position: int) -> None:
        """End the open block with the instruction at `position`."""
        block, loops = self.blocks[-1], self._core.loop_sites
        block.steps = position + 1 - block.start
        block.loop = loops[position] if block.steps and loops[block.start] else None
        self.blocks.append(Block(position + 1, None))

    def _static_call(self, op: trn.Instruction, function: Callable[..., None], layouts: list[Layout]) -> Call:
        addresses, numbers, _ = op.placement
        return function, itemgetter(STATE, *map(self.views.slot, layouts, addresses, numbers)), op

    def _start_batch(self, batch: Sequence[int]) -> Call:
        core, slots = self._core, []
        for number, position in enumerate(batch):
            form, (addresses, numbers, _) = core.forms[position], core.placements[position]
            views = list(map(self.views.slot, map(layout_of, form.accesses), addresses, numbers))
            room = self.views.room(number, product_shape(form))
            slots += [*views[1:], room]
            self._members[position] = member(form), itemgetter(STATE, CREW, room, *views), core.ops[position]
        return starting([core.forms[position] for position in batch]), itemgetter(CREW, *slots), core.ops[batch[0]]

    def _run_time_call(self, op: trn.Instruction, form: Form, placement: trn.Placement) -> Call:
        """The call of an instruction that reads or writes registers, or has an index tile."""
        if not form.accesses:
            evaluate, write = evaluator_of(op), writer_of(op)
            return lambda registers: write(registers, evaluate(registers)), itemgetter(slice(REGISTERS, STORAGE)), op
        if form.kind in _SCALAR_TRANSFERS:
            return self._scalar_transfer(op, form, placement)
        locator = self._locator(op)
        if not only_moves(form):
            pick = itemgetter(STATE, REGISTERS, STORAGE)
            return lambda state, registers, storage: locator(registers, storage).run(state), pick, op
        return self._moving_call(op, locator)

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

    def _moving_call(self, op: trn.Instruction, locator: Locator) -> Call:
        """With scalar offsets that keep their operands inside their tensors, all that is needed is new views."""
        function, slots, moving = self._moving_operands(op)

        def call(state: CoreState, registers: Registers, storage: Storage, *fixed: Array) -> None:
            views = list(fixed)
            for index, read, least, most, (shape, dtype, block, start, strides) in moving:
                offset = read(registers)
                if not least <= offset <= most:
                    locator(registers, storage).run(state)
                    return
                views[index] = np.ndarray(shape, dtype, storage.blocks[block], start + offset, strides)
            function(state, *views)

        return call, itemgetter(STATE, REGISTERS, STORAGE, *slots), op

    def _moving_operands(self, op: trn.Instruction) -> tuple[Callable[..., None], list[int], list[Moving]]:
        """An instruction's function, a slot for each operand, and the operands whose slots only hold their place."""
        form, (addresses, numbers, _), readers = op.form, op.placement, iter(readers_of(op))
        (function, layouts), slots, moving = _meaning(form), [], []
        for index, (access, address, number) in enumerate(zip(form.accesses, addresses, numbers)):
            if access.is_static:
                slots.append(self.views.slot(layouts[index], address, number))
                continue
            tensor, (low, high) = self.tensors[number], access.span
            least, most = max(0, tensor.address - address - low), tensor.address + tensor.buffer.bytes - address - high
            if not _starts_inside(access, tensor):
                most = -1
            slots.append(STATE)
            moving.append((index, next(readers), least, most, self.views.recipe(layouts[index], address, number)))
        return function, slots, moving

    def _locator(self, op: trn.Instruction) -> Locator:
        """The general way to an instruction's operands, which every backend shares."""
        form, site, readers = op.form, op.site, readers_of(op)
        places, homes = self._places_of(op), self._homes_of(op.placement.tensors)
        return lambda registers, storage: locate(
            form, site, places, storage[homes], [read(registers) for read in readers]
        )

    def _places_of(self, op: trn.Instruction) -> list[Place]:
        addresses, numbers, _ = op.placement
        return static_places(op.form, addresses, [self.tensors[number] for number in numbers])

    def _homes_of(self, numbers: Sequence[int]) -> tuple[Home | None, ...]:
        return tuple(map(self.homes.of.get, numbers))


def only_moves(form: Form) -> bool:
    """Whether scalar offsets are all that its addresses take from the run."""
    return not any(access.slots or (access.dynamic and access.dynamic.has_index_tile) for access in form.accesses)


def _touches_tiles(form: Form) -> bool:
    """Whether it is a compute instruction or a DMA within one core."""
    return bool(form.accesses) and form.kind not in _UNUSUAL and form.kind not in _SCALAR_TRANSFERS


def _meaning(form: Form) -> tuple[Callable[..., None], list[Layout]]:
    """A form's function, and the views that it takes."""
    whole_rows = moves_whole_rows(form)
    return _copy_rows if whole_rows else function_for(form), [layout_of(access, whole_rows) for access in form.accesses]


def _copy_rows(state: CoreState, dst: Array, src: Array) -> None:
    dst[...] = src


def _starts_inside(access: Access, tensor: trn.Tensor) -> bool:
    """Whether an operand's partitions are its tile's, before any offset."""
    if not access.on_chip or not access.dims:
        return True
    first = access.partition - tensor.partition
    ends = (first, first + access.dims[0][0] * (access.partitions - 1))
    return min(ends) >= 0 and max(ends) < tensor.buffer.partitions
