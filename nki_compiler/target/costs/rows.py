"""The cost table: one row for each instruction and engine, marked by whether a public timing on trn2 backs it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from nki_compiler.target.costs import collectives, dma, lanes, matmul
from nki_compiler.target.costs.cost import Cost
from nki_compiler.target.costs.lanes import data_movement, per_element
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import Form

MEASURED, ASSUMED = True, False


class Row(NamedTuple):
    cost: Callable[[Form, Parameters, float], Cost]
    """Computes the cost from the form, the device's parameters and the engine's clock in GHz."""
    measured: bool


_TENSOR = {
    "nc_matmul": Row(matmul.matmul, MEASURED),
    "nc_matmul_mx": Row(partial(matmul.matmul, packed=True), ASSUMED),
    "nc_transpose": Row(matmul.transpose, MEASURED),
}

_VECTOR: Mapping[str, tuple[lanes.Rule, bool]] = {
    "tensor_copy": (data_movement(lanes.one_input), MEASURED),
    "tensor_scalar": (lanes.one_input, MEASURED),
    "tensor_tensor": (partial(lanes.two_inputs, has_16bit_mode=True), MEASURED),
    "tensor_copy_predicated": (lanes.two_inputs, MEASURED),
    "memset": (lanes.fill, MEASURED),
    "reciprocal": (lanes.reciprocal, MEASURED),
    "tensor_reduce": (per_element(), MEASURED),
    "tensor_tensor_scan": (per_element(2), MEASURED),
    "nc_stream_shuffle": (data_movement(per_element()), MEASURED),
    "nc_transpose": (lanes.stream_transpose, MEASURED),
    "scalar_tensor_tensor": (lanes.two_inputs, ASSUMED),
    "select_reduce": (lanes.two_inputs, ASSUMED),
    "tensor_scalar_reduce": (per_element(), ASSUMED),
    "tensor_scalar_cumulative": (per_element(), ASSUMED),
    "range_select": (per_element(), ASSUMED),
    "bn_stats": (per_element(), ASSUMED),
    "bn_aggr": (per_element(13 / 3), ASSUMED),
    "max8": (per_element(), ASSUMED),
    "nc_find_index8": (per_element(extra=64), ASSUMED),
    "nc_match_replace8": (per_element(extra=64), ASSUMED),
    "exponential": (per_element(1 / 4), ASSUMED),
    "quantize_mx": (per_element(1 / 4), ASSUMED),
    "dropout": (per_element(), ASSUMED),
    "rng": (per_element(), ASSUMED),
    "rand2": (per_element(), ASSUMED),
    "set_rng_seed": (per_element(), ASSUMED),
    "rand_set_state": (per_element(), ASSUMED),
    "rand_get_state": (per_element(), ASSUMED),
}

_SCALAR: Mapping[str, tuple[lanes.Rule, bool]] = {
    "tensor_copy": (lanes.scalar_copy, MEASURED),
    "tensor_scalar": (lanes.scalar_arithmetic, MEASURED),
    "activation": (lanes.activation, MEASURED),
    "activation_reduce": (lanes.activation, MEASURED),
    "activate2": (lanes.activation, ASSUMED),
}

_GPSIMD: Mapping[str, tuple[lanes.Rule, bool]] = {
    "affine_select": (per_element(), MEASURED),
    "tensor_scalar": (lanes.gpsimd_arithmetic, MEASURED),
    "iota": (per_element(), ASSUMED),
    "tensor_copy": (data_movement(per_element()), ASSUMED),
    "memset": (data_movement(per_element()), ASSUMED),
    "tensor_tensor": (lanes.gpsimd_two_inputs, MEASURED),
    "activation": (lanes.gpsimd_function, ASSUMED),
    "activate2": (lanes.gpsimd_function, ASSUMED),
    "tensor_partition_reduce": (lanes.partition_reduce, ASSUMED),
    "nc_n_gather": (lanes.gather, ASSUMED),
    "local_gather": (lanes.local_gather, ASSUMED),
    "topk": (lanes.topk, ASSUMED),
    "nonzero_with_count": (lanes.gpsimd_function, ASSUMED),
    "sequence_bounds": (lanes.gpsimd_function, ASSUMED),
    "rng": (per_element(2), ASSUMED),
    "rand_set_state": (per_element(), ASSUMED),
    "rand_get_state": (per_element(), ASSUMED),
}


def _blocking(time: Callable[[Parameters], float], measured: bool) -> Row:
    """The row of an instruction that blocks its sequencer until it is done."""
    return Row(lambda form, table, clock: Cost(time(table), time(table)), measured)


def _scalar_move(form: Form, table: Parameters, clock: float) -> Cost:
    on_chip = form.accesses[0].on_chip
    time = table.sbuf_scalar_ns if on_chip else table.hbm_scalar_ns
    return Cost(time, time, measured=on_chip)


_FREE = _blocking(lambda table: 0.0, MEASURED)

_ANY_ENGINE = {
    "dma_copy": Row(dma.transfer, MEASURED),
    "sendrecv": Row(dma.transfer, MEASURED),
    "dma_compute": Row(dma.transfer, ASSUMED),
    "dma_transpose": Row(partial(dma.transfer, is_transpose=True), MEASURED),
    "sendrecv_compute": Row(partial(dma.transfer, reduces=True), ASSUMED),
    "core_barrier": _blocking(lambda table: table.core_barrier_ns, ASSUMED),
    **{kind: Row(partial(collectives.collective, traffic), ASSUMED) for kind, traffic in collectives.TRAFFIC.items()},
    **dict.fromkeys(("all_to_all_v_prepare", "all_gather_v_prepare"), Row(collectives.prepare, ASSUMED)),
    **dict.fromkeys(
        ("rank_id", "collective_permute_implicit_current_processing_rank_id"),
        _blocking(lambda table: table.sbuf_scalar_ns, ASSUMED),
    ),
    "move": _blocking(lambda table: table.move_ns, MEASURED),
    "alu": _blocking(lambda table: table.alu_ns, ASSUMED),
    "compare_branch": _blocking(lambda table: table.alu_ns, ASSUMED),
    "widen": _blocking(lambda table: table.move_ns + table.alu_ns, ASSUMED),
    "event_semaphore": _blocking(lambda table: table.event_semaphore_ns, MEASURED),
    "act_table_load": _blocking(lambda table: table.table_load_ns, MEASURED),
    **dict.fromkeys(("tensor_load", "scalar_load", "register_load"), Row(_scalar_move, MEASURED)),
    **dict.fromkeys(("tensor_store", "scalar_store", "register_store"), Row(_scalar_move, ASSUMED)),
    **dict.fromkeys(("label", "return", "device_print"), _FREE),
    "barrier": _FREE,  # Its time depends on the other streams, so the simulation adds it.
}

ROWS: Mapping[tuple[str, str], Row] = {
    **{(kind, "tensor"): row for kind, row in _TENSOR.items()},
    **{(kind, "vector"): Row(partial(lanes.on_vector, rule), mark) for kind, (rule, mark) in _VECTOR.items()},
    **{(kind, "scalar"): Row(partial(lanes.on_scalar, rule), mark) for kind, (rule, mark) in _SCALAR.items()},
    **{(kind, "gpsimd"): Row(partial(lanes.on_gpsimd, rule), mark) for kind, (rule, mark) in _GPSIMD.items()},
    **{(kind, engine): row for kind, row in _ANY_ENGINE.items() for engine in (*ENGINES, "unknown", "dma")},
}
"""The rows by (kind, engine). An instruction that costs the same on every engine also has a row for "unknown"."""
