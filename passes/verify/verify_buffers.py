"""Judge each tensor where it is declared."""

from dataclasses import dataclass
from typing import Any

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.passes.base import NkiPass
from nki_compiler.passes.verify.messages import MEMORY_NAMES, name_of
from nki_compiler.target.devices import PARTITIONS, PSUM_BANK_BYTES, PSUM_BYTES, Device


@dataclass(frozen=True)
class VerifyBuffersPass(NkiPass):
    """Check the dims of tiles and arguments, and each `address=`.

    %0 = nki.alloc sbuf f32[512]                        error: a tile has at least 2 dims
    %1 = nki.alloc psum f32[128, 8] pinned [0, 64]      error: not the start of a bank
    """

    name = "verify-buffers"

    def run_on_core(self, core: nki.CoreOp, device: Device) -> None:
        for op in all_ops_of(core.block):
            if type(op) in nki.BUFFER_OPS:
                buffer = nki.buffer_of(op.results[0])
                if lacks_dims(buffer):
                    _refuse_dims(op, buffer)
                elif "pinned" in op.properties and (fault := address_fault(op, device)):
                    address = op.get("pinned") if buffer.on_chip else op.get("pinned")[1:]
                    message = f"{name_of(op.results[0])} is placed at {address}, {fault}"
                    report(diagnose("tile-address", op.site, message))


def lacks_dims(buffer: nki.Buffer) -> bool:
    return len(buffer.shape) < 1 + buffer.on_chip


def _refuse_dims(op: Any, buffer: nki.Buffer) -> None:
    name = name_of(op.results[0])
    if buffer.on_chip:
        size = buffer.partitions
        column = f", or ({size}, 1) for one value a partition" if 1 < size <= PARTITIONS else ""
        message = f"{name} has shape {buffer.shape}, but a tile in {MEMORY_NAMES[buffer.memory]} has at least 2 dims"
        report(diagnose("tile-rank", op.site, message, help=f"use (1, {size}) for one row{column}"))
    else:
        kind = "argument" if type(op) is nki.ArgumentOp else "tensor"
        report(diagnose("tensor-rank", op.site, f"the {kind} {name} has no dimensions"))


def address_fault(op: Any, device: Device) -> str | None:
    """What is wrong with the place of a pinned buffer."""
    buffer, (partition, byte) = nki.buffer_of(op.results[0]), op.get("pinned")
    memory, end = MEMORY_NAMES[buffer.memory], byte + buffer.bytes
    capacity = {"sbuf": device.sbuf_usable_bytes, "psum": PSUM_BYTES}.get(buffer.memory, device.hbm_bytes)
    if partition < 0 or byte < 0:
        return f"before the start of {memory}"
    if buffer.on_chip and partition + min(buffer.partitions, PARTITIONS) > PARTITIONS:
        return f"so its {buffer.partitions} partitions end past the {PARTITIONS} that there are"
    if buffer.memory == "psum" and byte % PSUM_BANK_BYTES:
        return f"but a tile in PSUM starts on a bank: at a multiple of {PSUM_BANK_BYTES} bytes"
    if byte % buffer.dtype.size:
        return f"which is not a multiple of the {buffer.dtype.size} bytes of {buffer.dtype}"
    if end > capacity:
        unit = " a partition" if buffer.on_chip else ""
        return f"so it ends at byte {end}, but {device} has {capacity} usable bytes of {memory}{unit}"
    return None
