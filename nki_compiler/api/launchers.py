"""`nki.baremetal`, `nki.benchmark` and `nki.simulate_kernel`: older ways to launch a kernel, which simulate it here."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from nki_compiler.api.kernel import Kernel, jit, simulate
from nki_compiler.api.simulation_options import simulating_with

if TYPE_CHECKING:
    from nki_compiler.api.program import Program


def simulate_kernel(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Simulate one call, as `nki.simulate(kernel)(*args, **kwargs)` does."""
    return simulate(kernel)(*args, **kwargs)


class SimulatedKernel(Kernel):
    """A kernel whose direct calls are simulated, with or without NKI_SIMULATOR=1."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return simulate(self)(*args, **kwargs)


class EstimatedLatency(NamedTuple):
    """The time that nkic estimates for a call. There is no spread, so every percentile is the same."""

    time_us: float

    def get_latency_percentile(self, percentile: float) -> float:
        """The estimate, in microseconds."""
        return self.time_us


class BenchmarkResult(NamedTuple):
    nc_latency: EstimatedLatency


class BenchmarkedKernel(SimulatedKernel):
    """A kernel that estimates the time of each call, prints it on stderr and keeps it in `benchmark_result`."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._results: list[BenchmarkResult] = []

    def __getitem__(self, lnc: int) -> Kernel:
        kernel = super().__getitem__(lnc)
        vars(kernel)["_results"] = self._results  # after `bench[2](x)`, the caller reads `bench.benchmark_result`
        return kernel

    @property
    def benchmark_result(self) -> BenchmarkResult | None:
        """The result of the latest call, or None before the first."""
        return self._results[0] if self._results else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with simulating_with(self._estimate):
            return super().__call__(*args, **kwargs)

    def _estimate(self, program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        time_us = program.profile(*args, kwargs=kwargs).time_ns / 1e3
        self._results[:] = [BenchmarkResult(EstimatedLatency(time_us))]
        print(
            f"nki.benchmark: {program.name} takes {time_us:,.2f} us on {program.target}; "
            "this is nkic's estimate, not a measurement",
            file=sys.stderr,
        )


def baremetal(kernel: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Return the kernel, with its direct calls simulated. Use it as `baremetal(kernel)` or `baremetal(...)(kernel)`.

    The keywords configure the vendor's compiler and runtime, and have no effect here. No NEFF file is saved.
    """
    return _convert(SimulatedKernel, kernel)


def benchmark(kernel: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `baremetal`, and each call also reports nkic's estimate of its time.

    After a call, `benchmark_result.nc_latency.get_latency_percentile(p)` gives the estimate in microseconds.
    """
    return _convert(BenchmarkedKernel, kernel)


def _convert(kind: type[Kernel], kernel: Callable[..., Any] | None) -> Any:
    if kernel is None:
        return functools.partial(_convert, kind)
    marked = jit(kernel)
    return kind(marked.function, marked.lnc, marked.edges)
