"""The environment variables that change what a kernel sees, or that ask for something which nkic does not do."""

import os

from nki_compiler.diagnostics import Site, diagnose, report


def check_environment(kernel: Site) -> None:
    """Warn of settings that have no effect here, so that nobody trusts a result for them."""
    if (frontend := os.environ.get("NKI_COMPILER_FRONTEND") or "standard") != "standard":
        message = f"NKI_COMPILER_FRONTEND={frontend} has no effect: the kernel is traced, as under `standard`"
        report(diagnose("ignored-setting", kernel, message))


def reserves_psum_bank() -> bool:
    """Whether the last PSUM bank is set aside for DMA transposes."""
    return os.environ.get("NKI_DMA_TRANSPOSE_AS_PE_TRANSPOSE", "").lower() in ("1", "true")
