"""The `verify-buffers` pass, which checks the declaration of each tensor."""

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import MEMORY_NAMES, name_of
from nki_compiler.target.devices import PARTITIONS, PSUM_BANK_BYTES, PSUM_BYTES, Ability, Device
from nki_compiler.target.dtypes import FLOAT8_E4M3, FLOAT8_E4M3FN, FLOAT8_E4M3FN_X4


class VerifyBuffersPass(NkiPass):
    """Check the rank of each tile and argument, the `address=` of each pinned tensor, and the mix of dtypes.

    %0 = nki.alloc sbuf f32[512]                        error: a tile has at least 2 dims
    %1 = nki.alloc psum f32[128, 8] pinned [0, 64]      error: not the start of a bank
    """

    name = "verify-buffers"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        _check_one_float8(core, device)
        for op, buffer in nki.buffers_of(core.block):
            if has_too_few_dims(buffer):
                _report_rank(op, buffer)
            elif "pinned" in op.properties and (error := address_error(op, device)):
                address = op.get("pinned") if buffer.on_chip else op.get("pinned")[1:]
                report(diagnose("tile-address", op.site, f"{name_of(op.result)} is placed at {address}, {error}"))


def _check_one_float8(core: nki.CoreOp, device: Device) -> None:
    """Check that a kernel has only one kind of e4m3. Before trn3, any use of the newer kind has its own diagnostic."""
    if Ability.OCP_FLOAT8 not in device.abilities:
        return
    first_of_kind: dict[bool, nki.BufferOp] = {}
    for op, buffer in nki.buffers_of(core.block):
        if (dtype := buffer.dtype) in (FLOAT8_E4M3, FLOAT8_E4M3FN, FLOAT8_E4M3FN_X4):
            first_of_kind.setdefault(dtype is FLOAT8_E4M3, op)
    if len(first_of_kind) == 2:
        first, second = first_of_kind.values()
        message = f"{name_of(second.result)} is {second.buffer.dtype}, and {name_of(first.result)} {first.buffer.dtype}"
        report(diagnose("float8-mixed", second.site, message))


def has_too_few_dims(buffer: nki.Buffer) -> bool:
    return len(buffer.shape) < 1 + buffer.on_chip


def _report_rank(op: nki.BufferOp, buffer: nki.Buffer) -> None:
    name = name_of(op.result)
    if buffer.on_chip:
        size = buffer.partitions
        column = f", or ({size}, 1) for one value a partition" if 1 < size <= PARTITIONS else ""
        message = f"{name} has shape {buffer.shape}, but a tile in {MEMORY_NAMES[buffer.memory]} has at least 2 dims"
        report(diagnose("tile-rank", op.site, message, help=f"use (1, {size}) for one row{column}"))
    else:
        kind = "argument" if type(op) is nki.ArgumentOp else "tensor"
        report(diagnose("tensor-rank", op.site, f"the {kind} {name} has no dimensions"))


def address_error(op: nki.BufferOp, device: Device) -> str | None:
    """The clause of a message that says why the address of a pinned buffer is illegal, or None if it is legal."""
    buffer, (partition, byte) = op.buffer, op.get("pinned")
    memory, end = MEMORY_NAMES[buffer.memory], byte + buffer.bytes
    capacity = {"sbuf": device.sbuf_usable_bytes, "psum": PSUM_BYTES}.get(buffer.memory, device.hbm_bytes)
    if partition < 0 or byte < 0:
        return f"before the start of {memory}"
    if buffer.on_chip and partition + min(buffer.partitions, PARTITIONS) > PARTITIONS:
        return f"so its {buffer.partitions} partitions extend past the last one, partition {PARTITIONS - 1}"
    if buffer.memory == "psum" and byte % PSUM_BANK_BYTES:
        return f"but a tile in PSUM starts on a bank: at a multiple of {PSUM_BANK_BYTES} bytes"
    if byte % buffer.dtype.size:
        return f"which is not a multiple of the {buffer.dtype.size} bytes of {buffer.dtype}"
    if end > capacity:
        unit = " a partition" if buffer.on_chip else ""
        return f"so it ends at byte {end}, but {device} has {capacity} usable bytes of {memory}{unit}"
    return None
