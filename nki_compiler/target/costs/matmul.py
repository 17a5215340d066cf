"""Costs on the Tensor engine."""

from __future__ import annotations

from nki_compiler.target.costs.cost import Cost
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.costs.strides import stride_slowdown
from nki_compiler.target.devices import MX_LANES, PARTITIONS
from nki_compiler.target.dtypes import FLOAT32
from nki_compiler.target.forms import Access, Form


def matmul(form: Form, table: Parameters, clock: float, *, packed: bool = False) -> Cost:
    """The cost of a matmul. `packed` says that its operands are in a microscaling format.

    Loading the stationary tile overlaps the previous matmul, so the slower of loading and streaming sets the issue
    time.
    """
    stationary, moving, dst = form["stationary"], form["moving"], form["dst"]
    if form.options.get("is_transpose"):
        return _transpose_cost(stationary, table, clock)
    wide = FLOAT32 in (stationary.dtype, moving.dtype)
    rate = table.fp32_column_cycles if wide else 1
    streaming = rate * dst.free_size * stride_slowdown(moving, table)
    loading = rate * table.full_weights_cycles
    if dst.partitions < PARTITIONS:
        passes = 2 if wide else 1
        loading = max(loading, passes * table.weights_column_cycles * dst.partitions)

    flops = 2 * dst.partitions * moving.size * (MX_LANES if packed else 1)
    speedup = MX_LANES if packed else table.fp8_speedup if moving.dtype.size == 1 else 1 / rate
    peak = flops / (2 * PARTITIONS * PARTITIONS * speedup)
    plain = form.options.get("perf_mode") == "none"
    full, throttled = (
        _in_array_tile(
            cost._replace(flops=flops, peak_ns=peak / clock, measured=plain), form, table.full_weights_cycles / clock
        )
        for cost in _at_both_clocks(loading, streaming, stationary.partitions, table, clock)
    )
    return full._replace(throttled=throttled)


def _at_both_clocks(loading: float, streaming: float, rows: int, table: Parameters, clock: float) -> tuple[Cost, Cost]:
    """The costs at the full clock and at the throttled one, from the cycles of loading and of streaming."""
    activity_ns = streaming / clock * rows / PARTITIONS
    issue, slowed = max(loading, streaming + table.matmul_gap_cycles), streaming * table.throttled_slowdown
    return (
        Cost(issue / clock, (streaming + table.matmul_latency_cycles) / clock, activity_ns=activity_ns),
        Cost(max(issue, slowed) / clock, (slowed + table.throttled_latency_cycles) / clock, activity_ns=activity_ns),
    )


def _in_array_tile(cost: Cost, form: Form, min_issue_ns: float) -> Cost:
    """A matmul in one tile of the systolic array occupies only that tile, so matmuls in other tiles overlap it."""
    size = form.options["tile_size"]
    tiles = PARTITIONS * PARTITIONS // max(1, size[0] * size[1]) if len(size) == 2 else 1
    if tiles <= 1:
        return cost
    return cost._replace(
        issue_ns=max(min_issue_ns, cost.issue_ns / tiles),
        port=f"array {form.options['tile_position']}",
        port_ns=cost.issue_ns,
        measured=False,
    )


def transpose(form: Form, table: Parameters, clock: float) -> Cost:
    return _transpose_cost(form["data"], table, clock)


def _transpose_cost(data: Access, table: Parameters, clock: float) -> Cost:
    wide = data.dtype.size == 4
    rows = max(data.partitions, min(PARTITIONS // 2, data.free_size))
    streaming = rows * (table.fp32_transpose_row_cycles if wide else 1)
    full, throttled = _at_both_clocks(table.full_weights_cycles, streaming, data.partitions, table, clock)
    return full._replace(throttled=throttled)
