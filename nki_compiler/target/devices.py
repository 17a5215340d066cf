"""The sizes, limits and features of the three devices. Passes read these fields and never test a device's name."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

ENGINES = ("tensor", "vector", "scalar", "gpsimd", "sync")
"""The five sequencers of a core, in the order of its streams."""
ENGINE_NAMES = {
    "tensor": "Tensor",
    "vector": "Vector",
    "scalar": "Scalar",
    "gpsimd": "GpSimd",
    "sync": "Sync",
    "dma": "DMA",
}

PARTITIONS = 128
PARTITION_PITCH = 0x40000
"""The address stride from one partition to the next."""
QUADRANT = 32
PSUM_BANKS = 8
PSUM_BANK_BYTES = 2048
PSUM_BYTES = PSUM_BANKS * PSUM_BANK_BYTES
REGISTERS = 64
DMA_ENGINES = 16
GPSIMD_GROUP = 16
"""The number of partitions that one GpSimd processor is wired to."""
GATHER_GROUP = 512
"""The number of indices per partition that one GATHER instruction takes."""
BN_STATS_ELEMENTS = 512
MX_LANES = 4
"""The number of values in one element of a packed dtype."""
GENERATOR_WORDS = {"gpsimd": 6, "vector": 24}
"""The number of words in the state of each lane's random generator, by engine."""
DMA_TRANSPOSE_AXES = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}
"""The only permutation that a DMA transpose supports, by number of dims."""

KIB, GIB = 1 << 10, 1 << 30


class Ability(Enum):
    """A feature that only some devices have. The value completes the sentence "trn1 does not support ..."."""

    HARDWARE_DGE = "hardware DGE (`dge_mode.hwdge`)"
    GATHER_TRANSPOSE = "`dma_transpose` with a `vector_offset`"
    ON_CHIP_DMA_TRANSPOSE = "`dma_transpose` from SBUF"
    ON_CHIP_COLLECTIVE = "a collective on tiles in SBUF"
    SHARED_SCRATCH = "a tensor in shared HBM that the kernel does not return"
    DYNAMIC_COMPUTE_OFFSET = "a run-time offset on a compute operand"
    SCALAR_COPY = "`tensor_copy` on the Scalar engine"
    GPSIMD_ARITHMETIC = "`tensor_tensor` on GpSimd, other than `power` and 32-bit integer add, subtract and multiply"
    GPSIMD_TENSOR_SCALAR = "`tensor_scalar` on GpSimd, other than `rsqrt` and 32-bit integer arithmetic"
    GPSIMD_RANDOM = "`rng` on GpSimd"
    CONSTANT_BIAS = "a constant as the `bias` of an activation other than `copy`"
    COPY_BIAS_TILE = "a tile as the `bias` of the activation `copy`"
    RECIPROCAL_BIAS = "a `bias` with the activation `reciprocal`"
    DOUBLE_ROW = "`matmul_perf_mode.double_row`"
    NARROW_TILING = "Tensor engine tiles of 32 rows or columns"
    EXACT_TRANSPOSE = "a Tensor engine transpose that keeps its dtype"
    WIDENING_TRANSPOSE = "a Tensor engine transpose into another dtype (float32)"
    DMA_PRIORITY = "a DMA `priority`"
    TENSOR_INDIRECTION = "views from `NkiTensor.indirect`"
    GPSIMD_ACTIVATION = "activations on GpSimd"
    SCALAR_ARITHMETIC = "`tensor_scalar` on the Scalar engine, other than multiply, add, or multiply and then add"
    VECTOR_RANDOM_STATE = "generator state on the Vector engine"
    MAGNITUDE_OPERATORS = "the operators `abs_max` and `abs_min`"
    UNARY_OPERATORS = "`square` and `relu` as operators outside an activation"
    PARAMETRIC_RELU = "the activation `prelu`"
    OCP_FLOAT8_INPUT = "`float8_e4m3fn` operands"
    OCP_FLOAT8 = "`float8_e4m3fn` on the Tensor engine"
    BFLOAT16_PRODUCT = "a matmul into bfloat16"
    ACCUMULATE_ONTO_ANY_DATA = "a matmul that adds onto data which no matmul wrote"


_SINCE_GENERATION_3 = frozenset(
    {
        Ability.HARDWARE_DGE,
        Ability.GATHER_TRANSPOSE,
        Ability.ON_CHIP_DMA_TRANSPOSE,
        Ability.ON_CHIP_COLLECTIVE,
        Ability.SHARED_SCRATCH,
        Ability.DYNAMIC_COMPUTE_OFFSET,
        Ability.SCALAR_COPY,
        Ability.GPSIMD_ARITHMETIC,
        Ability.GPSIMD_TENSOR_SCALAR,
        Ability.GPSIMD_RANDOM,
        Ability.CONSTANT_BIAS,
        Ability.COPY_BIAS_TILE,
        Ability.OCP_FLOAT8_INPUT,
        Ability.RECIPROCAL_BIAS,
        Ability.DOUBLE_ROW,
        Ability.NARROW_TILING,
        Ability.EXACT_TRANSPOSE,
    }
)


@dataclass(frozen=True, eq=False)
class Device:
    """One generation of NeuronCore. On-chip sizes are in bytes per partition."""

    name: str
    aliases: tuple[str, ...]
    generation: int
    """The `nc_version`: 2, 3 or 4."""
    max_cores: int
    """The number of cores that one kernel can be launched on."""
    clock_ghz: Mapping[str, float]
    sbuf_bytes: int
    sbuf_usable_bytes: int
    """Tiles lie below this address. The compiler spills registers above it."""
    hbm_bytes: int
    """The size of the HBM stack that a kernel's cores share."""
    matmul_result_bytes: int
    """The largest PSUM result that one matmul can write."""
    abilities: frozenset[Ability]
    loop_tiles_must_be_filled: bool
    """Whether reading the unwritten part of a tile allocated in a device loop is known to fail on this device."""
    has_dynamic_dma_faults: bool = False
    """Whether gathers, and skipping loads in device loops, are reported to fail on this device."""
    has_shared_bank_faults: bool = False
    """Whether accumulations that follow each other in one PSUM bank are reported to lose terms on this device."""
    has_code_generation_gaps: bool = False
    """Whether `register_store` to SBUF and the `dst_idx` of `nc_match_replace8` are reported not to compile for it."""
    has_loop_collective_faults: bool = False
    """Whether a collective inside a device loop is reported to fail on this device."""

    def __repr__(self) -> str:
        return self.name


TRN1 = Device(
    name="trn1",
    aliases=("trn1n", "inf2", "gen2"),
    generation=2,
    max_cores=1,
    clock_ghz={"tensor": 2.8, "vector": 1.12, "scalar": 1.4, "gpsimd": 1.4, "sync": 1.4},
    sbuf_bytes=192 * KIB,
    sbuf_usable_bytes=180224,
    hbm_bytes=16 * GIB,
    matmul_result_bytes=PSUM_BANK_BYTES,
    abilities=frozenset({Ability.WIDENING_TRANSPOSE}),
    loop_tiles_must_be_filled=False,
    has_dynamic_dma_faults=True,
    has_shared_bank_faults=True,
    has_code_generation_gaps=True,
)
TRN2 = Device(
    name="trn2",
    aliases=("gen3",),
    generation=3,
    max_cores=2,
    clock_ghz={"tensor": 2.4, "vector": 0.96, "scalar": 1.2, "gpsimd": 1.2, "sync": 1.2},
    sbuf_bytes=224 * KIB,
    sbuf_usable_bytes=212984,
    hbm_bytes=24 * GIB,
    matmul_result_bytes=PSUM_BANK_BYTES,
    abilities=_SINCE_GENERATION_3,
    loop_tiles_must_be_filled=False,
)
TRN3 = Device(
    name="trn3",
    aliases=("gen4", "trn3pre"),
    generation=4,
    max_cores=2,
    clock_ghz={"tensor": 2.4, "vector": 1.2, "scalar": 1.2, "gpsimd": 1.2, "sync": 1.2},
    sbuf_bytes=256 * KIB,
    sbuf_usable_bytes=245752,
    hbm_bytes=36 * GIB,
    matmul_result_bytes=PSUM_BYTES,
    abilities=frozenset(Ability) - {Ability.WIDENING_TRANSPOSE},
    loop_tiles_must_be_filled=True,
    has_loop_collective_faults=True,
)
DEVICES = (TRN1, TRN2, TRN3)


def device_named(name: str | None = None) -> Device:
    """The device with a name or alias. The default is `NEURON_PLATFORM_TARGET_OVERRIDE` if it is set, or else trn2."""
    origin = ""
    if name is None:
        name = os.environ.get("NEURON_PLATFORM_TARGET_OVERRIDE") or TRN2.name
        origin = " in NEURON_PLATFORM_TARGET_OVERRIDE"
    for device in DEVICES:
        if name == device.name or name in device.aliases:
            return device
    raise ValueError(f"unknown target {name!r}{origin}; the targets are {', '.join(d.name for d in DEVICES)}")


def first_of_generation(generation: int) -> Device:
    """The oldest device of this generation or a later one."""
    return next(device for device in DEVICES if device.generation >= generation)


def first_with(ability: Ability) -> Device:
    """The oldest device that has an ability."""
    return next(device for device in DEVICES if ability in device.abilities)
