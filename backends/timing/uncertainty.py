"""The range in which a device's time is likely to lie, given the estimate. docs/timing.md has the method."""

from __future__ import annotations

from nki_compiler.backends.timing.critical import BANDWIDTH, COMPUTE, DMA_ISSUE, LATENCY

DEVICE_OVER_ESTIMATE = {
    COMPUTE: (0.86, 1.22),
    BANDWIDTH: (0.89, 1.15),
    DMA_ISSUE: (0.88, 1.25),
    LATENCY: (0.94, 1.18),
}
"""For each bound, the 5th and 95th percentiles of the device's time over the estimate, on other authors' kernels."""
ASSUMED_OVER_ESTIMATE = (0.75, 1.5)
"""The factors by which assumed costs may be off. They are a judgement, since nothing has measured those costs."""


def likely_range(time_ns: float, bound: str, assumed_share: float) -> tuple[float, float]:
    """The least and the greatest likely time, if `assumed_share` of the critical path rests on assumed costs."""
    low, high = (
        time_ns * measured * (1 + assumed_share * (assumed - 1))
        for measured, assumed in zip(DEVICE_OVER_ESTIMATE[bound], ASSUMED_OVER_ESTIMATE)
    )
    return low, high
