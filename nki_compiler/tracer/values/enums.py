"""The enums of `nki.isa` and `nki.language`. Kernels spell most of their names in lower case."""

from __future__ import annotations

from enum import Enum, IntEnum, StrEnum


class OptionEnum(Enum):
    """The base class of the enums that are instruction options. The IR stores a member by its name."""

    __hash__ = object.__hash__  # Members are part of the form cache's key, and Enum's own hash is slow.

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class engine(OptionEnum):
    """The engine that runs an instruction. `unknown` leaves the choice to the compiler."""

    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class reduce_cmd(OptionEnum):
    """What an instruction does with its engine's accumulator."""

    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class dge_mode(OptionEnum):
    """The source of a DMA's descriptors: GpSimd (`swdge`), hardware (`hwdge`), or the runtime in advance (`none`)."""

    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class oob_mode(OptionEnum):
    """What a DMA does with a run-time index that is out of bounds."""

    error = 0
    skip = 1


class dependency(OptionEnum):
    """Whether an edge makes an instruction wait for another to complete, or only orders them in the schedule."""

    runtime = 0
    schedule = 1


class dma_engine(OptionEnum):
    """The DMA engine that carries the data of a `sendrecv`."""

    dma = 1
    gpsimd_dma = 2


class matmul_perf_mode(OptionEnum):
    """The mode of a matmul. `double_row` contracts two float8 rows per partition."""

    none = "none"
    double_row = "double_row"


class nc_version(IntEnum):
    """The generation of a NeuronCore: trn1, trn2, trn3."""

    gen2 = 2
    gen3 = 3
    gen4 = 4


class MemoryRegion(StrEnum):
    """The memory that holds a tensor. The cores share `shared_hbm`, and each has its own copy of the others."""

    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"

    def __eq__(self, other: object) -> bool:
        if self is ARGUMENT_HBM or other is ARGUMENT_HBM:
            return self is MemoryRegion.private_hbm or other is MemoryRegion.private_hbm or str.__eq__(self, other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


ARGUMENT_HBM = str.__new__(MemoryRegion, "shared_hbm")
"""The `buffer` of a kernel's argument. It acts as `shared_hbm`, and it also equals `nl.hbm`, as on a device.

It must be an object of its own, because `nl.hbm` is `private_hbm`, which the member `shared_hbm` must not equal.
"""
vars(ARGUMENT_HBM).update(vars(MemoryRegion.shared_hbm))
