"""The three devices: sizes, limits and abilities. Passes read these fields and never test a device's name."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

ENGINES = ("tensor", "vector", "scalar", "gpsimd", "sync")
"""The five sequencers of a core, in the order of its streams."""

PARTITIONS = 128
PARTITION_PITCH = 0x40000
"""The distance in addresses from one partition to the next."""
QUADRANT = 32
PSUM_BANKS = 8
PSUM_BANK_BYTES = 2048
PSUM_BYTES = PSUM_BANKS * PSUM_BANK_BYTES
REGISTERS = 64
DMA_ENGINES = 16

KIB, GIB = 1 << 10, 1 << 30


@dataclass(frozen=True, eq=False)
class Device:
    """One generation of NeuronCore. Sizes on chip are bytes a partition."""

    name: str
    aliases: tuple[str, ...]
    generation: int
    """The `nc_version`: 2, 3 or 4."""
    max_cores: int
    """Cores that one kernel can be launched on."""
    clock_ghz: Mapping[str, float]
    sbuf_bytes: int
    sbuf_usable_bytes: int
    """Tiles lie below this address. The compiler spills registers above it."""
    hbm_bytes: int
    """The stack that a kernel's cores share."""

    def __repr__(self) -> str:
        return self.name


TRN1 = Device(
    name="trn1",
    aliases=("inf2", "gen2"),
    generation=2,
    max_cores=1,
    clock_ghz={"tensor": 2.8, "vector": 1.12, "scalar": 1.4, "gpsimd": 1.4, "sync": 1.4},
    sbuf_bytes=192 * KIB,
    sbuf_usable_bytes=180224,
    hbm_bytes=16 * GIB,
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
)
TRN3 = Device(
    name="trn3",
    aliases=("gen4",),
    generation=4,
    max_cores=2,
    clock_ghz={"tensor": 2.4, "vector": 1.2, "scalar": 1.2, "gpsimd": 1.2, "sync": 1.2},
    sbuf_bytes=256 * KIB,
    sbuf_usable_bytes=245752,
    hbm_bytes=36 * GIB,
)
DEVICES = (TRN1, TRN2, TRN3)


def device_named(name: str | None = None) -> Device:
    """The device of a name or alias. With no name: that of `NEURON_PLATFORM_TARGET_OVERRIDE`, else trn2."""
    origin = ""
    if name is None:
        name = os.environ.get("NEURON_PLATFORM_TARGET_OVERRIDE") or TRN2.name
        origin = " in NEURON_PLATFORM_TARGET_OVERRIDE"
    for device in DEVICES:
        if name == device.name or name in device.aliases:
            return device
    raise ValueError(f"unknown target {name!r}{origin}; the targets are {', '.join(d.name for d in DEVICES)}")


def first_of_generation(generation: int) -> Device:
    """The oldest device that has what this generation brought."""
    return next(device for device in DEVICES if device.generation >= generation)
