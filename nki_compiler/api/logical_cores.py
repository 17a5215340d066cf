"""The LNC degree of a launch, and its agreement with the degree that the device is set to."""

from __future__ import annotations

import os

from nki_compiler.api.definition import KernelDefinition
from nki_compiler.api.errors import UsageError
from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects import nki
from nki_compiler.target.forms import Form
from nki_compiler.target.topology import rank_lists_of
from nki_compiler.tracer.context.trace import Trace

_VARIABLE = "NEURON_LOGICAL_NC_CONFIG"


def core_count(kernel: KernelDefinition, lnc: int | None) -> int:
    """The number of cores to trace: `lnc`, or else the one in the kernel's brackets, or else the device's setting."""
    if lnc is not None and (type(lnc) is not int or lnc not in (1, 2)):
        raise UsageError(f"lnc must be 1 or 2, not {lnc!r}")
    if chosen := lnc or kernel.lnc:
        return chosen
    setting = os.environ.get(_VARIABLE) or "1"
    if setting not in ("1", "2"):
        raise UsageError(f"{_VARIABLE} must be 1 or 2, not {setting!r}")
    return int(setting)


def check_device_setting(kernel: KernelDefinition, trace: Trace) -> None:
    """Check the degree in a kernel's brackets against the device's. An `lnc` that differs overrides them both."""
    cores, setting = trace.cores, os.environ.get(_VARIABLE)
    if kernel.lnc != len(cores):
        return
    launch = f"the kernel is launched as `kernel[{kernel.lnc}]`, but {_VARIABLE} is {setting}"
    if (kernel.lnc, setting) == (1, "2"):
        for loop in [entry for entry in cores[0].entries if entry.op in nki.LOOP_OPS][:1]:
            report(diagnose("loop-on-one-core", loop.site, f"only one of two cores runs this device loop: {launch}"))
        for call in [entry for entry in cores[0].entries if _is_collective(entry.form)][:1]:
            report(diagnose("collective-on-one-core", call.site, f"only one of two cores runs this call: {launch}"))
    elif (kernel.lnc, setting) == (2, "1"):
        report(diagnose("lnc-mismatch", trace.definition, launch))


def _is_collective(form: Form | None) -> bool:
    """Whether a form exchanges tensors between ranks, which `rank_id` and its like do not."""
    return form is not None and bool(form.roles and rank_lists_of(form))
