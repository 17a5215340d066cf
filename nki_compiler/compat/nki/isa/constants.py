"""`nki.isa.constants`: the enums of `nki.isa`, where older kernels look for them."""

from typing import TYPE_CHECKING

from nki_compiler.tracer.errors.missing_names import missing_name as _missing_name
from nki_compiler.tracer.values.enums import (
    dependency,
    dge_mode,
    dma_engine,
    engine,
    matmul_perf_mode,
    nc_version,
    oob_mode,
    reduce_cmd,
)

__all__ = ["dependency", "dge_mode", "dma_engine", "engine", "matmul_perf_mode", "nc_version", "oob_mode", "reduce_cmd"]

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still flag a misspelled name.

    def __getattr__(name):
        raise _missing_name("nki.isa.constants", name, __all__)
