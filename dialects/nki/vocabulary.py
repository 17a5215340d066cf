"""Operands, options and hidden state that several instructions share."""

from nki_compiler.dialects.schema import Operand, Option, choice
from nki_compiler.target.forms import HBM, Form

IN = Operand()
OUT = Operand(written=True)
SBUF_IN = Operand(memories=("sbuf",))
SBUF_OUT = Operand(written=True, memories=("sbuf",))
DMA_IN = Operand(memories=("sbuf", *HBM))
DMA_OUT = Operand(written=True, memories=("sbuf", *HBM))
VEC = Operand(vector=True)
REDUCE_RES = Operand(written=True, vector=True, optional=True)

OOB_MODE = choice(("error", "skip"), "error")
DGE_MODE = choice(("unknown", "swdge", "hwdge", "none"), "unknown")


def reduce_cmd(default: str) -> Option:
    return choice(("idle", "reset", "reduce", "reset_reduce", "load_reduce"), default)


def accumulator(form: Form) -> tuple[str, ...]:
    """The engine's accumulator. An idle instruction leaves Scalar's alone, but spoils Vector's."""
    idle = form.options.get("reduce_cmd") == "idle" and "reduce_res" not in form.roles
    return () if idle and form.engine != "vector" else (f"{form.engine} accumulator",)


def generator(form: Form) -> tuple[str, ...]:
    return (f"{form.engine} generator",)


def link(form: Form) -> tuple[str, ...]:
    """Meetings with the other core keep their order, or the two could wait for each other."""
    return ("link",)
