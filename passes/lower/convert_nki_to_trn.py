"""Lower placed `nki` cores to `trn` cores of one sequence each, on virtual registers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.attributes import form_attribute
from nki_compiler.dialects.building import all_ops_of, new_op, operands_of, ops_of, set_ops
from nki_compiler.dialects.trn import Placement, PlacementAttr, Register, Tensor
from nki_compiler.dialects.trn.cfg import BarrierRole, loop_labels
from nki_compiler.passes.analysis.scalars import (
    LOAD_OPS,
    STORE_OPS,
    VALUE_OPS,
    engine_of,
    has_scalars,
    literal_of,
)
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.lower.convert_scalars import ScalarConverter
from nki_compiler.target.devices import ENGINES, Device
from nki_compiler.target.forms import Form

_INT32_MAX = (1 << 31) - 1
_LOWERED = {op: trn.INSTRUCTIONS[kind] for kind, op in nki.INSTRUCTIONS.items() if kind in trn.INSTRUCTIONS}


@dataclass(frozen=True)
class ConvertNkiToTrnPass(KernelPass):
    """Replace buffers by addresses, scalars by registers and loops by branches. The ops keep their order.

        nki.for %i = %zero to %n step 1 {
          nki.dma_copy(dst = %row .., src = %x f32[0 | 8:1, 1:8] + scalar %i * 32) {engine = gpsimd}
        }

    becomes, where each line marked * stands once for each of the five engines,

        * trn.move v1 = () {immediate = 0}
        * trn.barrier() {number = 0}
        * trn.compare_branch(v1, v0) {condition = ge, target = "end0"}
        * trn.label() {target = "loop0"}
          trn.widen v2_v3 = (v1) {engine = gpsimd}
          trn.alu v2_v3 = (v2_v3) {op = multiply, immediate = 32, engine = gpsimd}
          trn.dma_copy(dst = t1 sbuf .., src = t0 shared_hbm f32[4096 | 8:1, 1:8] + scalar v2_v3 * 32)
        * trn.alu v1 = (v1) {op = add, immediate = 1}
        * trn.barrier() {number = 1}
        * trn.compare_branch(v1, v0) {condition = lt, target = "loop0"}
        * trn.label() {target = "end0"}
    """

    name = "convert-nki-to-trn"

    def run(self, module: ModuleOp, device: Device) -> None:
        block = module.body.block
        try:
            set_ops(block, [_CoreConverter(op).convert() if type(op) is nki.CoreOp else op for op in ops_of(block)])
        except _NotReady as error:
            op, message = error.args
            report(diagnose("pass-order", op.site, f"convert-nki-to-trn cannot lower this: {message}"))


class _NotReady(Exception):
    """An op lacks what an earlier pass gives it. The arguments are the op and what is missing."""


class _CoreConverter:
    def __init__(self, core: nki.CoreOp) -> None:
        self.core = core
        ops = all_ops_of(core.block) if has_scalars(ops_of(core.block)) else []
        self.scalars = ScalarConverter(ops)
        for op in ops:
            if type(op) is nki.CompareOp and op.results[0] in self.scalars.needs:
                raise _NotReady(op, "a comparison is used, which verification refuses")
        self.tensors: list[Tensor] = []
        self.numbers: dict[SSAValue, int] = {}
        self.addresses: dict[SSAValue, int] = {}
        self.forms: dict[tuple[Form, str], Form] = {}
        self.loops = 0

    def convert(self) -> trn.CoreOp:
        ops = self._block(self.core.block)
        return trn.CoreOp.new(self.tensors, ops, self.core.site_attr)

    def _block(self, block: Block, loop: int | None = None) -> list[trn.Instruction]:
        """`loop` is the number of the loop whose body this is."""
        output = self.scalars.outputs[block] = []
        for op in ops_of(block):
            kind = type(op)
            lowered = _LOWERED.get(kind)
            if lowered is not None:
                form = op.properties["form"].data
                if form.engine == "unknown":
                    self._sequencer_instruction(op, lowered, engine_of(op), output)
                else:
                    registers = self.scalars.access_registers(op, form.engine) if form.scalar_count else ()
                    output.append(self._instruction(op, lowered, len(form.roles), registers))
            elif kind is nki.AllocOp or kind is nki.ArgumentOp:
                self._buffer(op, loop)
            elif kind in LOAD_OPS:
                for engine in self.scalars.needs.get(op.results[0], ()):
                    self._sequencer_instruction(op, trn.TensorLoadOp, engine, output)
            elif kind in STORE_OPS:
                self._sequencer_instruction(op, trn.TensorStoreOp, engine_of(op), output)
            elif kind in nki.LOOP_OPS:
                self._loop(op, output)
            elif kind in VALUE_OPS or kind is nki.RegisterMoveOp:
                self.scalars.convert(op)
            else:
                raise _NotReady(op if "site" in op.properties else self.core, f"{op.name} has no lowering")
        del self.scalars.outputs[block]
        return output

    def _buffer(self, op: Any, loop: int | None) -> None:
        properties, value = op.properties, op.results[0]
        if "address" not in properties:
            raise _NotReady(op, "the buffer has no address")
        address = self.addresses[value] = properties["address"].data
        self.numbers[value] = len(self.tensors)
        buffer, name = value.type.data, properties["name"].data if "name" in properties else ""
        role, partition, contents = "allocated", 0, None
        if "pinned" in properties:
            role, partition = "pinned", properties["pinned"].data[0] if buffer.on_chip else 0
        if "contents" in properties:
            role, contents = "constant", properties["contents"].data
        if type(op) is nki.ArgumentOp:
            role = "argument"
        self.tensors.append(Tensor(buffer, address, properties["site"].data, name, role, partition, contents, loop))

    def _instruction(
        self, op: Any, lowered: type[trn.Instruction], accesses: int, registers: tuple[Register, ...]
    ) -> trn.Instruction:
        properties, buffers = op.properties.copy(), operands_of(op)[:accesses]
        addresses = tuple(map(add, map(self.addresses.__getitem__, buffers), properties.pop("offsets").data))
        tensors = tuple(map(self.numbers.__getitem__, buffers))
        properties["placement"] = PlacementAttr.of(Placement(addresses, tensors, registers))
        return new_op(lowered, properties)

    def _sequencer_instruction(
        self, op: nki.Instruction, lowered: type[trn.Instruction], engine: str, output: list[trn.Instruction]
    ) -> None:
        """Write an instruction whose engine is chosen here."""
        form = op.form
        if (form, engine) not in self.forms:
            if not isinstance(op, nki.SequencerInstruction):
                raise _NotReady(op, f"{form.kind} has no engine")
            if form.options.get("literal") is not None:
                raise _NotReady(op, "a literal is stored, which verification refuses")
            options = {name: value for name, value in form.options.items() if name != "literal"} | {"engine": engine}
            self.forms[form, engine] = lowered.make_form(list(form.operands()), **options)
        registers = self.scalars.access_registers(op, engine)
        if lowered.DEFINES:
            registers = (self.scalars.define(op.results[0], engine), *registers)
        output.append(self._instruction(op, lowered, len(form.roles), registers))
        output[-1].properties["form"] = form_attribute(self.forms[form, engine])

    def _loop(self, loop: nki.ForOp | nki.WhileOp, output: list[trn.Instruction]) -> None:
        scalars, site, number = self.scalars, loop.site_attr, self.loops
        self.loops += 1
        head, end = loop_labels(number)
        counted = isinstance(loop, nki.ForOp)
        cells = {
            engine: scalars.define(loop.block.args[0], engine)
            if counted
            else scalars.register(loop.operands[0], engine, site)
            for engine in ENGINES
        }

        def everywhere(op: type[trn.Instruction], **options: Any) -> list[trn.Instruction]:
            return [scalars.instruction(op, engine, site, **options) for engine in ENGINES]

        def on_cells(make: Callable[[str, Register], trn.Instruction]) -> list[trn.Instruction]:
            return [make(engine, cell) for engine, cell in cells.items()]

        def branch(condition: str, target: str) -> list[trn.Instruction]:
            op, options = trn.CompareBranchOp, {"condition": condition, "target": target}
            if counted:
                return on_cells(lambda e, v: scalars.with_last_input(op, e, site, [v], loop.operands[1], **options))
            return on_cells(lambda e, v: scalars.instruction(op, e, site, v, **options, immediate=0))

        body = self._block(loop.block, number)  # first: it adds to `output` the addresses that no trip changes
        if isinstance(loop, nki.ForOp):
            output += on_cells(lambda e, v: scalars.with_last_input(trn.MoveOp, e, site, [v], loop.operands[0]))
            for operator, immediate in _stepping(loop):
                for engine, cell in cells.items():
                    body.append(
                        scalars.instruction(trn.AluOp, engine, site, cell, cell, op=operator, immediate=immediate)
                    )
        output += everywhere(trn.BarrierOp, number=BarrierRole(number, is_latch=False).number)
        output += branch("ge" if counted else "eq", end)
        output += everywhere(trn.LabelOp, target=head)
        output += body
        output += everywhere(trn.BarrierOp, number=BarrierRole(number, is_latch=True).number)
        output += branch("lt" if counted else "ne", head)
        output += everywhere(trn.LabelOp, target=end)


def _stepping(loop: nki.ForOp) -> list[tuple[str, int]]:
    """The operators and immediates that advance a loop's variable. Where it could wrap, it stops at the largest int."""
    upper = literal_of(loop.upper)
    if (_INT32_MAX if upper is None else upper) - 1 + loop.step <= _INT32_MAX:
        return [("add", loop.step)]
    step = min(loop.step, 2 * _INT32_MAX + 1)
    parts = [min(_INT32_MAX, step - done) for done in range(0, step, _INT32_MAX)]
    return [("min", _INT32_MAX - step), *(("add", part) for part in parts)]
