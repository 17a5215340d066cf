"""The `verify-bounds` pass, which checks the static part of every access against the bounds of its tensor."""

from xdsl.ir import SSAValue

from nki_compiler.diagnostics import Site, allowed_now, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import operands_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.extents import (
    AccessExtent,
    BufferExtent,
    access_extent,
    buffer_extent,
    has_illegal_partition_step,
)
from nki_compiler.passes.verify.messages import describe_buffer, name_of
from nki_compiler.passes.verify.rules import Finding
from nki_compiler.passes.verify.rules.allowable import is_defined
from nki_compiler.passes.verify.verify_buffers import address_error, has_too_few_dims
from nki_compiler.target.devices import PARTITION_PITCH, PARTITIONS, Device
from nki_compiler.target.forms import Access, Form


class VerifyBoundsPass(NkiPass):
    """Check the bytes, the partitions and the partition step of each access against its buffer.

    %0 = nki.alloc sbuf f32[4, 8]
    nki.memset(dst = %0 f32[p0 + 16 | 1:4, 1:8]) {value = 0}        error: it ends at element 12 of 8
    """

    name = "verify-bounds"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        extents: dict[Form, list[AccessExtent]] = {}
        buffers: dict[int, BufferExtent] = {}
        reported: set[Site] = set()
        for op in nki.instructions_of(core.block):
            form = op.form
            if form not in extents:
                extents[form] = [access_extent(a, isinstance(op, nki.ComputeInstruction)) for a in form.accesses]
            for extent, buffer, offset in zip(extents[form], operands_of(op), op.offsets):
                bounds = buffers.get(id(buffer)) or buffers.setdefault(id(buffer), buffer_extent(buffer))
                if (
                    extent.is_regular
                    and -extent.start <= offset <= bounds.size - extent.end
                    and bounds.first_partition <= extent.first_partition
                    and extent.last_partition < bounds.end_partition
                    and not offset % extent.alignment
                ):
                    continue
                if op.site not in reported and _report_errors(op, device):
                    reported.add(op.site)
                break


def _report_errors(op: nki.Instruction, device: Device) -> bool:
    """Check all operands of an instruction in full, and return whether an error was reported."""
    reported, is_compute = False, isinstance(op, nki.ComputeInstruction)
    for (role, access), buffer, offset in zip(op.form.operands(), op.buffers, op.offsets):
        error = _bounds_error(access, buffer, offset, is_compute)
        if error is not None and not _has_illegal_declaration(buffer, device):
            message = f"{op.kind()}: {role} {name_of(buffer, op.site)} {error.message}"
            notes = [describe_buffer(buffer, op.site)]
            report(diagnose(error.code, op.site, message, notes=notes), is_defined=is_defined(op.form, error.code))
            reported |= error.code not in allowed_now()
    return reported


def _has_illegal_declaration(buffer: SSAValue, device: Device) -> bool:
    """Whether `verify-buffers` reports this buffer. Errors in its accesses would only repeat that."""
    owner = buffer.owner
    is_misplaced = isinstance(owner, nki.BufferOp) and "pinned" in owner.properties and address_error(owner, device)
    return bool(is_misplaced) or has_too_few_dims(nki.buffer_of(buffer))


def _bounds_error(access: Access, buffer: SSAValue, offset: int, is_compute: bool) -> Finding | None:
    extent, bounds = access_extent(access, is_compute), buffer_extent(buffer)
    width, dynamic = access.dtype.size, access.dynamic
    if access.on_chip and not access.dims:
        return Finding("access-out-of-bounds", "has a pattern without a [step, count] pair for the partitions")
    if access.on_chip and access.partitions > PARTITIONS and "too-many-partitions" not in allowed_now():
        return None  # `verify-instructions` reports this.
    if has_illegal_partition_step(access, is_compute):
        row = bounds.size // width
        step = access.dims[0][0] * row + access.skew
        message = f"has a first step of {step} elements, but the step to its next partition is {row}"
        return Finding("partition-step", message)
    if offset % width or (dynamic and dynamic.step % width):
        return Finding("access-out-of-bounds", f"lies at byte {offset}, between two {access.dtype} elements")
    moves_partitions = dynamic is not None and not dynamic.has_index_tile and not dynamic.step % PARTITION_PITCH
    too_many = None
    if access.on_chip and not moves_partitions and not access.slots:
        covered = f"covers partitions {extent.first_partition}:{extent.last_partition + 1}"
        if extent.first_partition < bounds.first_partition or extent.last_partition >= bounds.end_partition:
            message = f"{covered}, but the tile has {bounds.first_partition}:{bounds.end_partition}"
            return Finding("access-out-of-bounds", message)
        if extent.last_partition >= PARTITIONS:
            too_many = Finding("too-many-partitions", f"{covered}, but there are {PARTITIONS}")
    has_static_bytes = not access.slots and (dynamic is None or (access.on_chip and moves_partitions))
    if has_static_bytes and (offset + extent.start < 0 or offset + extent.end > bounds.size):
        covered = f"covers elements {(offset + extent.start) // width}:{(offset + extent.end) // width}"
        container = "a partition of the tile" if access.on_chip else "the tensor"
        return Finding("access-out-of-bounds", f"{covered}, but {container} has {bounds.size // width}")
    return too_many
