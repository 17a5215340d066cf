"""The capacity of the SBUF slots that registers are spilled to."""

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of, operands_of
from nki_compiler.passes.analysis.scalars import uses_scalars
from nki_compiler.target.devices import ENGINES, PARTITIONS, Device
from nki_compiler.target.dtypes import INT64


def may_run_out_of_spill_slots(core: nki.CoreOp, device: Device) -> bool:
    """Whether a core has so many scalars that `allocate-registers` could fail, for some order of its instructions.

    On one engine, an op defines at most one register, and one more for each operand that is an offset or a literal.
    """
    if not uses_scalars(core):
        return False
    registers = sum(1 + len(op.scalars if nki.is_instruction(op) else operands_of(op)) for op in all_ops_of(core.block))
    return registers > PARTITIONS // len(ENGINES) * slots_per_partition(device)


def slots_per_partition(device: Device) -> int:
    return (device.sbuf_bytes - device.sbuf_usable_bytes) // INT64.size
