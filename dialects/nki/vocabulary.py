"""Operands, options and hidden state that several instructions share."""

from collections.abc import Collection
from dataclasses import replace

from nki_compiler.dialects.schema import Operand, Option, choice
from nki_compiler.target import dtypes as types
from nki_compiler.target.dtypes import DType
from nki_compiler.target.forms import HBM, ON_CHIP, Form, Memory

SBUF: tuple[Memory, ...] = ("sbuf",)
PSUM: tuple[Memory, ...] = ("psum",)

BITS = tuple(dtype for dtype in types.DTYPES if dtype.size <= 4)
"""The dtypes that a compute engine can move."""
NUMBERS = tuple(dtype for dtype in BITS if dtype.kind != "packed")
"""The dtypes that convert to and from float32. They are the default for a compute operand."""
FLOATS = tuple(dtype for dtype in NUMBERS if dtype.kind == "float")
INTEGERS = tuple(dtype for dtype in NUMBERS if dtype.is_integer)
PACKED = tuple(dtype for dtype in BITS if dtype.kind == "packed")
FP32 = (types.FLOAT32,)


def numbers_except(*excluded: DType) -> tuple[DType, ...]:
    return tuple(dtype for dtype in NUMBERS if dtype not in excluded)


def reads(
    rank: int,
    dtypes: Collection[DType] | None = None,
    memories: tuple[Memory, ...] = ON_CHIP,
    *,
    indirect: bool = False,
    paired: bool = True,
) -> Operand:
    """A tile that a compute instruction reads."""
    return Operand(memories=memories, dtypes=dtypes, rank=rank, indirect=indirect, paired=paired)


def writes(
    rank: int,
    dtypes: Collection[DType] | None = None,
    memories: tuple[Memory, ...] = ON_CHIP,
    *,
    indirect: bool = False,
    paired: bool = True,
) -> Operand:
    """A tile that a compute instruction writes."""
    return replace(reads(rank, dtypes, memories, indirect=indirect, paired=paired), written=True)


SBUF_IN = Operand(memories=SBUF)
SBUF_OUT = Operand(written=True, memories=SBUF)
DMA_IN = Operand(memories=("sbuf", *HBM))
DMA_OUT = Operand(written=True, memories=("sbuf", *HBM))
VEC = Operand(vector=True)
FP32_VEC = Operand(vector=True, dtypes=FP32)
REDUCE_RES = Operand(written=True, vector=True, optional=True)
FLOAT_REDUCE_RES = replace(REDUCE_RES, dtypes=FLOATS)

OOB_MODE = choice(("error", "skip"), "error")
DGE_MODE = choice(("unknown", "swdge", "hwdge", "none"), "unknown")


def reduce_cmd(default: str) -> Option:
    return choice(("idle", "reset", "reduce", "reset_reduce", "load_reduce"), default)


def accumulator(form: Form) -> tuple[str, ...]:
    """The engine's accumulator. An idle instruction keeps Scalar's, but clobbers Vector's."""
    idle = form.options.get("reduce_cmd") == "idle" and "reduce_res" not in form.roles
    return () if idle and form.engine != "vector" else (f"{form.engine} accumulator",)


def generator(form: Form) -> tuple[str, ...]:
    return (f"{form.engine} generator",)


def link(form: Form) -> tuple[str, ...]:
    """Synchronization points keep their order, or the two cores could deadlock."""
    return ("link",)
