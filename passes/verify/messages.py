"""Names memories, tensors and targets in the verifiers' messages."""

from collections.abc import Iterable

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import Site, variable_for
from nki_compiler.dialects import nki
from nki_compiler.target.devices import Device

MEMORY_NAMES = {"sbuf": "SBUF", "psum": "PSUM", "private_hbm": "private HBM", "shared_hbm": "shared HBM"}


def listed(items: Iterable[object], conjunction: str = "or") -> str:
    """Join items into a list in prose, such as `a, b or c`."""
    *rest, final = map(str, items)
    return f"{', '.join(rest)} {conjunction} {final}" if rest else final


def name_of(buffer: SSAValue, seen_from: Site | None = None) -> str:
    """A tensor's `name=` or its variable, in backquotes. Without either, its location: `<tile at k.py:4>`."""
    op = buffer.owner
    if not isinstance(op, nki.BufferOp):
        return "<tensor>"
    if op.get("name"):
        return f"`{op.display_name}`"
    variable, site = variable_for(op.site, seen_from)
    return f"`{variable}`" if variable else f"<{op.display_name} at {site}>"


def describe_buffer(buffer: SSAValue, seen_from: Site | None = None) -> str:
    """A note that gives a tensor's dtype, shape and memory, and where it was allocated."""
    op, tensor = buffer.owner, nki.buffer_of(buffer)
    what = f"{name_of(buffer, seen_from)} is {tensor.dtype} {tensor.shape} in {MEMORY_NAMES[tensor.memory]}"
    if not isinstance(op, nki.AllocOp):
        return f"{what}, an argument of the kernel"
    return f"{what}, allocated at {variable_for(op.site, seen_from)[1]}"


def other_target_help(checked: Device, capable: Device) -> str:
    """The help text for a feature that the device `checked` lacks and the device `capable` has."""
    which = "the first target that can" if capable.generation > checked.generation else "the only target that can"
    return f"the target checked is {checked}; {capable} is {which} (`--target {capable}`)"
