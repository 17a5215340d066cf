"""How messages speak of memories, tensors and lists."""

from collections.abc import Iterable

from xdsl.ir import SSAValue

from nki_compiler.dialects import nki
from nki_compiler.target.devices import Device

MEMORY_NAMES = {"sbuf": "SBUF", "psum": "PSUM", "private_hbm": "private HBM", "shared_hbm": "shared HBM"}


def listed(items: Iterable[object], last: str = "or") -> str:
    """`a, b or c`"""
    *rest, final = map(str, items)
    return f"{', '.join(rest)} {last} {final}" if rest else final


def name_of(buffer: SSAValue) -> str:
    """A tensor's `name=` or variable in backquotes. One with neither goes by its line: `<tile at k.py:4>`."""
    op = buffer.owner
    if not isinstance(op, nki.BufferOp):
        return "<tensor>"
    is_named = op.get("name") or op.site.assigned_name()
    return f"`{op.display_name}`" if is_named else f"<{op.display_name} at {op.site}>"


def described(buffer: SSAValue) -> str:
    """A note that says what a tensor is and where it comes from."""
    op, held = buffer.owner, nki.buffer_of(buffer)
    what = f"{name_of(buffer)} is {held.dtype} {held.shape} in {MEMORY_NAMES[held.memory]}"
    return f"{what}, allocated at {op.site}" if isinstance(op, nki.AllocOp) else f"{what}, an argument of the kernel"


def other_target(checked: Device, able: Device) -> str:
    """The help for something that the target cannot do and another can."""
    which = "the first target that can" if able.generation > checked.generation else "the only target that can"
    return f"the target checked is {checked}; {able} is {which} (`--target {able}`)"
