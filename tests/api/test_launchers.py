"""`nki.simulate` with options, and the older launchers."""

import pickle

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting, stored

from nki_compiler import DeviceError

X = counting(4, 8)


def scaled(x, factor=2.0):
    return stored(nl.multiply(nl.load(x), factor))


def test_a_kernel_has_its_function_as_func():
    assert nki.jit(scaled).func is scaled and nki.jit(scaled)[2].func is scaled


@pytest.mark.filterwarnings("ignore::nki_compiler.KernelWarning")
def test_simulate_takes_a_target_and_the_sanitizer():
    def kernel():
        return nl.ndarray((1, int(nisa.get_nc_version())), nl.float32, nl.shared_hbm)

    with pytest.raises(DeviceError, match="unwritten-output"):
        nki.simulate(kernel, sanitize=True)()
    assert nki.simulate(kernel, target="trn3")().shape == (1, 4)
    assert nki.simulate(kernel)().shape == (1, 3)


def test_a_simulated_function_pickles_for_a_process_pool():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(nki.simulate(scaled, sanitize=True)))(X), 2 * X)


@pytest.mark.parametrize("kernel", [scaled, nki.jit(scaled)])
def test_each_launcher_gives_the_results(kernel):
    results = [
        nki.simulate_kernel(kernel, X, factor=3.0),
        nki.baremetal(kernel)(X, 3.0),
        nki.baremetal(save_neff_name="file.neff")(kernel)[2](X, 3.0),
        nki.benchmark(kernel)(X, 3.0),
        nki.simulate(lambda x: nki.benchmark(kernel)(x, 3.0))(X),
    ]
    for result in results:
        np.testing.assert_array_equal(result, 3 * X)


@pytest.mark.parametrize("lnc", [1, 2])
def test_a_benchmark_reports_the_estimate_and_says_so(lnc, capsys):
    bench = nki.benchmark(warmup=2, iters=10)(scaled)
    assert bench.benchmark_result is None
    bench[lnc](X)
    expected_us = compiled(scaled, X, lnc=lnc).profile().time_ns / 1000
    assert bench.benchmark_result.nc_latency.get_latency_percentile(99) == expected_us
    assert "estimate, not a measurement" in capsys.readouterr().err
