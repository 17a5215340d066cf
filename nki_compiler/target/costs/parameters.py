"""The parameters of the timing model, in one table per device. docs/timing.md gives the sources of the figures.

A default is measured on trn2 unless `ASSUMED` names it. The public timings of trn1 and trn3 are too coarse to fit to,
so those devices use the trn2 figures at their own clocks, except where their documentation differs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from nki_compiler.target.costs.interconnect import INTERCONNECTS, Interconnect
from nki_compiler.target.devices import TRN1, TRN2, TRN3, Device


@dataclass(frozen=True)
class Parameters:
    """The timing parameters of one device. Cycles use the engine's own clock, and rates are in cycles per element."""

    measured: bool = True
    """Whether the table is fitted to timings of this device."""

    # The Tensor engine
    matmul_gap_cycles: float = 10
    """The gap between the last column of one matmul and the first column of the next."""
    full_weights_cycles: float = 82
    """The time to load a stationary tile of 128 columns, overlapping the previous matmul. No matmul issues faster."""
    weights_column_cycles: float = 2
    """The load time per column of a narrower stationary tile, which misses the fast path."""
    fp32_column_cycles: float = 4
    fp32_transpose_row_cycles: float = 2
    matmul_latency_cycles: float = 395
    """The time from the last column entering the array until the result is visible."""
    throttled_slowdown: float = 2
    """The ratio of the full clock to the throttled one. Only columns stream slower; stationary tiles load as fast."""
    throttled_latency_cycles: float = 490
    activity_window_ns: float = 3413
    """The period at which the Tensor engine's clock is chosen, from its activity in the period before."""
    activity_threshold: float = 0.375
    """The activity, as a share of the window, from which the next window runs at the full clock."""
    fp8_speedup: float = 2
    """The ratio of the peak float8 matmul rate to the peak bfloat16 rate."""

    # The Vector engine
    vector_startup_cycles: float = 57
    """The start-up time before the first element, during which the engine is busy."""
    vector_write_cycles: float = 93
    """The write-back latency from the last element to a visible result. The next instruction overlaps it."""
    vector_drain_cycles: float = 440
    """The time that a barrier waits for the pipeline to drain after the engine's last instruction."""
    vector_16bit_rate: float = 0.25
    """The rate for one contiguous 16-bit input in SBUF, which uses both ports at two elements each."""
    vector_two_port_rate: float = 0.5
    """The rate for one input in SBUF, and for a 16-bit input that is strided or in PSUM."""
    vector_widening_rate: float = 0.77
    vector_16bit_pair_rate: float = 0.5
    """The rate for two 16-bit inputs in SBUF."""
    vector_pair_rate: float = 1
    """The rate for two inputs in SBUF."""
    memset_rate: float = 0.8
    reciprocal_rate: float = 6
    vector_operand_cycles: float = 58
    """The time to fetch an operand that has one value per partition."""
    vector_accumulator_cycles: float = 64
    stream_transpose_cycles: float = 41
    """The time for a 32 x 32 block to leave the transposer."""
    dynamic_offset_cycles: float = 600
    """The minimum time of an instruction with a run-time offset."""
    sector_bytes: int = 16
    """The unit in which engines access SBUF. They need two cycles for each, which limits widely strided operands."""

    # The Scalar engine
    scalar_startup_cycles: float = 114
    scalar_psum_startup_cycles: float = 78
    scalar_write_cycles: float = 113
    activation_cycles: float = 15
    """The time that the activation pipeline adds to a plain copy."""
    scalar_operand_cycles: float = 109
    """The time to fetch an operand with one value per partition. Every function except copy fetches a bias."""
    scalar_accumulator_cycles: float = 222
    scalar_16bit_rate: float = 1
    table_load_ns: float = 1283

    # The GpSimd engine
    gpsimd_startup_cycles: float = 150
    gpsimd_write_cycles: float = 62
    gpsimd_arithmetic_rate: float = 1.1
    gpsimd_integer_rate: float = 8.6
    """The rate of exact integer arithmetic on two tiles."""
    gpsimd_function_rate: float = 8
    """The rate of gathers and of functions that are computed in software."""

    # Ports that two engines share
    vector_always_shares_bus: bool = False
    """Whether Vector and GpSimd always contend for SBUF. If not, they do only when Vector uses its second port."""
    psum_ports: int = 8
    """The number of PSUM ports: one per bank, or one in all. Vector and Scalar overlap only on different ports."""

    # Sequencers
    move_ns: float = 68
    alu_ns: float = 68
    sbuf_scalar_ns: float = 380
    """The time to move one value between a register and SBUF."""
    hbm_scalar_ns: float = 1300
    event_semaphore_ns: float = 40
    semaphore_ns: float = 24
    """The time from a semaphore update to the start of an instruction that waits for it."""
    barrier_ns: float = 1050
    """The time for five drained engines to synchronize and clear their semaphores."""
    core_barrier_ns: float = 1000
    """The time for two cores to signal each other. A two-core loop barrier adds it; only that sum is measured."""
    launch_ns: float = 11600
    """The runtime's prologue and epilogue. They run on both cores of a logical core, even for one program."""

    # DMA
    software_issue_ns: float = 620
    """The time for GpSimd to write up to one descriptor per partition."""
    software_descriptor_ns: float = 0.15
    """The time for GpSimd to write each further descriptor."""
    software_address_ns: float = 550
    """The time for GpSimd to work out and check a run-time address, which it does anew for every DMA."""
    hardware_issue_ns: float = 560
    hardware_descriptor_ns: float = 0.74
    static_issue_ns: float = 95
    index_read_ns: float = 380
    """The time that reading the index tile adds to the issue of a gather or a scatter."""
    load_dispatch_ns: float = 751
    """The time from the end of the issue until the DMA engines have the descriptors."""
    store_dispatch_ns: float = 566
    static_dispatch_ns: float = 500
    load_flight_ns: float = 293
    """The time for the last byte to arrive once it has left its DMA engine."""
    store_flight_ns: float = 162
    load_notify_ns: float = 315
    """The time from the arrival of the last byte until a waiting engine starts."""
    store_notify_ns: float = 355
    dma_engine_gbps: float = 27.2
    descriptor_ns: float = 4.7
    """The fixed overhead of one descriptor on its DMA engine."""
    min_descriptor_ns: float = 13
    """The least time of a descriptor, however short its run."""
    transfer_startup_ns: float = 75
    """The time that a DMA engine loses at the start of each transfer."""
    dma_word_bytes: int = 4
    misaligned_share: float = 0.4
    """The share of its rate that a DMA engine keeps when an operand does not start on a word boundary."""
    dma_turn_ns: float = 3000
    """The time slice for which the DMA engines serve one queue while others wait."""
    hbm_gbps: float = 670
    """The HBM bandwidth, shared by the reads and writes of all cores."""
    hbm_run_ns: float = 0.2
    """The overhead in the HBM stack of starting a new run of bytes."""
    hbm_page_ns: float = 0.8
    """That overhead if the runs are at least a page apart, so that each opens a page of its own."""
    hbm_page_bytes: int = 2048
    hbm_burst_bytes: int = 32
    """The unit in which HBM is written. A shorter run is a partial write: HBM reads, merges and writes the burst."""
    hbm_block_bytes: int = 256
    """The unit in which addresses are interleaved over HBM's banks. Partial writes to one block take turns."""
    word_merge_ns: float = 60
    """The time of a partial write of whole words."""
    byte_merge_ns: float = 135
    """The time of a partial write of part of a word."""
    byte_merge_stall_ns: float = 230
    """The time that a DMA engine waits for such a write before its next one to the same burst."""
    hbm_conflict_ratio: float = 229
    """Runs whose pitch is a power of two above this many times their length crowd into a part of HBM's banks."""
    hbm_bank_period_bytes: int = 4 << 20
    """The pitch at which all runs fall into the same banks."""
    hbm_transpose_share: float = 0.9
    """The throughput of a transpose from HBM as a fraction of a copy's. The next three are such fractions too."""
    sbuf_transpose_share: float = 0.5
    sbuf_add_share: float = 0.5
    hbm_add_share: float = 0.5
    link_dispatch_ns: float = 435
    """The time from when both cores have issued a `sendrecv` until its data moves."""
    gpsimd_link_ns: float = 615
    """The latency of a small `sendrecv` on GpSimd's own DMA engine."""

    interconnect: Interconnect = INTERCONNECTS[TRN2]


ASSUMED = frozenset(
    {"vector_accumulator_cycles", "dynamic_offset_cycles", "gpsimd_function_rate", "alu_ns"}
    | {"hbm_scalar_ns", "barrier_ns", "core_barrier_ns", "index_read_ns", "dma_turn_ns"}
    | {"sbuf_transpose_share", "sbuf_add_share", "hbm_add_share", "fp8_speedup", "psum_ports"}
    | {"interconnect"}
)
"""The parameters that no public timing backs, even on trn2: they are documented, or guessed by analogy."""

_TRN2 = Parameters()
PARAMETERS: dict[Device, Parameters] = {
    TRN1: replace(
        _TRN2,
        measured=False,
        fp32_transpose_row_cycles=4,
        throttled_slowdown=1,
        throttled_latency_cycles=_TRN2.matmul_latency_cycles,
        fp8_speedup=1,
        vector_16bit_rate=1,
        vector_two_port_rate=1,
        vector_widening_rate=1,
        vector_16bit_pair_rate=1,
        vector_pair_rate=2,
        memset_rate=1,
        reciprocal_rate=8,
        scalar_accumulator_cycles=64,
        vector_always_shares_bus=True,
        psum_ports=1,
        hbm_gbps=390,
        interconnect=INTERCONNECTS[TRN1],
    ),
    TRN2: _TRN2,
    TRN3: replace(
        _TRN2,
        measured=False,
        scalar_16bit_rate=0.5,
        dma_engine_gbps=38.4,
        hbm_gbps=1115,
        sbuf_add_share=1,
        interconnect=INTERCONNECTS[TRN3],
    ),
}
