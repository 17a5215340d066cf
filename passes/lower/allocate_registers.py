"""Give each virtual register one of its engine's 64 physical registers, or a spill slot in SBUF."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import trn
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.dialects.building import set_ops
from nki_compiler.dialects.nki.types import Buffer
from nki_compiler.dialects.trn import Placement, Register, Tensor
from nki_compiler.dialects.trn.cfg import ControlFlowGraph
from nki_compiler.passes.analysis.register_lifetimes import Lifetime, register_lifetimes
from nki_compiler.passes.base import TrnPass
from nki_compiler.passes.lower.spill_slots import slots_per_partition
from nki_compiler.target.devices import ENGINES, PARTITIONS, REGISTERS, Device
from nki_compiler.target.dtypes import INT32, INT64
from nki_compiler.target.forms import Access, Form

_ALL = (1 << REGISTERS) - 1
_EVEN = _ALL // 3
"""Sets of registers are bit masks."""


class AllocateRegistersPass(TrnPass):
    """Assign registers by linear scan, one engine at a time. A pair starts at an even register.

        trn.widen v70_v71 = (v5)

    becomes, if `v5` is spilled in favour of values that are used more,

        trn.tensor_load r62 = (src = t9 sbuf i32[p75 + 212984 | 1:1, 1:1])
        trn.widen r0_r1 = (r62)

    Spill slots lie in the part of SBUF that tiles cannot use, and each engine has partitions of its own there. An
    engine that spills reserves its last registers as scratch, for the operands of one instruction. A move whose source
    and destination get the same register is dropped.
    """

    name = "allocate-registers"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        ops = core.sequence()
        streams: dict[str, list[trn.Instruction]] = {engine: [] for engine in ENGINES}
        for op in ops:
            if op.placement.registers or type(op) is trn.LabelOp:
                streams[op.form.engine].append(op)
        spiller = _Spiller(core, device)
        redundant_moves: set[trn.Instruction] = set()
        for engine, stream in streams.items():
            lifetimes = register_lifetimes(ControlFlowGraph(stream, engine))
            free = _ALL
            for register in {r for op in stream for r in op.placement.registers if not r.virtual}:
                free &= ~_mask(register)
            assigned, scratch = _linear_scan(lifetimes, free), 0
            if len(assigned) < len(lifetimes):
                scratch = _scratch(stream, free)
                assigned = _linear_scan(lifetimes, free & ~scratch)
                if not spiller.make_slots(engine, [life for life in lifetimes if life.register not in assigned]):
                    return
            for op in stream:
                registers = op.placement.registers
                held = spiller.spill_around(op, assigned, scratch) if scratch else {}
                physical = tuple(assigned.get(r) or held.get(r, r) for r in registers)
                op.placement = op.placement._replace(registers=physical)
                if type(op) is trn.MoveOp and len(physical) == 2 and physical[0] == physical[1]:
                    redundant_moves.add(op)
        if redundant_moves or spiller.reloads or spiller.stores:
            set_ops(core.block, (op for op in spiller.with_spill_code(ops) if op not in redundant_moves))


def _mask(register: Register) -> int:
    return (3 if register.wide else 1) << register.number


def _lowest(free: int, wide: bool) -> Register | None:
    """The lowest register or aligned pair in `free`. A single register splits a free pair only as a last resort."""
    pairs = free & (free >> 1) & _EVEN
    choices = pairs if wide else free & ~(3 * pairs) or free
    return Register((choices & -choices).bit_length() - 1, wide) if choices else None


def _scratch(stream: Sequence[trn.Instruction], free: int) -> int:
    """The scratch registers: the highest free pairs, enough for all the registers of any one instruction."""
    pairs = max((sum(1 + r.wide for r in set(op.placement.registers)) + 1) // 2 for op in stream)
    return sum([mask for number in range(0, REGISTERS, 2) if free & (mask := 3 << number) == mask][-pairs:])


def _linear_scan(lifetimes: Sequence[Lifetime], usable: int) -> dict[Register, Register]:
    """Map virtual registers to physical ones. When these run out, the lowest spill weights are left unassigned."""
    assigned: dict[Register, Register] = {}
    holders: dict[int, Lifetime] = {}
    ending: list[tuple[int, int, Lifetime]] = []
    free = usable

    def release(life: Lifetime) -> int:
        register = assigned[life.register]
        for number in range(register.number, register.number + 1 + register.wide):
            del holders[number]
        return _mask(register)

    for index, life in enumerate(lifetimes):
        while ending and ending[0][0] < life.start:
            if (ended := heappop(ending)[2]).register in assigned:
                free |= release(ended)
        wide = life.register.wide
        register = _lowest(free, wide)
        if register is None:
            for victim in _victims(life, holders, usable):
                free |= release(victim)
                del assigned[victim.register]
            register = _lowest(free, wide)
        if register is not None:
            assigned[life.register] = register
            holders[register.number] = holders[register.number + wide] = life
            free &= ~_mask(register)
            heappush(ending, (life.end, index, life))
    return assigned


def _victims(life: Lifetime, holders: Mapping[int, Lifetime], usable: int) -> list[Lifetime]:
    """The live values to spill to make room for `life`. There are none if spilling `life` itself is cheaper."""
    if life.register.wide:
        pairs = [number for number in range(0, REGISTERS, 2) if usable >> number & 3 == 3]
        choices = [list(dict.fromkeys(holders[n] for n in (low, low + 1) if n in holders)) for low in pairs]
    else:
        choices = [[min(holders.values(), key=lambda holder: holder.density)]] if holders else []
    return min([[], *choices], key=lambda victims: sum(victim.density for victim in victims or [life]))


class _SpillSlot(NamedTuple):
    tensor: int
    partition: int
    address: int


class _Spiller:
    """Assigns the spill slots of one core, and creates the loads and stores that use them."""

    def __init__(self, core: trn.CoreOp, device: Device) -> None:
        self.core, self.base = core, device.sbuf_usable_bytes
        self.row_slots = slots_per_partition(device)
        self.next_partition = 0
        self.slots: dict[tuple[str, Register], _SpillSlot] = {}
        """The slot of each spilled (engine, register)."""
        self.forms: dict[object, Form] = {}
        self.reloads: dict[trn.Instruction, list[trn.Instruction]] = {}
        self.stores: dict[trn.Instruction, trn.Instruction] = {}

    def make_slots(self, engine: str, spilled: Sequence[Lifetime]) -> bool:
        """Give each value a slot, reusing the slots of dead values. Returns False if they do not fit."""
        tensor, fresh = len(self.core.tensors), count()
        taken: list[tuple[int, int]] = []
        for life in spilled:
            slot = heappop(taken)[1] if taken and taken[0][0] < life.start else next(fresh)
            heappush(taken, (life.end, slot))
            row, column = divmod(slot, self.row_slots)
            address = self.base + column * INT64.size
            self.slots[engine, life.register] = _SpillSlot(tensor, self.next_partition + row, address)
        rows = -(-len(taken) // self.row_slots)
        if self.next_partition + rows > PARTITIONS:
            room = (PARTITIONS - self.next_partition) * self.row_slots
            message = f"{len(taken)} scalars are live at once on the {engine} engine, and there is room for {room}"
            report(diagnose("scalar-spill-overflow", self.core.site, message))
            return False
        buffer = Buffer("sbuf", INT64, (rows, min(len(taken), self.row_slots)))
        area = Tensor(buffer, self.base, self.core.site, f"{engine}_registers", "spill", self.next_partition)
        self.core.tensors = (*self.core.tensors, area)
        self.next_partition += rows
        return True

    def spill_around(
        self, op: trn.Instruction, assigned: Mapping[Register, Register], scratch: int
    ) -> dict[Register, Register]:
        """Record the reloads and the store for an op's spilled registers. Returns the scratch register of each."""
        registers, engine, site = op.placement.registers, op.form.engine, op.site_attr
        held: dict[Register, Register] = {}
        for register in dict.fromkeys(r for r in registers if r.virtual and r not in assigned):
            temporary = _lowest(scratch, register.wide)
            assert temporary is not None, "the scratch registers hold any one instruction's"
            held[register], scratch = temporary, scratch & ~_mask(temporary)
            if register in registers[op.DEFINES :]:
                reload = self._transfer(trn.TensorLoadOp, engine, register, temporary, site)
                self.reloads.setdefault(op, []).append(reload)
            if op.DEFINES and register == registers[0]:
                self.stores[op] = self._transfer(trn.TensorStoreOp, engine, register, temporary, site)
        return held

    def _transfer(
        self, op: type[trn.Instruction], engine: str, spilled: Register, temporary: Register, site: SiteAttr
    ) -> trn.Instruction:
        tensor, partition, address = self.slots[engine, spilled]
        key = (op, partition, spilled.wide)
        if key not in self.forms:
            access = Access.of("sbuf", INT64 if spilled.wide else INT32, ((1, 1), (1, 1)), partition)
            self.forms[key] = op.make_form([("src" if op.DEFINES else "dst", access)], engine=engine)
        return op.new(self.forms[key], site, Placement((address,), (tensor,), (temporary,)))

    def with_spill_code(self, ops: Sequence[trn.Instruction]) -> Iterator[trn.Instruction]:
        """The sequence with the reloads and stores inserted.

        The reloads for a branch go before its barrier, so that the five engines' barriers and branches stay adjacent.
        """
        row: list[trn.Instruction] = []
        for op in ops:
            if type(op) in (trn.BarrierOp, trn.CompareBranchOp):
                if any(type(other) is trn.CompareBranchOp and other.form.engine == op.form.engine for other in row):
                    yield from row
                    row = []
                yield from self.reloads.get(op, ())
                row.append(op)
                continue
            yield from row
            row = []
            yield from self.reloads.get(op, ())
            yield op
            if op in self.stores:
                yield self.stores[op]
        yield from row
