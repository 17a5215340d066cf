"""Keep every access inside its tensor, as far as that is known at compile time."""

from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import Reach, extent_of, has_wrong_step, reach_of
from nki_compiler.passes.verify.messages import described, name_of
from nki_compiler.passes.verify.verify_buffers import address_fault, lacks_dims
from nki_compiler.passes.verify.walking import instructions_of
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS, Device
from nki_compiler.target.forms import Access, Form


@dataclass(frozen=True)
class VerifyBoundsPass(NkiPass):
    """Check each access against its buffer: its bytes, its partitions, and the step between those.

    %0 = nki.alloc sbuf f32[4, 8]
    nki.memset(dst = %0 f32[p0 + 16 | 1:4, 1:8]) {value = 0}        error: it ends at element 12 of 8
    """

    name = "verify-bounds"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        reaches: dict[Form, list[Reach]] = {}
        extents: dict[int, tuple[int, int, int]] = {}
        refused: set[object] = set()
        for op, form in instructions_of(core.block):
            if form not in reaches:
                reaches[form] = [reach_of(access, isinstance(op, nki.ComputeInstruction)) for access in form.accesses]
            for reach, buffer, offset in zip(reaches[form], operands_of(op), op.properties["offsets"].data):
                start, end, first, last, alignment, is_plain = reach
                size, lowest, highest = extents.get(id(buffer)) or extents.setdefault(id(buffer), extent_of(buffer))
                fits = -start <= offset <= size - end and lowest <= first and last < highest
                if is_plain and fits and not offset % alignment:
                    continue
                if op.site not in refused and _refuses(op, reaches[form], device):
                    refused.add(op.site)
                break


def _refuses(op: Any, reaches: list[Reach], device: Device) -> bool:
    refused = False
    for (role, access), reach, buffer, offset in zip(op.form.operands(), reaches, operands_of(op), op.offsets):
        fault = _fault_of(access, reach, buffer, offset, isinstance(op, nki.ComputeInstruction))
        if fault is not None and not _is_at_fault(buffer, device):
            message = f"{op.kind()}: {role} {name_of(buffer, op.site)} {fault[1]}"
            report(diagnose(fault[0], op.site, message, notes=[described(buffer, op.site)]))
            refused = True
    return refused


def _is_at_fault(buffer: SSAValue, device: Device) -> bool:
    owner = buffer.owner
    is_misplaced = isinstance(owner, nki.BufferOp) and "pinned" in owner.properties and address_fault(owner, device)
    return bool(is_misplaced) or lacks_dims(nki.buffer_of(buffer))


def _fault_of(access: Access, reach: Reach, buffer: SSAValue, offset: int, is_compute: bool) -> tuple[str, str] | None:
    size, lowest, highest = extent_of(buffer)
    width, dynamic = access.dtype.size, access.dynamic
    if access.on_chip and not access.dims:
        return "access-out-of-bounds", "has a pattern without the pair that walks partitions"
    if access.on_chip and access.partitions > PARTITIONS:
        return None  # the rules of its form say so
    if has_wrong_step(access, is_compute):
        row = size // width
        step = access.dims[0][0] * row + access.skew
        return "partition-step", f"has a first step of {step} elements, but the step to its next partition is {row}"
    if offset % width or (dynamic and dynamic.step % width):
        return "access-out-of-bounds", f"lies at byte {offset}, between two {access.dtype} elements"
    moves_partitions = dynamic is not None and not dynamic.has_index_tile and not dynamic.step % PARTITION_PITCH
    if access.on_chip and not moves_partitions and not access.slots:
        covered = f"covers partitions {reach.first_partition}:{reach.last_partition + 1}"
        if reach.first_partition < lowest or reach.last_partition >= highest:
            return "access-out-of-bounds", f"{covered}, but the tile has {lowest}:{highest}"
        if reach.last_partition >= PARTITIONS:
            return "too-many-partitions", f"{covered}, but there are {PARTITIONS}"
    is_fixed = not access.slots and (dynamic is None or (access.on_chip and moves_partitions))
    if is_fixed and (offset + reach.start < 0 or offset + reach.end > size):
        covered = f"covers elements {(offset + reach.start) // width}:{(offset + reach.end) // width}"
        holder = "a partition of the tile" if access.on_chip else "the tensor"
        return "access-out-of-bounds", f"{covered}, but {holder} has {size // width}"
    return None
