"""The types of the `nki` dialect. Scalars are the builtin i32 and i64, and a comparison is an i1."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING

from xdsl.ir import ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from nki_compiler.dialects import syntax
from nki_compiler.dialects.attributes import PlainData
from nki_compiler.dialects.building import type_data_of
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import ON_CHIP, Access, Memory

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer


@dataclass(frozen=True)
class Buffer:
    """The storage of one tensor, dense and row-major. On chip the first dim is the partitions."""

    memory: Memory
    dtype: DType
    shape: tuple[int, ...]

    @cached_property
    def on_chip(self) -> bool:
        return self.memory in ON_CHIP

    @cached_property
    def partitions(self) -> int:
        return self.shape[0] if self.shape else 1

    @cached_property
    def bytes(self) -> int:
        """Its size in its address space: on chip, the bytes of one partition."""
        return self.dtype.size * prod(self.shape[1:] if self.on_chip else self.shape)

    @cached_property
    def whole(self) -> Access:
        """The access that covers the whole buffer."""
        dims = [(prod(self.shape[dim + 1 :]), count) for dim, count in enumerate(self.shape)]
        if self.on_chip and dims:
            dims[0] = (1, self.partitions)
        return Access.of(self.memory, self.dtype, tuple(dims))

    def __str__(self) -> str:
        return f"{self.memory} {self.dtype.short}[{', '.join(map(str, self.shape))}]"


def parse_buffer(parser: AttrParser) -> Buffer:
    memory, dtype, position = syntax.parse_memory(parser), syntax.parse_dtype(parser), parser.pos
    shape = syntax.parse_ints(parser)
    if any(extent < 1 for extent in shape):
        parser.raise_error("the extents of a buffer must be positive", position)
    return Buffer(memory, dtype, shape)


@irdl_attr_definition
class BufferType(PlainData[Buffer], TypeAttribute):
    """The type of a tensor's storage: `!nki.buffer<sbuf f32[128, 512]>`"""

    name = "nki.buffer"

    @classmethod
    def parse_body(cls, parser: AttrParser) -> Buffer:
        return parse_buffer(parser)

    def print_body(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@lru_cache(maxsize=4096)
def buffer_type(memory: Memory, dtype: DType, shape: tuple[int, ...]) -> BufferType:
    return BufferType.of(Buffer(memory, dtype, shape))


def buffer_of(value: SSAValue) -> Buffer:
    """The memory, dtype and shape of a value of buffer type."""
    buffer: Buffer = type_data_of(value)
    return buffer


@irdl_attr_definition
class RegisterType(ParametrizedAttribute, TypeAttribute):
    """The type of a virtual register: a mutable 32-bit cell."""

    name = "nki.register"


REGISTER = RegisterType()
