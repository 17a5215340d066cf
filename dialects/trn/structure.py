"""Cores and their streams."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.irdl import irdl_op_definition, prop_def, traits_def
from xdsl.traits import HasParent, NoTerminator

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import Location, SiteAttr, TextAttr
from nki_compiler.dialects.base import BodyOp, constructor
from nki_compiler.dialects.building import all_ops_of, ops_of, ops_of_type, set_ops
from nki_compiler.dialects.trn.attributes import Tensor, TensorsAttr
from nki_compiler.dialects.trn.instruction import Instruction
from nki_compiler.dialects.trn.sequencer import CompareBranchOp, LabelOp
from nki_compiler.target.devices import ENGINES

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


def _body(ops: Iterable[Operation]) -> Region:
    block = Block()
    set_ops(block, ops)
    return Region(block)


@irdl_op_definition
class CoreOp(BodyOp):
    """One core: its tensors, then its five streams.

    Until `split-streams` it holds the instructions of all engines in one sequence instead. In that sequence each
    label, branch and barrier appears five times in a row, once for each engine.
    """

    name = "trn.core"
    traits = traits_def(NoTerminator())

    tensors_attr = prop_def(TensorsAttr, prop_name="tensors")

    @constructor
    def __init__(self, tensors: Sequence[Tensor], ops: Iterable[Operation], *, site: Location = None) -> None:
        self.initialize(site, {"tensors": TensorsAttr.of(tuple(tensors))}, regions=[_body(ops)])

    @classmethod
    def new(cls, tensors: Sequence[Tensor], ops: Iterable[Operation], site: SiteAttr) -> Self:
        return cls(tensors, ops, site=site)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.tensors_attr.data

    @tensors.setter
    def tensors(self, tensors: Sequence[Tensor]) -> None:
        self.properties["tensors"] = TensorsAttr.of(tuple(tensors))

    @property
    def has_streams(self) -> bool:
        return isinstance(self.block.first_op, StreamOp)

    def streams(self) -> dict[str, list[Instruction]]:
        """The instructions of each engine."""
        if self.has_streams:
            return {stream.engine: stream.instructions() for stream in ops_of_type(self.block.ops, (StreamOp,))}
        streams: dict[str, list[Instruction]] = {engine: [] for engine in ENGINES}
        for op in self.sequence():
            streams[op.form.engine].append(op)
        return streams

    def sequence(self) -> list[Instruction]:
        """The instructions of a core that is not split into streams yet."""
        return cast("list[Instruction]", ops_of(self.block))

    def verify_(self) -> None:
        if self.has_streams:
            engines = [op.engine if isinstance(op, StreamOp) else None for op in self.block.ops]
            self.require(engines == list(ENGINES), f"expected the streams {', '.join(ENGINES)}, in that order")
        for op in all_ops_of(self.block):
            if isinstance(op, Instruction):
                for access, tensor in zip(op.form.accesses, op.placement.tensors):
                    known = 0 <= tensor < len(self.tensors) and self.tensors[tensor].buffer.memory == access.memory
                    self.require(known, f"{op.name} at {op.site}: t{tensor} is not a tensor in {access.memory}")
            else:
                self.require(isinstance(op, StreamOp) and self.has_streams, f"{op.name} cannot stand in a trn.core")

    def print(self, printer: Printer) -> None:
        printer.print_string(" tensors ")
        self.tensors_attr.print_body(printer)
        self.print_suffix_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        parser.parse_keyword("tensors")
        return cls.parse_suffix_and_body(parser, start, {"tensors": TensorsAttr.of(TensorsAttr.parse_body(parser))})


@irdl_op_definition
class StreamOp(BodyOp):
    """The instructions of one engine. They start in order and complete in order."""

    name = "trn.stream"
    traits = traits_def(NoTerminator(), HasParent(CoreOp))

    engine_attr = prop_def(TextAttr, prop_name="engine")

    @constructor
    def __init__(self, engine: str, ops: Iterable[Operation], *, site: Location = None) -> None:
        self.initialize(site, {"engine": TextAttr.of(engine)}, regions=[_body(ops)])

    @classmethod
    def new(cls, engine: str, ops: Iterable[Operation], site: SiteAttr) -> Self:
        return cls(engine, ops, site=site)

    @property
    def engine(self) -> str:
        return self.engine_attr.data

    def instructions(self) -> list[Instruction]:
        return cast("list[Instruction]", ops_of(self.block))

    def verify_(self) -> None:
        ops = self.instructions()
        for op in ops:
            self.require(isinstance(op, Instruction), f"{op.name} cannot stand in a stream")
            self.require(op.form.engine == self.engine, f"{op.name} at {op.site} belongs to {op.form.engine}")
        labels = [op.form.options["target"] for op in ops if type(op) is LabelOp]
        self.require(len(labels) == len(set(labels)), "two labels have one name")
        missing = {op.form.options["target"] for op in ops if type(op) is CompareBranchOp} - set(labels)
        self.require(not missing, f"there is no label {min(missing, default='')}")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.engine}")
        self.print_suffix_and_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        return cls.parse_suffix_and_body(parser, start, {"engine": TextAttr.of(syntax.parse_one_of(parser, ENGINES))})


def cores_of(module: ModuleOp) -> list[CoreOp]:
    return [op for op in module.ops if isinstance(op, CoreOp)]
