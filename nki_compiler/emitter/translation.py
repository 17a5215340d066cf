"""Translates the ops of one core into Python statements, one for each op and in the same order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from nki_compiler.dialects import nki
from nki_compiler.dialects.base import LocatedOp
from nki_compiler.dialects.building import ops_of
from nki_compiler.emitter.calls import instruction_call
from nki_compiler.emitter.constants import Constants, is_identity_matrix
from nki_compiler.emitter.ordering import Ordering
from nki_compiler.emitter.scalars import Expression, Kind, Scalars, is_unchanged_until_used, is_used_at_once
from nki_compiler.emitter.syntax import Definition, Statement, Text, Use, call, dtype_text, literal, refuse
from nki_compiler.emitter.views import view_suffix

_DEFAULT_NAMES = {"sbuf": "tile", "psum": "psum_tile", "private_hbm": "scratch", "shared_hbm": "out"}


class _BlockWriter:
    """The statements of one block, with the `no_reorder` block and the profiler regions that are open."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.regions: list[str] = []
        self._target = self.statements

    def add(self, text: Text, defines: Definition | None = None) -> None:
        self.append(Statement(text, defines))

    def append(self, statement: Statement) -> None:
        self._target.append(statement)

    def begin_no_reorder(self) -> None:
        if self._target is self.statements:
            self._target = []
            self.statements.append(Statement(("with nl.no_reorder():",), body=self._target))

    def end_no_reorder(self) -> None:
        self._target = self.statements

    def enter_regions(self, regions: Sequence[str]) -> None:
        """Close and open profiler regions until exactly these are open."""
        while self.regions != list(regions[: len(self.regions)]):
            self.regions.pop()
            self.add(("nl.profiler_region_close()",))
        for label in regions[len(self.regions) :]:
            self.regions.append(label)
            self.add(call("nl.profiler_region_open", [literal(label)]))


class CoreTranslator:
    """`result_text` arranges the returned tensors as the kernel returned them."""

    def __init__(self, core: nki.CoreOp, constants: Constants, result_text: Callable[[list[Text]], Text]) -> None:
        self.scalars = Scalars()
        self._constants, self._result_text, self._ordering = constants, result_text, Ordering(core)
        self._identities: set[SSAValue] = set()
        self._prepares = _prepares_by_trigger(core)
        self._triggers = {prepare: trigger for trigger, prepare in self._prepares.items()}
        self._merged: set[Operation] = set()
        """The ops that an earlier statement has covered."""
        self.statements = self._block(core.block)

    def _block(self, block: Block) -> list[Statement]:
        writer = _BlockWriter()
        for op in ops_of(block):
            if op in self._merged:
                continue
            if nki.is_instruction(op):
                self._ordered_instruction(op, writer)
            elif isinstance(op, nki.AllocOp):
                self._allocation(op, writer)
            elif nki.is_loop(op):
                writer.enter_regions(())
                self._loop(op, writer)
            elif isinstance(op, nki.ScalarOp):
                self._scalar(op, writer)
        writer.enter_regions(())
        return writer.statements

    def _allocation(self, op: nki.AllocOp, writer: _BlockWriter) -> None:
        buffer, contents, pinned = op.buffer, op.get("contents"), op.get("pinned")
        if is_identity_matrix(op):
            self._identities.add(op.result)
            return
        if contents is not None:
            if buffer.memory != "shared_hbm":
                refuse(op.site, "a constant in private HBM")
            text = self._constants.tensor(buffer, contents)
        else:
            arguments = [literal(buffer.shape), (f"dtype={dtype_text(buffer.dtype)}",), (f"buffer=nl.{buffer.memory}",)]
            if op.get("name"):
                arguments.append(("name=", *literal(op.get("name"))))
            if pinned is not None:
                arguments.append(("address=", *literal(pinned[not buffer.on_chip :])))
            text = call("nl.ndarray", arguments)
        writer.add(text, _definition(op, op.result, _DEFAULT_NAMES[buffer.memory]))

    def _view(self, operand: nki.TensorOperand, op: nki.Instruction) -> Text:
        access, owner, scalars = operand.access, operand.buffer.owner, list(operand.scalars)
        assert isinstance(owner, nki.BufferOp)
        if first_partition := owner.get("pinned", (0,))[0]:
            access = access.replace(partition=access.partition - first_partition)
        index: Text = ()
        if operand.index is not None:
            index = self._view(operand.index, op)
        elif access.dynamic is not None and access.dynamic.kind == "checked":
            index = self.scalars.as_register(scalars.pop(0))
        elif access.dynamic is not None:
            index = self.scalars.as_scalar(scalars.pop(0), op).text
        slots = [self.scalars.as_register(scalar) for scalar in scalars]
        return (Use(operand.buffer), *view_suffix(owner.buffer, access, operand.offset, index, slots))

    def _ordered_instruction(self, op: nki.Instruction, writer: _BlockWriter) -> None:
        writer.enter_regions(op.get("region").split("|") if op.get("region") else ())
        is_chained = op in self._ordering.chained_to_next
        if is_chained:
            writer.begin_no_reorder()
        needs_handle = op in self._ordering.needs_handle or isinstance(op, nki.PrepareInstruction)
        handle = _definition(op, op, op.get("name") or op.kind()) if needs_handle else None
        if (text := self._instruction(op, writer)) is not None:
            writer.add(text, handle)
        elif handle is not None:
            refuse(op.site, f"a dependency edge of this {op.kind()}")
        for statement in self._ordering.statements_after(op):
            writer.append(statement)
        if not is_chained:
            writer.end_no_reorder()

    def _instruction(self, op: nki.Instruction, writer: _BlockWriter) -> Text | None:
        """Return the call that gives the instruction's handle. An instruction without one writes its own statement."""
        if isinstance(op, nki.DmaCopyOp) and op.buffers[op.form.roles.index("src")] in self._identities:
            size, dtype = op.src.access.partitions, dtype_text(op.src.access.dtype)
            arguments = [(size,), (f"dtype={dtype}",), ("dst=", *self._view(op.dst, op))]
            writer.add(call("nl.shared_identity_matrix", arguments))
            return None
        if op in self._prepares:
            name = [("name=", *literal(op.get("name")))] if op.get("name") else []
            return call(f"ncc.{op.kind()}", [(Use(self._prepares[op]),), *name])
        tensors: dict[str, list[Text]] = {}
        for role, operand in self._triggers.get(op, op).tensor_operands():
            tensors.setdefault(role, []).append(self._view(operand, op))
        if isinstance(op, nki.RegisterLoadOp):
            return self._register_load(op, tensors["src"][0], writer)
        if isinstance(op, nki.StoreInstruction) and op.value is not None:
            is_scalar = self.scalars[op.value].kind is Kind.SCALAR or nki.width_of(op.value) == 64
            if is_scalar and isinstance(op, nki.ScalarStoreOp):
                return call("nisa.scalar_store", [*tensors["dst"], self.scalars.as_scalar(op.value, op).text])
            return call("nisa.register_store", [*tensors["dst"], self.scalars.as_register(op.value)])
        if isinstance(op, nki.ReturnOp):
            writer.add(("return ", *self._result_text(tensors.get("result", []))))
        elif isinstance(op, nki.RankInstruction):
            writer.add(instruction_call(op, tensors), _definition(op, op.result, "rank"))
            self._bind_register(op.result, op.next_op)
        elif op.results:
            writer.add(instruction_call(op, tensors), _definition(op, op.results[0], "scalar"))
            self.scalars.bind(op.results[0], Kind.SCALAR)
        elif isinstance(op, nki.DevicePrintOp | nki.RingInstruction):
            writer.add(instruction_call(op, tensors))
        else:
            return instruction_call(op, tensors)
        return None

    def _register_load(self, op: nki.RegisterLoadOp, source: Text, writer: _BlockWriter) -> Text | None:
        user = op.result.get_user_of_unique_use()
        if isinstance(user, nki.RegisterMoveOp) and user is op.next_op:
            self._merged.add(user)
            return call("nisa.register_load", [self.scalars[user.register].text, source])
        if user is not None and _is_offset_of(op.result, user) and is_used_at_once(op) and not op.has_ordering_edges:
            self.scalars.expressions[op.result] = Expression(source, Kind.REGISTER)  # The tile itself is the offset.
            return None
        self._new_register(op, op.result, writer)
        return call("nisa.register_load", [(Use(op.result),), source])

    def _new_register(self, op: LocatedOp, value: SSAValue, writer: _BlockWriter) -> None:
        writer.add(("nisa.register_alloc()",), _definition(op, value, "register"))
        self.scalars.bind(value, Kind.REGISTER)

    def _scalar(self, op: nki.ScalarOp, writer: _BlockWriter) -> None:
        """A comparison gets no statement, because nothing can use its result."""
        scalars = self.scalars
        if isinstance(op, nki.ConstantOp):
            scalars.bind_literal(op.result, op.value)
        elif isinstance(op, nki.BinaryOp):
            self._arithmetic(op, writer)
        elif isinstance(op, nki.RegisterAllocOp):
            self._new_register(op, op.result, writer)
        elif isinstance(op, nki.RegisterMoveOp):
            writer.add(call("nisa.register_move", [scalars[op.register].text, scalars[op.value].text]))
        elif isinstance(op, nki.RegisterReadOp) and is_unchanged_until_used(op):
            scalars.expressions[op.result] = scalars[op.register]
        elif isinstance(op, nki.RegisterReadOp):
            self._new_register(op, op.result, writer)
            writer.add(call("nisa.register_move", [(Use(op.result),), scalars[op.register].text]))

    def _arithmetic(self, op: nki.BinaryOp, writer: _BlockWriter) -> None:
        scalars = self.scalars
        literals = [scalars.literals[operand] for operand in op.operands if operand in scalars.literals]
        if len(literals) == 2 and (value := op.evaluate(*literals)) is not None:
            scalars.bind_literal(op.result, value)
        elif is_used_at_once(op) and not op.site.assigned_name():
            scalars.expressions[op.result] = scalars.arithmetic(op)
        else:
            writer.add(scalars.arithmetic(op).text, _definition(op, op.result, "index"))
            scalars.bind(op.result, Kind.SCALAR)

    def _loop(self, op: nki.ForOp | nki.WhileOp, writer: _BlockWriter) -> None:
        if isinstance(op, nki.WhileOp):
            condition = self.scalars[op.condition].text
            body = [*self._block(op.block), Statement(("return ", *condition))]
            writer.append(Statement(("def body(_):",), body=body, is_function=True))
            writer.add(call("nl.while_loop", [condition, ("body",)]))
            return
        bounds = self.scalars[op.lower], self.scalars[op.upper]
        kinds = {bound.kind for bound in bounds}
        if Kind.REGISTER in kinds and Kind.SCALAR not in kinds:
            self._bind_register(op.variable, op.block.first_op)
        else:
            self.scalars.bind(op.variable, Kind.SCALAR)
        parameter = Definition(op.variable, op.variable.name_hint or "trip", None)
        header = ("def body(", Use(op.variable), "):")
        writer.append(Statement(header, parameter, self._block(op.block), is_function=True))
        step = [("step=", op.step)] * (op.step != 1)
        writer.add(call("nl.fori_loop", [*(bound.text for bound in bounds), ("body",), *step]))

    def _bind_register(self, value: SSAValue, following: Operation | None) -> None:
        """Bind a value that the API hands over in a new register. The ops that fill that register need no statement."""
        self.scalars.bind(value, Kind.REGISTER)
        move = value.get_user_of_unique_use()
        if isinstance(move, nki.RegisterMoveOp) and move.register.owner is following and move.prev_op is following:
            self._merged.update((following, move))
            self.scalars.expressions[move.register] = self.scalars[value]


def _prepares_by_trigger(core: nki.CoreOp) -> dict[nki.Instruction, nki.Instruction]:
    prepares: dict[nki.Instruction, nki.Instruction] = {}
    latest: dict[type, nki.Instruction] = {}
    for op in nki.instructions_of(core.block):
        if isinstance(op, nki.PrepareInstruction):
            latest[nki.TRIGGERS[type(op)]] = op
        elif type(op) in latest:
            prepares[op] = latest[type(op)]
    return prepares


def _is_offset_of(value: SSAValue, op: Operation) -> bool:
    return nki.is_instruction(op) and any(
        operand.scalars[:1] == (value,) and operand.access.dynamic and operand.access.dynamic.kind == "checked"
        for _, operand in op.tensor_operands()
    )


def _definition(op: LocatedOp, key: Hashable, default: str) -> Definition:
    """The variable takes its name from the kernel's source, or else from the IR text."""
    name = op.site.assigned_name()
    if name is None and isinstance(key, SSAValue) and key.name_hint:
        return Definition(key, key.name_hint, None)
    return Definition(key, name or default, op.site)
