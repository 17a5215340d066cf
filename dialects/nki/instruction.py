"""The base classes of the instructions of the `nki` dialect."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeGuard, cast

from xdsl.dialects.builtin import IntegerType, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import BaseAttr, prop_def, traits_def, var_operand_def, var_result_def

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import Location, NumbersAttr, SiteAttr, TextAttr, form_attribute
from nki_compiler.dialects.base import FormOp, constructor
from nki_compiler.dialects.building import new_op, operands_of, selected_ops
from nki_compiler.dialects.nki.effects import InstructionEffects
from nki_compiler.dialects.nki.operands import TensorOperand, flatten_operand, unpack_operands
from nki_compiler.dialects.nki.types import BufferType, buffer_of
from nki_compiler.target.forms import Access, Form

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


class Instruction(FormOp):
    """An op that touches tensors.

    Each tensor parameter and each option of its signature is an attribute of the op, and a keyword of its constructor:

        back = DmaCopyOp(dst=copy.src, src=copy.dst, dge_mode="hwdge", site=copy.site)

    A tensor parameter is a `TensorOperand`, a tuple of them if it is repeated, or None if it is optional and absent.

    The op's SSA operands are one buffer for each access of its form, then the run-time scalars of those accesses,
    then the value that it stores, if it stores one. `offsets` holds the first byte of each access within its buffer.

        nki.tensor_scalar(dst = %b f32[p0 + 0 | 1:128, 1:512], data = %a f32[p0 + 0 | 1:128, 1:512])
            {op0 = multiply, operand0 = 2.0}
    """

    LOADS: ClassVar[bool] = False
    """Whether the op has a scalar result."""
    STORES: ClassVar[bool] = False
    """Whether the op takes a scalar to store, its `value`."""

    arguments = var_operand_def()
    loaded = var_result_def(BaseAttr(IntegerType))
    offsets_attr = prop_def(BaseAttr(NumbersAttr), prop_name="offsets")
    traits = traits_def(InstructionEffects())

    @constructor
    def __init__(self, *, site: Location = None, name: str | None = None, **parameters: Any) -> None:
        """A tensor is a `TensorOperand`, or a buffer for all of it. Raises TypeError if the call is malformed."""
        stored = parameters.pop("value", None) if self.STORES else None
        operands: list[tuple[str, TensorOperand]] = []
        for role in self.signature().operands:
            if isinstance(parameters.get(role), TensorOperand | SSAValue | list | tuple):
                given = parameters.pop(role)
                for tensor in given if isinstance(given, list | tuple) else (given,):
                    operand = tensor if isinstance(tensor, TensorOperand) else TensorOperand.whole(tensor)
                    operands += flatten_operand(role, operand)
        options = {option: value for option, value in parameters.items() if value is not None}
        form = self.make_form([(role, operand.access) for role, operand in operands], **options)
        values = [operand.buffer for _, operand in operands]
        values += [scalar for _, operand in operands for scalar in operand.scalars]
        properties: dict[str, Attribute] = {
            "form": form_attribute(form),
            "offsets": NumbersAttr.of(tuple(operand.offset for _, operand in operands)),
        }
        if name is not None:
            properties["name"] = TextAttr.of(name)
        result_type = (i64 if form.accesses and form["src"].dtype.size == 8 else i32) if self.LOADS else None
        self.initialize(site, properties, values if stored is None else [*values, stored], result_type)

    def with_changes(self, **changes: Any) -> Self:
        """A new, detached op like this one but for the given parameters. It has the same site, name and edges."""
        signature = self.signature()
        names = (*signature.operands, *signature.all_options, *(("value",) if self.STORES else ()))
        parameters = {name: getattr(self, name) for name in names if name not in changes}
        return type(self)(site=self.site_attr, **parameters | changes).inherit_attributes(self)

    @classmethod
    def new(
        cls,
        form: Form,
        operands: Sequence[SSAValue],
        offsets: tuple[int, ...],
        site: SiteAttr,
        result_type: Attribute | None = None,
    ) -> Self:
        """The fast constructor, for passes that create many ops: it takes a finished form and checks nothing."""
        properties = {"form": form_attribute(form), "offsets": NumbersAttr.of(offsets), "site": site}
        return new_op(cls, properties, operands, result_type)

    @property
    def offsets(self) -> tuple[int, ...]:
        offsets: tuple[int, ...] = self.properties["offsets"].data  # type: ignore[attr-defined]
        return offsets

    @property
    def buffers(self) -> tuple[SSAValue, ...]:
        return operands_of(self)[: len(self.form.roles)]

    @property
    def scalars(self) -> tuple[SSAValue, ...]:
        """The run-time scalars of the accesses, then the scalar that the op stores."""
        return operands_of(self)[len(self.form.roles) :]

    def tensor_operands(self) -> list[tuple[str, TensorOperand]]:
        return unpack_operands(self.form, operands_of(self), self.offsets)

    def verify_(self) -> None:
        super().verify_()
        form = self.form
        stores = self.STORES and form.options.get("literal") is None
        self.require(len(self.offsets) == len(form.roles), "expected one offset for each access")
        self.require(len(self.operands) == len(form.roles) + form.scalar_count + stores, "wrong number of operands")
        self.require(len(self.results) == self.LOADS, "wrong number of results")
        for buffer, (role, access) in zip(self.buffers, form.operands()):
            self.require(isinstance(buffer.type, BufferType), f"{role} is not a buffer")
            self.require(buffer_of(buffer).memory == access.memory, f"{role} is not in {access.memory}")
        self.require(all(isinstance(scalar.type, IntegerType) for scalar in self.scalars), "expected a scalar")

    def print(self, printer: Printer) -> None:
        form, operands, offsets, scalars = self.form, operands_of(self), self.offsets, list(self.scalars)
        printer.print_string("(")
        for index, (role, access) in enumerate(form.operands()):
            printer.print_string(f"{', ' if index else ''}{role} = ")
            printer.print_ssa_value(operands[index])
            printer.print_string(" ")
            syntax.print_access(printer, access, offsets[index], lambda n: _print_nth(printer, scalars, n))
            del scalars[: access.scalar_count]
        for stored in scalars:
            printer.print_string(", value = ")
            printer.print_ssa_value(stored)
        printer.print_string(")")
        self.print_options(printer)
        for result in self.results:
            printer.print_string(" : ")
            printer.print_attribute(result.type)
        self.print_suffix(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands: list[tuple[str, Access]] = []
        buffers, offsets = [], []
        scalars: list[SSAValue] = []

        def parse_operand() -> None:
            role = parser.parse_identifier()
            parser.parse_punctuation("=")
            position, value = parser.pos, syntax.parse_operand(parser)
            if cls.STORES and role == "value":
                scalars.append(value)
                return
            if not isinstance(value.type, BufferType):
                parser.raise_error(f"{role} must be a buffer", position)
            access, offset, taken = syntax.parse_access(
                parser, buffer_of(value).memory, partial(syntax.parse_operand, parser)
            )
            operands.append((role, access))
            buffers.append(value)
            offsets.append(offset)
            scalars.extend(taken)

        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_operand)
        form = cls.parse_form(parser, start, operands)
        result_type = parser.parse_type() if cls.LOADS and parser.parse_punctuation(":") else None
        properties: dict[str, Attribute] = {"form": form_attribute(form), "offsets": NumbersAttr.of(tuple(offsets))}
        return cls.parse_suffix(parser, start, properties, [*buffers, *scalars], result_type)


def _print_nth(printer: Printer, values: Sequence[SSAValue], index: int) -> None:
    printer.print_ssa_value(values[index])


def is_instruction(op: Operation) -> TypeGuard[Instruction]:
    """A faster `isinstance(op, Instruction)` for the ops of an `nki.core`."""
    return "offsets" in op.properties


def instructions_of(block: Block) -> list[Instruction]:
    """The instructions of a block and of the loops inside it, in program order."""
    return list(selected_ops(block, _instructions))


def instructions_where(block: Block, test: Callable[[Form], object]) -> list[Instruction]:
    """Those of `instructions_of(block)` whose form passes a test, which is called once for each form."""
    ops: Sequence[Any] = selected_ops(block, _instructions)
    forms = [op.properties["form"].data for op in ops]
    passing = set(filter(test, dict.fromkeys(forms)))
    return list(compress(ops, map(passing.__contains__, forms))) if passing else []


def forms_of(ops: Iterable[Operation]) -> list[Form | None]:
    """The form of each op, or None for an op that is not an instruction."""
    properties: list[dict[str, Any]] = [op.properties for op in ops]
    return [each["form"].data if "offsets" in each else None for each in properties]


def _instructions(ops: list[Operation]) -> list[Instruction]:
    return cast("list[Instruction]", [op for op in ops if "offsets" in op.properties])


class _ConcreteInstruction(Instruction):
    if TYPE_CHECKING:  # The accessors come from the signature, where a type checker cannot see them.

        def __getattr__(self, name: str) -> Any: ...


class ComputeInstruction(_ConcreteInstruction):
    """An instruction that a compute engine runs on tiles."""


class DmaInstruction(_ConcreteInstruction):
    """An instruction that an engine issues, and the DMA engines carry out."""


class SequencerInstruction(_ConcreteInstruction):
    """An instruction that needs no data path, so that any engine can run it."""
