"""`nki.isa`: the instructions of a NeuronCore, one function each."""

from typing import TYPE_CHECKING

from nki_compiler.diagnostics import NkiValidationError
from nki_compiler.tracer.emission.ordering import NkiInstruction
from nki_compiler.tracer.errors.missing_names import missing_name as _missing_name
from nki_compiler.tracer.isa.activations import activate2, activation, activation_reduce, exponential
from nki_compiler.tracer.isa.elementwise import (
    iota,
    memset,
    reciprocal,
    scalar_tensor_tensor,
    tensor_copy,
    tensor_scalar,
    tensor_tensor,
)
from nki_compiler.tracer.isa.gathers import local_gather, nc_n_gather, nc_stream_shuffle
from nki_compiler.tracer.isa.matmul import nc_matmul, nc_matmul_mx, nc_transpose, quantize_mx
from nki_compiler.tracer.isa.queries import get_nc_sub_version, get_nc_version
from nki_compiler.tracer.isa.randomness import dropout, rand2, rand_get_state, rand_set_state, rng, set_rng_seed
from nki_compiler.tracer.isa.reductions import (
    bn_aggr,
    bn_stats,
    tensor_partition_reduce,
    tensor_reduce,
    tensor_scalar_cumulative,
    tensor_scalar_reduce,
    tensor_tensor_scan,
)
from nki_compiler.tracer.isa.search import (
    max8,
    nc_find_index8,
    nc_match_replace8,
    nonzero_with_count,
    sequence_bounds,
    topk,
)
from nki_compiler.tracer.isa.selection import affine_select, range_select, select_reduce, tensor_copy_predicated
from nki_compiler.tracer.isa.sequencer import (
    register_alloc,
    register_load,
    register_move,
    register_store,
    scalar_load,
    scalar_store,
)
from nki_compiler.tracer.isa.transfers import (
    core_barrier,
    dma_compute,
    dma_copy,
    dma_transpose,
    sendrecv,
    sendrecv_compute,
)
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
from nki_compiler.tracer.values.scalars import NkiScalar, VirtualRegister

from . import constants as constants

__all__ = [
    "NkiInstruction",
    "NkiScalar",
    "NkiValidationError",
    "VirtualRegister",
    "activate2",
    "activation",
    "activation_reduce",
    "affine_select",
    "bn_aggr",
    "bn_stats",
    "core_barrier",
    "dependency",
    "dge_mode",
    "dma_compute",
    "dma_copy",
    "dma_engine",
    "dma_transpose",
    "dropout",
    "engine",
    "exponential",
    "get_nc_sub_version",
    "get_nc_version",
    "gpsimd_engine",
    "iota",
    "local_gather",
    "matmul_perf_mode",
    "max8",
    "memset",
    "nc_find_index8",
    "nc_match_replace8",
    "nc_matmul",
    "nc_matmul_mx",
    "nc_n_gather",
    "nc_stream_shuffle",
    "nc_transpose",
    "nc_version",
    "nonzero_with_count",
    "oob_mode",
    "quantize_mx",
    "rand2",
    "rand_get_state",
    "rand_set_state",
    "range_select",
    "reciprocal",
    "reduce_cmd",
    "register_alloc",
    "register_load",
    "register_move",
    "register_store",
    "rng",
    "scalar_engine",
    "scalar_load",
    "scalar_store",
    "scalar_tensor_tensor",
    "select_reduce",
    "sendrecv",
    "sendrecv_compute",
    "sequence_bounds",
    "set_rng_seed",
    "tensor_copy",
    "tensor_copy_predicated",
    "tensor_engine",
    "tensor_partition_reduce",
    "tensor_reduce",
    "tensor_scalar",
    "tensor_scalar_cumulative",
    "tensor_scalar_reduce",
    "tensor_tensor",
    "tensor_tensor_scan",
    "topk",
    "unknown_engine",
    "vector_engine",
]

tensor_engine = engine.tensor
vector_engine = engine.vector
scalar_engine = engine.scalar
gpsimd_engine = engine.gpsimd
unknown_engine = engine.unknown

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still flag a misspelled name.

    def __getattr__(name):
        raise _missing_name("nki.isa", name, __all__)
