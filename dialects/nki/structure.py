"""Cores, buffers and loops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeGuard

from xdsl.dialects.builtin import IntegerType, ModuleOp, i32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import EffectInstance, IsolatedFromAbove, MemoryEffect, NoTerminator, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import (
    ContentsAttr,
    Location,
    NumberAttr,
    NumbersAttr,
    PlainData,
    SiteAttr,
    TextAttr,
)
from nki_compiler.dialects.base import BodyOp, LocatedOp, constructor
from nki_compiler.dialects.building import ListedBlock, ops_of_type, selected_ops, type_data_of
from nki_compiler.dialects.nki.effects import allocation_of, change_of
from nki_compiler.dialects.nki.types import Buffer, BufferType, buffer_of, parse_buffer

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


@irdl_op_definition
class CoreOp(BodyOp):
    """The program of one core, which ends with `nki.return`. Its site is the kernel's `def`."""

    name = "nki.core"
    traits = traits_def(NoTerminator(), IsolatedFromAbove())

    @constructor
    def __init__(self, ops: Iterable[Operation] = (), *, site: Location = None) -> None:
        self.initialize(site, regions=[Region(ListedBlock(ops))])

    @classmethod
    def new(cls, site: SiteAttr) -> Self:
        return cls(site=site)

    def print(self, printer: Printer) -> None:
        self.print_suffix_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_suffix_and_body(parser, parser.pos)


def cores_of(module: ModuleOp) -> list[CoreOp]:
    return [op for op in module.ops if isinstance(op, CoreOp)]


class _BufferEffects(MemoryEffect):
    """An unused buffer can be erased, except in shared HBM, where callers and cores match buffers by position."""

    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        is_shared = buffer_of(op.results[0]).memory == "shared_hbm"
        return {allocation_of(op.results[0]), *((change_of("shared buffers"),) if is_shared else ())}


class BufferOp(LocatedOp):
    """An op that defines a buffer."""

    OPTIONAL_ATTRIBUTES: ClassVar[Mapping[str, type[PlainData[Any]]]] = {
        "name": TextAttr,
        "pinned": NumbersAttr,
        "address": NumberAttr,
        "partition": NumberAttr,
        "contents": ContentsAttr,
    }

    traits = traits_def(_BufferEffects())
    result = result_def(BufferType)
    user_name = opt_prop_def(TextAttr, prop_name="name")
    pinned = opt_prop_def(NumbersAttr)
    """The `address=` of the call, as (partition, byte). Pinned buffers of one memory share their storage."""
    address = opt_prop_def(NumberAttr)
    """Its first byte, in a partition or in HBM, once it is placed."""
    partition = opt_prop_def(NumberAttr)
    """The first partition of an unpinned tile that the allocator has placed above another. Its accesses include it."""
    contents = opt_prop_def(ContentsAttr)
    """The data of a constant in HBM."""

    @constructor
    def __init__(
        self,
        buffer: Buffer | BufferType,
        *,
        name: str | None = None,
        pinned: tuple[int, int] | None = None,
        contents: bytes | None = None,
        site: Location = None,
    ) -> None:
        given = {"name": name, "pinned": pinned, "contents": contents}
        properties: dict[str, Attribute] = {
            key: self.OPTIONAL_ATTRIBUTES[key].of(value) for key, value in given.items() if value is not None
        }
        self.initialize(site, properties, (), buffer if isinstance(buffer, BufferType) else BufferType.of(buffer))

    @property
    def buffer(self) -> Buffer:
        (result,) = self.results  # Unpacking is several times as fast as xDSL's indexing.
        buffer: Buffer = type_data_of(result)
        return buffer

    @property
    def display_name(self) -> str:
        """The buffer's name in messages: its `name=`, else its variable, else a word for its memory."""
        return self.get("name") or self.site.assigned_name() or ("tile" if self.buffer.on_chip else "tensor")

    def verify_(self) -> None:
        if len(self.get("pinned", (0, 0))) != 2:
            raise VerifyException("pinned must be [partition, byte]")
        if "contents" in self.properties and (self.buffer.on_chip or len(self.get("contents")) != self.buffer.bytes):
            raise VerifyException("contents must fill a buffer in HBM exactly")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.buffer}")
        self.print_suffix(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        return cls.parse_suffix(parser, start, result_type=BufferType.of(parse_buffer(parser)))


@irdl_op_definition
class ArgumentOp(BufferOp):
    """A tensor that the caller passes, in shared HBM. Every core lists the same ones, in the caller's order."""

    name = "nki.argument"


@irdl_op_definition
class AllocOp(BufferOp):
    """A new tensor with arbitrary contents. Those in shared HBM are matched between cores, by name, else by order."""

    name = "nki.alloc"


@irdl_op_definition
class ForOp(BodyOp):
    """A device loop over `range(lower, upper, step)`. The block's argument is the i32 loop variable."""

    name = "nki.for"
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    lower = operand_def(IntegerType)
    upper = operand_def(IntegerType)
    step_attr = prop_def(NumberAttr, prop_name="step")

    @constructor
    def __init__(
        self, lower: SSAValue | Operation, upper: SSAValue | Operation, step: int = 1, *, site: Location = None
    ) -> None:
        """The body starts empty: add ops to `block`."""
        bounds = SSAValue.get(lower), SSAValue.get(upper)
        self.initialize(site, {"step": NumberAttr.of(step)}, bounds, regions=[Region(Block(arg_types=[i32]))])

    @classmethod
    def new(cls, lower: SSAValue, upper: SSAValue, step: int, site: SiteAttr) -> Self:
        return cls(lower, upper, step, site=site)

    @property
    def step(self) -> int:
        return self.step_attr.data

    @property
    def variable(self) -> SSAValue:
        return self.block.args[0]

    def verify_(self) -> None:
        if self.block.arg_types != (i32,):
            raise VerifyException("the body must have one argument, of type i32")

    def print(self, printer: Printer) -> None:
        for text, value in ((" ", self.variable), (" = ", self.lower), (" to ", self.upper)):
            printer.print_string(text)
            printer.print_ssa_value(value)
        printer.print_string(f" step {self.step}")
        self.print_suffix_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, variable = parser.pos, parser.parse_argument(expect_type=False).resolve(i32)
        parser.parse_punctuation("=")
        lower = syntax.parse_operand(parser)
        parser.parse_keyword("to")
        upper = syntax.parse_operand(parser)
        parser.parse_keyword("step")
        step = NumberAttr.of(parser.parse_integer(allow_boolean=False))
        return cls.parse_suffix_and_body(parser, start, {"step": step}, (lower, upper), [variable])


@irdl_op_definition
class WhileOp(BodyOp):
    """A device loop that tests a register before each trip, and goes on while it is not zero.

    It declares no memory effects, so that no pass erases it: it may never end.
    """

    name = "nki.while"
    traits = traits_def(NoTerminator())

    condition = operand_def()

    @constructor
    def __init__(self, condition: SSAValue | Operation, *, site: Location = None) -> None:
        """The body starts empty: add ops to `block`."""
        self.initialize(site, None, (SSAValue.get(condition),), regions=[Region(Block())])

    @classmethod
    def new(cls, condition: SSAValue, site: SiteAttr) -> Self:
        return cls(condition, site=site)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.condition)
        self.print_suffix_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        return cls.parse_suffix_and_body(parser, start, operands=(syntax.parse_operand(parser),))


BUFFER_OPS = frozenset({AllocOp, ArgumentOp})
LOOP_OPS: frozenset[type[BodyOp]] = frozenset({ForOp, WhileOp})
"""These sets serve `type(op) in ...`, which is faster than `isinstance` on xDSL's abstract base classes."""


def is_loop(op: Operation) -> TypeGuard[ForOp | WhileOp]:
    return type(op) in LOOP_OPS


def buffers_of(block: Block) -> Iterator[tuple[BufferOp, Buffer]]:
    """The ops of a block and of its loops that declare a buffer, each with that buffer, in program order."""
    ops = selected_ops(block, _buffer_ops)
    return zip(ops, map(type_data_of, chain.from_iterable(map(attrgetter("results"), ops))))


def _buffer_ops(ops: list[Operation]) -> Sequence[BufferOp]:
    return ops_of_type(ops, BUFFER_OPS)
