"""The parameters of the timing model, one table a device. docs/timing.md says where the figures come from.

A default is measured on trn2 unless `ASSUMED` names it. No public timing of trn1 or trn3 is fine enough to fit to, so
they take the trn2 figures at their own clocks, but for what their documentation changes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from nki_compiler.target.devices import TRN1, TRN2, TRN3, Device


@dataclass(frozen=True)
class Parameters:
    """Cycles are those of the engine in question. A rate is in cycles for each element of a partition."""

    measured: bool = True
    """Whether the table rests on timings of this very device."""

    # The Tensor engine
    matmul_gap_cycles: float = 14.4
    """Between the last column of one product and the first of the next."""
    full_weights_cycles: float = 82
    """To load a stationary tile of all 128 columns, behind the product before. No product issues faster."""
    weights_column_cycles: float = 2
    """For each column of a narrower stationary tile, which misses the fast path."""
    fp32_column_cycles: float = 4
    matmul_latency_cycles: float = 487
    fp32_matmul_latency_cycles: float = 914
    fp32_transpose_row_cycles: float = 3.04
    transpose_latency_cycles: float = 576
    fp32_transpose_latency_cycles: float = 502
    fp8_speedup: float = 2
    """The peak of float8 products over that of bfloat16."""

    # The Vector engine
    vector_startup_cycles: float = 57
    """Before the first element. The engine is held for them."""
    vector_write_cycles: float = 93
    """From the last element to the result being visible. The next instruction overlaps them."""
    vector_drain_cycles: float = 440
    """What a barrier adds after the engine's last instruction."""
    vector_16bit_rate: float = 0.25
    """One 16-bit input, contiguous in SBUF: both ports, two elements each."""
    vector_two_port_rate: float = 0.5
    """One input in SBUF; or 16-bit, and strided or in PSUM."""
    vector_widening_rate: float = 0.77
    vector_16bit_pair_rate: float = 0.5
    """Two 16-bit inputs in SBUF."""
    vector_pair_rate: float = 1
    """Two inputs in SBUF."""
    memset_rate: float = 0.8
    reciprocal_rate: float = 6
    vector_operand_cycles: float = 58
    """To fetch an operand that has one value a partition."""
    vector_accumulator_cycles: float = 64
    stream_transpose_cycles: float = 41
    """For a block of 32 x 32 to leave the transposer."""
    dynamic_offset_cycles: float = 600
    """The least that an instruction with a run-time offset takes."""
    slow_stride_bytes: int = 16
    """An innermost stride above this halves an operand's bandwidth."""

    # The Scalar engine
    scalar_startup_cycles: float = 114
    scalar_psum_startup_cycles: float = 78
    scalar_write_cycles: float = 113
    activation_cycles: float = 15
    """What the function pipeline adds to a plain copy."""
    scalar_operand_cycles: float = 109
    """To fetch an operand that has one value a partition. Every function but copy takes its bias that way."""
    scalar_accumulator_cycles: float = 222
    scalar_16bit_rate: float = 1
    table_load_ns: float = 1283

    # The GpSimd engine
    gpsimd_startup_cycles: float = 150
    gpsimd_write_cycles: float = 62
    gpsimd_arithmetic_rate: float = 1.1
    gpsimd_function_rate: float = 8
    """Gathers, and functions that are computed in software."""

    # Ports that two engines share
    vector_always_shares_bus: bool = False
    """Vector and GpSimd never work on SBUF together. Otherwise that holds only where Vector takes its second port."""
    psum_ports: int = 8
    """Vector and Scalar work on PSUM together only through different ones: one for each bank, or one in all."""

    # Sequencers
    move_ns: float = 68
    alu_ns: float = 68
    sbuf_scalar_ns: float = 380
    """To move one value between a register and SBUF."""
    hbm_scalar_ns: float = 1300
    event_semaphore_ns: float = 40
    semaphore_ns: float = 30
    """From an update to the start of an instruction that waits for it."""
    barrier_ns: float = 1050
    """For five drained engines to meet and clear their semaphores."""
    core_barrier_ns: float = 1000
    """For two cores to signal each other. Their loop barriers take it too, and only that sum is measured."""
    launch_ns: float = 9403
    pair_launch_ns: float = 11000

    # DMA
    software_issue_ns: float = 619
    """For GpSimd to write up to one descriptor a partition."""
    hardware_issue_ns: float = 560
    descriptor_issue_ns: float = 0.74
    static_issue_ns: float = 95
    index_read_ns: float = 380
    """What reading its index tile adds to the issue of a gather or a scatter."""
    load_dispatch_ns: float = 751
    """From the end of the issue until the DMA engines have the descriptors."""
    store_dispatch_ns: float = 566
    static_dispatch_ns: float = 500
    load_flight_ns: float = 293
    """For the last byte to arrive once it has left its DMA engine."""
    store_flight_ns: float = 162
    load_notify_ns: float = 315
    """From there until a waiting engine starts."""
    store_notify_ns: float = 355
    dma_engine_gbps: float = 27.2
    descriptor_ns: float = 17
    """What a descriptor costs its DMA engine beside its bytes."""
    dma_turn_ns: float = 3000
    """How long the DMA engines serve one queue while others wait."""
    hbm_gbps: float = 688
    """Reads and writes of all cores together."""
    hbm_descriptor_ns: float = 0.9
    """What starting a new run of bytes costs the HBM stack."""
    hbm_transpose_share: float = 0.9
    """Of the rate of a copy."""
    sbuf_transpose_share: float = 0.5
    sbuf_add_share: float = 0.5
    hbm_add_share: float = 0.5
    link_dispatch_ns: float = 435
    """From both cores' issue of a `sendrecv` until its data moves."""
    gpsimd_link_ns: float = 615
    """A small `sendrecv` on GpSimd's own DMA, from its start to its completion."""


ASSUMED = frozenset(
    {"vector_accumulator_cycles", "dynamic_offset_cycles", "slow_stride_bytes", "gpsimd_function_rate", "alu_ns"}
    | {"hbm_scalar_ns", "semaphore_ns", "barrier_ns", "core_barrier_ns", "index_read_ns", "dma_turn_ns"}
    | {"hbm_transpose_share", "sbuf_transpose_share", "sbuf_add_share", "hbm_add_share", "fp8_speedup", "psum_ports"}
)
"""The parameters that no public timing backs, even on trn2: they are documented, or guessed by analogy."""

_TRN2 = Parameters()
PARAMETERS: dict[Device, Parameters] = {
    TRN1: replace(
        _TRN2,
        measured=False,
        fp32_transpose_row_cycles=4,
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
    ),
    TRN2: _TRN2,
    TRN3: replace(_TRN2, measured=False, scalar_16bit_rate=0.5, dma_engine_gbps=38.4, hbm_gbps=1115, sbuf_add_share=1),
}
