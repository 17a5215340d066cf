"""Lower each allocated `nki` core to a `trn` core that is one instruction sequence on virtual registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import all_ops_of, new_op, operands_of, ops_of, set_ops, type_data_of
from nki_compiler.dialects.trn import Placement, PlacementAttr, Register, Tensor
from nki_compiler.dialects.trn.cfg import BarrierRole, loop_labels
from nki_compiler.dialects.trn.data import DATA_INSTRUCTIONS
from nki_compiler.passes.analysis.scalars import engine_of, uses_scalars
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.lower.convert_scalars import ScalarConverter
from nki_compiler.target.devices import ENGINES, Device
from nki_compiler.target.forms import Form

_INT32_MAX = (1 << 31) - 1
_LOWERED = {nki.INSTRUCTIONS[kind]: op for kind, op in DATA_INSTRUCTIONS.items()}


class ConvertNkiToTrnPass(KernelPass):
    """Replace buffers by addresses, scalars by registers and loops by branches. The ops keep their order.

        nki.for %i = %zero to %n step 1 {
          nki.dma_copy(dst = %row .., src = %x f32[0 | 8:1, 1:8] + scalar %i * 32) {engine = gpsimd}
        }

    becomes, where each line marked * is repeated for each of the five engines,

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
        except _PassOrderError as error:
            report(diagnose("pass-order", error.site, f"convert-nki-to-trn cannot lower this: {error}"))


class _PassOrderError(Exception):
    """An op cannot be lowered, because a pass that must run earlier has not run."""

    def __init__(self, op: LocatedOp, reason: str) -> None:
        super().__init__(reason)
        self.site = op.site


class _CoreConverter:
    def __init__(self, core: nki.CoreOp) -> None:
        self.core = core
        ops = all_ops_of(core.block) if uses_scalars(core) else []
        self.scalars = ScalarConverter(ops)
        for op in ops:
            if type(op) is nki.CompareOp and op.results[0] in self.scalars.needs:
                raise _PassOrderError(op, "a comparison is used, which verification refuses")
        self.tensors: list[Tensor] = []
        self.placed: dict[int, tuple[int, int]] = {}
        """Each buffer's position in `tensors` and its address, by the id of its value, which hashes faster."""
        self.forms: dict[tuple[Form, str], Form] = {}
        self.loops = 0

    def convert(self) -> trn.CoreOp:
        ops = self._block(self.core.block)
        return trn.CoreOp.new(self.tensors, ops, self.core.site_attr)

    def _block(self, block: Block, loop: int | None = None) -> list[trn.Instruction]:
        """Lower a block. `loop` is the number of the loop whose body it is."""
        output = self.scalars.outputs[block] = []
        for op in ops_of(block):
            if type(op) is nki.AllocOp or type(op) is nki.ArgumentOp:
                self._buffer(op, loop)
            elif nki.is_instruction(op) and (lowered := _LOWERED.get(type(op))) is not None:
                form = op.form
                if form.engine == "unknown":
                    self._sequencer_instruction(op, lowered, engine_of(op), output)
                else:
                    registers = self.scalars.access_registers(op, form.engine) if form.scalar_count else ()
                    output.append(self._instruction(op, lowered, registers))
            elif isinstance(op, nki.ScalarOp):
                self.scalars.convert(op)
            elif nki.is_instruction(op) and op.LOADS:
                for engine in self.scalars.needs.get(op.results[0], ()):
                    self._sequencer_instruction(op, trn.INSTRUCTIONS.get(op.kind(), trn.TensorLoadOp), engine, output)
            elif nki.is_instruction(op) and op.STORES:
                self._sequencer_instruction(op, trn.TensorStoreOp, engine_of(op), output)
            elif isinstance(op, nki.ForOp | nki.WhileOp):
                self._loop(op, output)
            else:
                raise _PassOrderError(op if isinstance(op, LocatedOp) else self.core, f"{op.name} has no lowering")
        del self.scalars.outputs[block]
        return output

    def _buffer(self, op: nki.BufferOp, loop: int | None) -> None:
        """Enter a buffer in the core's table of tensors."""
        properties: dict[str, Any] = op.properties
        (value,) = op.results
        if "address" not in properties:
            raise _PassOrderError(op, "the buffer has no address")
        address = properties["address"].data
        self.placed[id(value)] = len(self.tensors), address
        buffer, name = type_data_of(value), op.get("name") if "name" in properties else ""
        role, partition, contents = "allocated", 0, None
        if "pinned" in properties:
            role, partition = "pinned", op.get("pinned")[0] if buffer.on_chip else 0
        elif "partition" in properties and buffer.on_chip:
            partition = op.get("partition")
        if "contents" in properties:
            role, contents = "constant", op.get("contents")
        if type(op) is nki.ArgumentOp:
            role = "argument"
        self.tensors.append(Tensor(buffer, address, properties["site"].data, name, role, partition, contents, loop))

    def _instruction(
        self, op: nki.Instruction, lowered: type[trn.Instruction], registers: tuple[Register, ...]
    ) -> trn.Instruction:
        properties: dict[str, Any] = op.properties.copy()
        addresses, tensors = [], []
        for buffer, offset in zip(operands_of(op), properties.pop("offsets").data):
            number, address = self.placed[id(buffer)]
            addresses.append(address + offset)
            tensors.append(number)
        placement = tuple.__new__(Placement, (tuple(addresses), tuple(tensors), registers))  # a faster constructor
        properties["placement"] = PlacementAttr.of(placement)
        return new_op(lowered, properties)

    def _sequencer_instruction(
        self, op: nki.Instruction, lowered: type[trn.Instruction], engine: str, output: list[trn.Instruction]
    ) -> None:
        """Emit a sequencer instruction, which has no engine until now, on the given engine."""
        form = op.form
        if (form, engine) not in self.forms:
            if not isinstance(op, nki.SequencerInstruction):
                raise _PassOrderError(op, f"{form.kind} has no engine")
            if form.options.get("literal") is not None:
                raise _PassOrderError(op, "a literal is stored, which verification refuses")
            options = {name: value for name, value in form.options.items() if name != "literal"} | {"engine": engine}
            self.forms[form, engine] = lowered.make_form(list(form.operands()), **options)
        registers = self.scalars.access_registers(op, engine)
        if lowered.DEFINES:
            registers = (self.scalars.define(op.results[0], engine), *registers)
        output.append(self._instruction(op, lowered, registers))
        output[-1].form = self.forms[form, engine]

    def _loop(self, loop: nki.ForOp | nki.WhileOp, output: list[trn.Instruction]) -> None:
        scalars, site, number = self.scalars, loop.site_attr, self.loops
        self.loops += 1
        head, end = loop_labels(number)
        counted = isinstance(loop, nki.ForOp)
        counters = {
            engine: scalars.define(loop.block.args[0], engine)
            if counted
            else scalars.register(loop.operands[0], engine, site)
            for engine in ENGINES
        }

        def on_all_engines(op: type[trn.Instruction], **options: Any) -> list[trn.Instruction]:
            return [scalars.instruction(op, engine, site, **options) for engine in ENGINES]

        def on_counters(make: Callable[[str, Register], trn.Instruction]) -> list[trn.Instruction]:
            return [make(engine, counter) for engine, counter in counters.items()]

        def branch(condition: str, target: str) -> list[trn.Instruction]:
            op, options = trn.CompareBranchOp, {"condition": condition, "target": target}
            if counted:
                return on_counters(lambda e, v: scalars.with_last_input(op, e, site, [v], loop.operands[1], **options))
            return on_counters(lambda e, v: scalars.instruction(op, e, site, v, **options, immediate=0))

        # The body is lowered first, because that appends its loop-invariant offsets to `output`.
        body = self._block(loop.block, number)
        if isinstance(loop, nki.ForOp):
            output += on_counters(lambda e, v: scalars.with_last_input(trn.MoveOp, e, site, [v], loop.operands[0]))
            for operator, immediate in _increments(loop):
                for engine, counter in counters.items():
                    body.append(
                        scalars.instruction(trn.AluOp, engine, site, counter, counter, op=operator, immediate=immediate)
                    )
        output += on_all_engines(trn.BarrierOp, number=BarrierRole(number, is_latch=False).number)
        output += branch("ge" if counted else "eq", end)
        output += on_all_engines(trn.LabelOp, target=head)
        output += body
        output += on_all_engines(trn.BarrierOp, number=BarrierRole(number, is_latch=True).number)
        output += branch("lt" if counted else "ne", head)
        output += on_all_engines(trn.LabelOp, target=end)


def _increments(loop: nki.ForOp) -> list[tuple[str, int]]:
    """The operators and immediates that advance an induction variable, saturating at the int32 maximum."""
    upper = nki.literal_of(loop.upper)
    if (_INT32_MAX if upper is None else upper) - 1 + loop.step <= _INT32_MAX:
        return [("add", loop.step)]
    step = min(loop.step, 2 * _INT32_MAX + 1)
    parts = [min(_INT32_MAX, step - done) for done in range(0, step, _INT32_MAX)]
    return [("min", _INT32_MAX - step), *(("add", part) for part in parts)]
