"""The environment variables that affect tracing, and those that nkic ignores with a warning."""

import os

from nki_compiler.diagnostics import Site, diagnose, report
from nki_compiler.frontends import FRONTENDS


def default_frontend(kernel: Site) -> str:
    """Return the front end that the environment selects. An unknown value gets a warning at the kernel."""
    setting = os.environ.get("NKI_COMPILER_FRONTEND") or FRONTENDS["tracer"]
    if setting not in FRONTENDS.values():
        message = f"NKI_COMPILER_FRONTEND={setting} has no effect: the kernel is traced, as under `standard`"
        report(diagnose("ignored-setting", kernel, message))
    return "parser" if setting == FRONTENDS["parser"] else "tracer"


def reserves_psum_bank() -> bool:
    """Whether the last PSUM bank is set aside for DMA transposes."""
    return os.environ.get("NKI_DMA_TRANSPOSE_AS_PE_TRANSPOSE", "").lower() in ("1", "true")
