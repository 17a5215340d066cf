"""The enums of `nki.isa` and `nki.language`. Kernels spell most of their names in lower case."""

from __future__ import annotations

from enum import Enum, IntEnum, StrEnum


class Choice(Enum):
    """An option of an instruction. In IR a member stands by its name."""

    __hash__ = object.__hash__  # members are part of the key under which each form is cached

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class engine(Choice):
    """The engine that runs an instruction. `unknown` leaves the choice to the compiler."""

    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class reduce_cmd(Choice):
    """What an instruction does with its engine's accumulator."""

    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class dge_mode(Choice):
    """Who makes a DMA's descriptors: GpSimd (`swdge`), a hardware block (`hwdge`), or the runtime ahead of time."""

    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class oob_mode(Choice):
    """What a DMA does with a run-time index outside its tensor."""

    error = 0
    skip = 1


class dependency(Choice):
    """Whether an edge makes an instruction wait for another to complete, or only keeps it later in the schedule."""

    runtime = 0
    schedule = 1


class dma_engine(Choice):
    """What carries the data of a `sendrecv`."""

    dma = 1
    gpsimd_dma = 2


class matmul_perf_mode(Choice):
    """`double_row` contracts two float8 rows a partition."""

    none = "none"
    double_row = "double_row"


class nc_version(IntEnum):
    """The generation of a NeuronCore: trn1, trn2, trn3."""

    gen2 = 2
    gen3 = 3
    gen4 = 4


class MemoryRegion(StrEnum):
    """Where a tensor lives. Each core has its own of all but `shared_hbm`."""

    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"
