"""A run limits BLAS to one thread, and leaves the caller's setting as it was."""

import nki.language as nl
import numpy as np
import pytest
from support import compiled, numbers, stored
from threadpoolctl import threadpool_info, threadpool_limits

from nki_compiler.backends.runtime.blas import single_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize("backend", ["machine", "reference"])
def test_the_callers_threads_change_no_bit(backend):
    def kernel(x):
        tile = nl.load(x)
        return stored(nl.copy(nl.matmul(tile[:, 128:256], tile, transpose_x=True)))

    x, results = numbers(128, 512), []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            results.append(compiled(kernel, x).run(x, backend=backend))
            assert blas_threads() <= {threads}
    np.testing.assert_array_equal(*results)


def test_the_limit_holds_until_the_last_of_two_overlapping_runs_ends():
    first, second = single_blas_thread(), single_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in blas_threads() or not blas_threads()
        second.__exit__(None, None, None)
        assert blas_threads() <= {2}
