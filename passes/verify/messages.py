"""How messages speak of memories, tensors and lists."""

from collections.abc import Iterable

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import Site
from nki_compiler.diagnostics.naming import variable_for
from nki_compiler.dialects import nki
from nki_compiler.target.devices import Device

MEMORY_NAMES = {"sbuf": "SBUF", "psum": "PSUM", "private_hbm": "private HBM", "shared_hbm": "shared HBM"}


def listed(items: Iterable[object], last: str = "or") -> str:
    """`a, b or c`"""
    *rest, final = map(str, items)
    return f"{', '.join(rest)} {last} {final}" if rest else final


def name_of(buffer: SSAValue, seen_from: Site | None = None) -> str:
    """A tensor's `name=` or variable in backquotes. One with neither goes by its line: `<tile at k.py:4>`."""
    op = buffer.owner
    if not isinstance(op, nki.BufferOp):
        return "<tensor>"
    if op.get("name"):
        return f"`{op.display_name}`"
    variable, place = variable_for(op.site, seen_from)
    return f"`{variable}`" if variable else f"<{op.display_name} at {place}>"


def described(buffer: SSAValue, seen_from: Site | None = None) -> str:
    """A note that says what a tensor is and where it comes from."""
    op, held = buffer.owner, nki.buffer_of(buffer)
    what = f"{name_of(buffer, seen_from)} is {held.dtype} {held.shape} in {MEMORY_NAMES[held.memory]}"
    if not isinstance(op, nki.AllocOp):
        return f"{what}, an argument of the kernel"
    return f"{what}, allocated at {variable_for(op.site, seen_from)[1]}"


def other_target(checked: Device, able: Device) -> str:
    """The help for something that the target cannot do and another can."""
    which = "the first target that can" if able.generation > checked.generation else "the only target that can"
    return f"the target checked is {checked}; {able} is {which} (`--target {able}`)"
