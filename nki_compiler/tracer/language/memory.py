"""The memories, their size limits, and tensor allocation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nki_compiler.dialects.attributes import NumbersAttr, TextAttr
from nki_compiler.dialects.nki import AllocOp
from nki_compiler.target.devices import BN_STATS_ELEMENTS, PARTITIONS, PSUM_BANK_BYTES, PSUM_BANKS
from nki_compiler.tracer.context.environment import reserves_psum_bank
from nki_compiler.tracer.context.recorder import current_device, current_recorder
from nki_compiler.tracer.tensors.tensor import NkiTensor, allocation_type, new_tensor
from nki_compiler.tracer.values.enums import MemoryRegion
from nki_compiler.tracer.values.integers import as_ints
from nki_compiler.tracer.values.objects import NKIObject

sbuf = MemoryRegion.sbuf
"""The state buffer: the main on-chip memory, which every engine can access."""
psum = MemoryRegion.psum
"""The partial sum buffer: the on-chip memory in which matmuls accumulate."""
private_hbm = MemoryRegion.private_hbm
"""Device memory that only this core sees."""
shared_hbm = MemoryRegion.shared_hbm
"""Device memory that both cores see. A kernel's arguments and results live here."""
hbm = private_hbm


def is_hbm(buffer: object) -> bool:
    """Whether `buffer`, such as `tensor.buffer`, is private or shared HBM."""
    return buffer in (private_hbm, shared_hbm)


def is_on_chip(buffer: object) -> bool:
    """Whether `buffer`, such as `tensor.buffer`, is SBUF or PSUM."""
    return buffer in (sbuf, psum)


def is_sbuf(buffer: object) -> bool:
    """Whether `buffer`, such as `tensor.buffer`, is SBUF."""
    return buffer == sbuf


def is_psum(buffer: object) -> bool:
    """Whether `buffer`, such as `tensor.buffer`, is PSUM."""
    return buffer == psum


class TileSize(NKIObject):
    """The target's limits on tile sizes. Free sizes count float32 elements, unless the name ends in `bytes`."""

    pmax = PARTITIONS
    gemm_stationary_fmax = PARTITIONS
    gemm_moving_fmax = 512
    bn_stats_fmax = BN_STATS_ELEMENTS
    psum_bank_fmax_bytes = PSUM_BANK_BYTES
    psum_bank_fmax = psum_fmax = PSUM_BANK_BYTES // 4
    psum_min_align = sbuf_min_align = 4

    @property
    def psum_num_banks(self) -> int:
        return PSUM_BANKS - reserves_psum_bank()

    @property
    def sbuf_size_bytes(self) -> int:
        """The size of SBUF, over all partitions."""
        return PARTITIONS * current_device().sbuf_bytes

    @property
    def sbuf_fmax_bytes(self) -> int:
        """The bytes of one SBUF partition that are available to tiles."""
        return current_device().sbuf_usable_bytes

    @property
    def sbuf_fmax(self) -> int:
        return self.sbuf_fmax_bytes // 4

    total_available_sbuf_size = sbuf_fmax_bytes


tile_size = TileSize()


def ndarray(
    shape: Sequence[int],
    dtype: str,
    buffer: MemoryRegion = sbuf,
    name: str | None = "",
    address: Sequence[int] | None = None,
) -> NkiTensor:
    """Allocate an uninitialized tensor. On chip, dim 0 is the partition dim, of which an instruction can use 128.

    `address` places the tensor manually, at `(partition, byte)` on chip or at `(byte,)` in HBM. `name` appears in
    messages and listings, and must be unique in the kernel.

    - Engines: none.
    - Memories: `buffer` is `nl.sbuf` (default), `nl.psum`, `nl.private_hbm` or `nl.shared_hbm`.
    - Dtypes: any.
    """
    recorder, kind = current_recorder(), allocation_type(shape, dtype, buffer)
    site = recorder.site()
    properties: dict[str, Any] = {}
    if name:
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        properties["name"] = TextAttr.of(str(name))
        if name in recorder.tensor_names:
            recorder.report("duplicate-name", f"the tensor at {recorder.tensor_names[name]} is named {name!r} already")
        elif name in recorder.named_ops:
            recorder.report("duplicate-instruction-name", f"an earlier instruction is named {name!r} already")
        recorder.tensor_names.setdefault(name, site.data)
    partition = 0
    if address is not None:
        place = as_ints(address, "address")
        if len(place) != 1 + kind.data.on_chip:
            expected = "(partition, byte)" if kind.data.on_chip else "(byte,)"
            raise ValueError(f"an address in {buffer} is {expected}, not {address}")
        partition = place[0] if kind.data.on_chip else 0
        properties["pinned"] = NumbersAttr.of((partition, place[-1]))
    value = recorder.add(AllocOp, site, (), kind)
    if properties:
        recorder.ops.properties[value] = properties
    return new_tensor(value, kind, recorder, partition)
