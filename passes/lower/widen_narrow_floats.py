"""Widen narrow floating-point types to float32, so that a kernel's bugs can be told from its rounding errors."""

from __future__ import annotations

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from nki_compiler.diagnostics import Site, diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.dialects.attributes import ContentsAttr, NumbersAttr
from nki_compiler.dialects.building import all_ops_of, retype
from nki_compiler.passes.analysis.liveness import Liveness
from nki_compiler.passes.base import KernelPass
from nki_compiler.passes.lower.place_hbm import PlaceHbmPass
from nki_compiler.target import dtypes
from nki_compiler.target.devices import PARTITION_PITCH, Device
from nki_compiler.target.forms import Access

NARROW = frozenset(
    {dtypes.TFLOAT32, dtypes.BFLOAT16, dtypes.FLOAT16, dtypes.FLOAT8_E4M3, dtypes.FLOAT8_E4M3FN, dtypes.FLOAT8_E5M2}
)


class WidenNarrowFloatsPass(KernelPass):
    """Widen narrow floats to float32, as `NKI_PRECISE_FP=0` asks. Only the reference interpreter can run the result.

        %t = nki.alloc sbuf bf16[128, 8]                    %t = nki.alloc sbuf f32[128, 8]
        nki.memset(dst = %t bf16[p0 + 8 | 1:128, 1:4])  ->  nki.memset(dst = %t f32[p0 + 16 | 1:128, 1:4])

    A pinned tile gets storage of its own, since it no longer fits at its address. A kernel that reinterprets the bits
    of a narrow float, or relies on pinned tensors aliasing each other, is left unchanged, with a warning.
    """

    name = "widen-narrow-floats"

    def run(self, module: ModuleOp, device: Device) -> None:
        instructions = [op for core in nki.cores_of(module) for op in nki.instructions_of(core.block)]
        buffers = [op for op in all_ops_of(module.body.block) if isinstance(op, nki.BufferOp)]
        narrow = [op for op in buffers if op.buffer.dtype in NARROW]
        if obstacle := _reliance_on_bits(instructions) or (narrow and _reliance_on_addresses(module, narrow)):
            site, cause = obstacle
            report(diagnose("ignored-setting", site, f"NKI_PRECISE_FP=0 has no effect on this kernel: {cause}"))
            return
        for op in instructions:
            op.properties["offsets"] = NumbersAttr.of(tuple(map(_widened_bytes, op.offsets, op.form.accesses)))
            op.form = op.form.with_accesses([_widened(access) for access in op.form.accesses])
        for buffer in buffers:
            buffer.properties.pop("address", None)
        for buffer in narrow:
            _widen_buffer(buffer)
        PlaceHbmPass().apply(Context(), module)


def _reliance_on_bits(instructions: list[nki.Instruction]) -> tuple[Site, str] | None:
    """The first place that reinterprets a narrow float or moves its bits through a register, with the reason."""
    for op in instructions:
        moves_bits = type(op) is nki.RegisterLoadOp or type(op) is nki.RegisterStoreOp
        for value, access in zip(op.buffers, op.form.accesses):
            held = nki.buffer_of(value).dtype
            if {held, access.dtype} & NARROW and (held is not access.dtype or moves_bits):
                return op.site, f"this instruction uses the bits of a {held} tensor"
    return None


def _reliance_on_addresses(module: ModuleOp, narrow: list[nki.BufferOp]) -> tuple[Site, str] | None:
    """The first pinned tensor that may read another tensor's data through its address, with the reason."""
    pinned = [op for op in narrow if "pinned" in op.properties]
    lifetimes = [life for core in nki.cores_of(module) for life in Liveness(core.block).lifetimes.values()]
    aliases = [life.alloc for life in lifetimes if life.pinned and life.start >= 0 and not life.starts_with_write]
    suspects = [op for op in pinned if not op.buffer.on_chip] + (aliases if pinned else [])
    return (suspects[0].site, f"`{suspects[0].display_name}` may show another tensor's data") if suspects else None


def _widened_bytes(count: int, access: Access) -> int:
    return count * 4 // access.dtype.size if access.dtype in NARROW else count


def _widened(access: Access) -> Access:
    if access.dtype not in NARROW:
        return access
    dynamic = access.dynamic
    if dynamic is not None and not (access.on_chip and dynamic.step % PARTITION_PITCH == 0):
        dynamic = dynamic._replace(step=_widened_bytes(dynamic.step, access))
    return access.replace(dtype=dtypes.FLOAT32, dynamic=dynamic)


def _widen_buffer(op: nki.BufferOp) -> None:
    buffer = op.buffer
    if (contents := op.get("contents")) is not None:
        values = np.frombuffer(contents, buffer.dtype.numpy)
        op.properties["contents"] = ContentsAttr.of(values.astype(np.float32).tobytes())
    rows = op.get("pinned", (0, 0))[0] + buffer.partitions  # Accesses use absolute partition numbers.
    op.properties.pop("pinned", None)
    retype(op.result, nki.buffer_type(buffer.memory, dtypes.FLOAT32, (rows, *buffer.shape[1:])))
