"""The timing model: an event simulation of a `trn` module's streams. docs/timing.md describes it."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.backends.timing.control_flow import NeedsData
from nki_compiler.backends.timing.display import PrintableProfile
from nki_compiler.backends.timing.results import Advice, Profile
from nki_compiler.backends.timing.simulation import LoadedValues, simulate
from nki_compiler.dialects.trn import cores_of
from nki_compiler.target.limits import Limits

__all__ = ["Advice", "LoadedValues", "Profile", "profile"]


def profile(module: ModuleOp, limits: Limits, loaded_values: Callable[[], LoadedValues] | None = None) -> Profile:
    """Time a finished `trn` module.

    `loaded_values` runs the machine. It is called only if a branch or a shape depends on what a tensor holds; without
    it, that is a ValueError. A deadlock, or a run past `limits.max_steps`, is a DeviceError.
    """
    cores = cores_of(module)
    if not cores or not all(core.has_streams for core in cores):
        raise ValueError("only a trn module whose cores are split into streams can be timed")
    try:
        return PrintableProfile(module, simulate(module, limits, None))
    except NeedsData as need:
        if loaded_values is None:
            raise ValueError(
                f"the kernel's time depends on its data, through the {need.what} at {need.op.site}; "
                "pass data for its tensors, not only their shapes"
            ) from None
    try:
        return PrintableProfile(module, simulate(module, limits, loaded_values()))
    except NeedsData as need:
        raise ValueError(f"the {need.what} at {need.op.site} reads a register that was never written") from None
