"""The machine instructions that each form stands for."""

from collections.abc import Mapping

from nki_compiler.target.devices import GATHER_GROUP
from nki_compiler.target.forms import Form

_MATMUL = ("LDWEIGHTS", "MATMUL")

MNEMONICS: Mapping[str, tuple[str, ...]] = {
    "nc_matmul": _MATMUL,
    "nc_matmul_mx": ("LDWEIGHTS_MX", "MATMUL_MX"),
    "nc_transpose": _MATMUL,
    "quantize_mx": ("QUANTIZE_MX",),
    "tensor_copy": ("COPY",),
    "memset": ("MEMSET",),
    "tensor_tensor": ("TENSOR_TENSOR",),
    "tensor_scalar": ("TENSOR_SCALAR",),
    "scalar_tensor_tensor": ("SCALAR_TENSOR_TENSOR",),
    "reciprocal": ("RECIPROCAL",),
    "iota": ("IOTA",),
    "activation": ("ACTIVATE",),
    "activation_reduce": ("ACTIVATE",),
    "activate2": ("ACTIVATE2",),
    "exponential": ("EXPONENTIAL",),
    "affine_select": ("MOVE", "TENSOR_SCALAR_AFFINE_SELECT"),
    "range_select": ("RANGE_SELECT",),
    "select_reduce": ("SELECT_REDUCE",),
    "tensor_copy_predicated": ("COPY_PREDICATED",),
    "tensor_reduce": ("TENSOR_REDUCE",),
    "tensor_partition_reduce": ("CROSS_LANE_REDUCE",),
    "tensor_scalar_reduce": ("TENSOR_SCALAR_CACHE_REDUCE",),
    "tensor_scalar_cumulative": ("TENSOR_SCALAR_CACHE_CUMULATIVE",),
    "tensor_tensor_scan": ("TENSOR_TENSOR_SCAN",),
    "bn_stats": ("BATCH_NORM_STATS2",),
    "bn_aggr": ("BATCH_NORM_AGGREGATE",),
    "max8": ("MAX8",),
    "nc_find_index8": ("MATCH_VALUE_LOAD", "FIND_INDEX8"),
    "nc_match_replace8": ("MATCH_VALUE_LOAD", "MATCH_REPLACE8"),
    "topk": ("TOP_K",),
    "nonzero_with_count": ("NONZERO_WITH_COUNT",),
    "sequence_bounds": ("GET_SEQUENCE_BOUNDS",),
    "nc_n_gather": ("POOL_BUFFER_LOAD", "GATHER"),
    "local_gather": ("INDIRECT_COPY",),
    "nc_stream_shuffle": ("LOAD_MASK_SELECT", "STREAM_SHUFFLE"),
    "rng": ("RNG",),
    "rand2": ("RAND2",),
    "dropout": ("DROPOUT",),
    "set_rng_seed": ("SET_RNG_SEED",),
    "rand_set_state": ("RAND_SET_STATE",),
    "rand_get_state": ("RAND_GET_STATE",),
    "dma_copy": ("DMA_DIRECT2D",),
    "dma_compute": ("DMA_DIRECT2D",),
    "dma_transpose": ("DMA_TRANSPOSE",),
    "sendrecv": ("DMA_SENDRECV",),
    "sendrecv_compute": ("DMA_SENDRECV",),
    "core_barrier": ("WRITE", "EVENT_SEMAPHORE"),
    "device_print": ("DEVICE_PRINT",),
    "return": ("NOTIFY",),
    "move": ("MOVE",),
    "widen": ("MOVE", "ALU_OP"),
    "alu": ("ALU_OP",),
    "tensor_load": ("TENSOR_LOAD",),
    "tensor_store": ("TENSOR_STORE",),
    "label": (),
    "compare_branch": ("COMPARE_BRANCH",),
    "event_semaphore": ("EVENT_SEMAPHORE",),
    "barrier": ("DRAIN", "EVENT_SEMAPHORE", "EVENT_SEMAPHORE_RANGE_CLEAR"),
    "act_table_load": ("ACT_TABLE_LOAD",),
}
"""The usual case of each kind. `mnemonics` knows the others."""

READ_ACCUMULATOR = {"scalar": "ACTIVATION_READ_ACCUMULATOR", "vector": "DVE_READ_ACCUMULATOR"}
"""What follows an instruction that has a `reduce_res`."""


def mnemonics(form: Form) -> tuple[str, ...]:
    """The machine instructions of a form of the `trn` dialect, in order. A label has none."""
    names = _special_case(form) or MNEMONICS[form.kind]
    if "reduce_res" in form.roles and form.engine in READ_ACCUMULATOR:
        return (*names, READ_ACCUMULATOR[form.engine])
    return names


def _special_case(form: Form) -> tuple[str, ...] | None:
    match form.kind:
        case _ if form.queue == "static":
            return ("PSEUDO_DMATRIGGER",)
        case "dma_copy" | "dma_compute" if form.has_index_tile:
            return ("DMA_INDIRECT",)
        case "dma_transpose" if form.has_index_tile:
            return ("DMA_GATHER_TRANSPOSE",)
        case "nc_transpose" if form.engine == "vector":
            return ("STREAM_TRANSPOSE",)
        case "tensor_copy" if form["dst"].dtype is not form["src"].dtype:
            return ("CAST",)
        case "tensor_scalar" if form.engine == "scalar":
            return ("ACTIVATE",)
        case "tensor_copy_predicated" if "src" not in form.roles:
            return ("COPY_PREDICATED_SCALAR",)
        case "nc_n_gather":
            return MNEMONICS["nc_n_gather"] * -(-form["indices"].free_size // GATHER_GROUP)
    return None
