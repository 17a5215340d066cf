"""What a module of either dialect says about itself: its kernel's name, target, ranks and format version."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i32
from xdsl.ir import Operation

from nki_compiler.target.devices import Device, device_named

FORMAT_VERSION = 1


def new_module(ops: Sequence[Operation], kernel: str, device: Device) -> ModuleOp:
    attributes = {
        "nki.kernel": StringAttr(kernel),
        "nki.target": StringAttr(device.name),
        "nki.version": IntegerAttr(FORMAT_VERSION, i32),
    }
    return ModuleOp(list(ops), attributes)


def device_of(module: ModuleOp) -> Device:
    """The module's target; the default one if it names none."""
    target = module.attributes.get("nki.target")
    return device_named(target.data if isinstance(target, StringAttr) else None)


def kernel_name(module: ModuleOp) -> str:
    name = module.attributes.get("nki.kernel")
    return name.data if isinstance(name, StringAttr) else "kernel"


def ranks_of(module: ModuleOp) -> int | None:
    """The number of ranks that run the kernel, or None if any number may, because it has no collectives."""
    ranks = module.attributes.get("nki.ranks")
    return int(ranks.value.data) if isinstance(ranks, IntegerAttr) else None


def set_ranks(module: ModuleOp, ranks: int | None) -> None:
    if ranks is not None:
        module.attributes["nki.ranks"] = IntegerAttr(ranks, i32)


def version_of(module: ModuleOp) -> int:
    version = module.attributes.get("nki.version")
    return int(version.value.data) if isinstance(version, IntegerAttr) else FORMAT_VERSION
