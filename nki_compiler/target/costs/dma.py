"""Costs of transfers: the issue on a sequencer, then the descriptors on the DMA engines and in HBM."""

from __future__ import annotations

from collections import Counter

from nki_compiler.target.costs import hbm
from nki_compiler.target.costs.cost import Cost, Transfer
from nki_compiler.target.costs.parameters import Parameters
from nki_compiler.target.descriptors import TRANSPOSE_COLUMNS, descriptor_count, moves_in_blocks
from nki_compiler.target.devices import DMA_ENGINES, PARTITIONS
from nki_compiler.target.forms import Access, Form

_ADJACENT_PARTITIONS = 4
_ENGINES_PER_HALF = DMA_ENGINES // 2
_ALL_ENGINES = range(DMA_ENGINES), 1 / DMA_ENGINES


def _engine_of(partition: int) -> int:
    """The DMA engine of a partition. In each half of SBUF, groups of four partitions go to eight engines in turn."""
    half, row = divmod(partition % PARTITIONS, PARTITIONS // 2)
    return half * _ENGINES_PER_HALF + row // _ADJACENT_PARTITIONS % _ENGINES_PER_HALF


def _engine_load(sides: tuple[Access, ...]) -> tuple[range, float]:
    """The DMA engines of a transfer, and the busiest one's share. Each engine serves its own partitions of SBUF."""
    tile = max((access for access in sides if access.on_chip), key=lambda access: access.partitions, default=None)
    if tile is None:
        return _ALL_ENGINES
    step, count = tile.dims[0][0] if tile.dims else 1, min(max(tile.partitions, 1), PARTITIONS)
    rows = Counter(_engine_of(tile.partition + step * row) for row in range(count))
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
        return table.hardware_issue_ns + table.hardware_descriptor_ns * descriptors
    issue = table.software_issue_ns + table.software_descriptor_ns * max(0, descriptors - PARTITIONS)
    return issue + form.has_index_tile * table.index_read_ns + (form.scalar_count > 0) * table.software_address_ns


def transfer(form: Form, table: Parameters, clock: float, *, is_transpose: bool = False, reduces: bool = False) -> Cost:
    """The cost of a DMA. With `reduces`, it always combines the incoming data, as a copy does with `dst_rmw_op`."""
    aligned = _transfer(form, table, table.dma_engine_gbps, is_transpose, reduces)
    misaligned = _transfer(form, table, table.dma_engine_gbps * table.misaligned_share, is_transpose, reduces)
    return aligned._replace(misaligned=misaligned)


def _transfer(form: Form, table: Parameters, engine_gbps: float, is_transpose: bool, reduces: bool) -> Cost:
    sides, dst = form.data_accesses, form["dst"]
    descriptors = max(1, descriptor_count(form, is_transpose))
    size = max(access.size * access.dtype.size for access in sides)
    if moves_in_blocks(form, is_transpose):  # A partial block takes as long as a whole one.
        run_bytes: float = PARTITIONS * TRANSPOSE_COLUMNS * dst.dtype.size
        engines, busiest = _ALL_ENGINES
    else:
        run_bytes, (engines, busiest) = size / descriptors, _engine_load(sides)
    descriptor_ns = max(run_bytes / engine_gbps + table.descriptor_ns, table.min_descriptor_ns)

    if dst.on_chip:
        dispatch, tail = table.load_dispatch_ns, table.load_flight_ns + table.load_notify_ns
    else:
        stall_ns, merge_ns = hbm.partial_writes(dst, descriptors, table)
        descriptor_ns = max(descriptor_ns, stall_ns)
        merge_ns = max(0, merge_ns - stall_ns * descriptors * busiest)  # Merges overlap the engines' stalls.
        dispatch, tail = table.store_dispatch_ns, table.store_flight_ns + merge_ns + table.store_notify_ns
    tail -= table.semaphore_ns
    share = _share_of_copy_rate(form, table, is_transpose, reduces)
    transfer_ns = table.transfer_startup_ns + descriptor_ns * descriptors * busiest / share

    in_hbm = [access for access in sides if not access.on_chip]
    if form.options.get("dst_rmw_op") and not dst.on_chip:
        in_hbm.append(dst)
    hbm_bytes = sum(access.size * access.dtype.size for access in in_hbm)
    # Software DGE joins the runs that are adjacent in HBM. Otherwise each descriptor starts one.
    least_runs = 1 if form.queue == "software" else descriptors
    hbm_ns = sum(hbm.busy_ns(access, least_runs, table) for access in in_hbm)

    issue = _issue_ns(form, descriptors, table)
    if form.options.get("dma_engine") == "gpsimd_dma":
        issue, dispatch, tail = table.static_issue_ns, 0, table.gpsimd_link_ns - table.static_issue_ns
        engines, transfer_ns = range(0), size / engine_gbps * busiest
    elif form.queue in ("link", "static"):
        dispatch = table.link_dispatch_ns if form.queue == "link" else table.static_dispatch_ns

    is_serialized = is_transpose and form.options["dge_mode"] == "hwdge"
    measured = (share == 1 or (is_serialized and not form["src"].on_chip)) and not form.has_index_tile
    done = issue + dispatch + max(transfer_ns, hbm_ns) + tail
    moved = Transfer(dispatch, tail, engines, descriptors, size, hbm_bytes, hbm_ns, is_serialized=is_serialized)
    return Cost(issue, done, transfer_ns, moved, measured=measured)
