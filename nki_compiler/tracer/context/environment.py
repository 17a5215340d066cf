"""The environment variables that affect tracing, and those that nkic ignores with a warning."""

import os

from nki_compiler.diagnostics import Site, diagnose, report


def check_environment(kernel: Site) -> None:
    """Warn about settings that nkic ignores, so that nobody assumes they were applied."""
    if (frontend := os.environ.get("NKI_COMPILER_FRONTEND") or "standard") != "standard":
        message = f"NKI_COMPILER_FRONTEND={frontend} has no effect: the kernel is traced, as under `standard`"
        report(diagnose("ignored-setting", kernel, message))


def reserves_psum_bank() -> bool:
    """Whether the last PSUM bank is set aside for DMA transposes."""
    return os.environ.get("NKI_DMA_TRANSPOSE_AS_PE_TRANSPOSE", "").lower() in ("1", "true")
