"""Costs of transfers: the issue on a sequencer, then the descriptors on the DMA engines and in HBM."""

from __future__ import annotations

from collections import Counter

from nki_compiler.target.costs.cost import Cost, Transfer
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.descriptors import TRANSPOSE_COLUMNS, descriptor_count, moves_in_blocks
from nki_compiler.target.devices import DMA_ENGINES, PARTITIONS
from nki_compiler.target.forms import Access, Form

_PARTITIONS_PER_ENGINE = PARTITIONS // DMA_ENGINES
_ALL_ENGINES = range(DMA_ENGINES), 1 / DMA_ENGINES


def _engine_load(sides: tuple[Access, ...]) -> tuple[range, float]:
    """The DMA engines of a transfer, and the busiest one's share. Each engine serves its own partitions of SBUF."""
    tile = max((access for access in sides if access.on_chip), key=lambda access: access.partitions, default=None)
    if tile is None:
        return _ALL_ENGINES
    step, count = tile.dims[0][0] if tile.dims else 1, min(max(tile.partitions, 1), PARTITIONS)
    rows = Counter((tile.partition + step * row) // _PARTITIONS_PER_ENGINE % DMA_ENGINES for row in range(count))
    return range(min(rows), max(rows) + 1), max(rows.values()) / count


def _share_of_copy_rate(form: Form, table: Parameters, is_transpose: bool, reduces: bool) -> float:
    """The throughput of a transfer, as a fraction of a plain copy's."""
    if is_transpose:
        return table.sbuf_transpose_share if form["src"].on_chip else table.hbm_transpose_share
    if reduces or form.options.get("dst_rmw_op"):
        return table.sbuf_add_share if form["dst"].on_chip else table.hbm_add_share
    return 1 / max(1, form.roles.count("srcs"))


def _issue_ns(form: Form, descriptors: int, table: Parameters) -> float:
    if form.queue == "static":
        return table.static_issue_ns
    if form.options.get("dge_mode") == "hwdge":
        return table.hardware_issue_ns + table.descriptor_issue_ns * descriptors
    further = max(0, descriptors - PARTITIONS)
    return table.software_issue_ns + table.descriptor_issue_ns * further + form.has_index_tile * table.index_read_ns


def transfer(form: Form, table: Parameters, clock: float, *, is_transpose: bool = False, reduces: bool = False) -> Cost:
    """The cost of a DMA. With `reduces`, it always combines the incoming data, as a copy does with `dst_rmw_op`."""
    sides = form.data_accesses
    descriptors = descriptor_count(form, is_transpose)
    size = max(access.size * access.dtype.size for access in sides)
    if moves_in_blocks(form, is_transpose):  # A partial block takes as long as a whole one.
        padded_bytes = descriptors * PARTITIONS * TRANSPOSE_COLUMNS * form["dst"].dtype.size
        engines, busiest = _ALL_ENGINES
    else:
        padded_bytes, (engines, busiest) = size, _engine_load(sides)
    share = _share_of_copy_rate(form, table, is_transpose, reduces)
    transfer_ns = (padded_bytes / table.dma_engine_gbps + descriptors * table.descriptor_ns) * busiest / share

    in_hbm = [access for access in sides if not access.on_chip]
    if form.options.get("dst_rmw_op") and not form["dst"].on_chip:
        in_hbm.append(form["dst"])
    hbm_bytes = sum(access.size * access.dtype.size for access in in_hbm)
    hbm_ns = hbm_bytes / table.hbm_gbps + len(in_hbm) * descriptors * table.hbm_descriptor_ns

    issue = _issue_ns(form, descriptors, table)
    if form["dst"].on_chip:
        dispatch, tail = table.load_dispatch_ns, table.load_flight_ns + table.load_notify_ns
    else:
        dispatch, tail = table.store_dispatch_ns, table.store_flight_ns + table.store_notify_ns
    tail -= table.semaphore_ns
    if form.options.get("dma_engine") == "gpsimd_dma":
        issue, dispatch, tail = table.static_issue_ns, 0, table.gpsimd_link_ns - table.static_issue_ns
        engines, transfer_ns = range(0), size / table.dma_engine_gbps * busiest
    elif form.queue in ("link", "static"):
        dispatch = table.link_dispatch_ns if form.queue == "link" else table.static_dispatch_ns

    measured = share == 1 and len(sides) == len(form.roles)
    done = issue + dispatch + max(transfer_ns, hbm_ns) + tail
    moved = Transfer(dispatch, tail, engines, descriptors, size, hbm_bytes, hbm_ns)
    return Cost(issue, done, transfer_ns, moved, measured=measured)
