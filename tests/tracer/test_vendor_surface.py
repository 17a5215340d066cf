"""Details of the vendor's package that public projects rely on."""

import subprocess
import sys

import nki.language as nl
import numpy as np
from support import counting, run, stored


def test_an_argument_is_in_hbm_and_in_shared_hbm():
    def kernel(x):
        assert x.buffer == nl.hbm == x[:2].buffer == nl.shared_hbm and not x.buffer != nl.hbm  # noqa: SIM202
        assert x.buffer != nl.sbuf and x.buffer.name == "shared_hbm" and x.buffer in {nl.shared_hbm}
        result = nl.ndarray(x.shape, x.dtype, buffer=x.buffer)
        assert result.buffer is nl.shared_hbm and result.buffer != nl.hbm
        nl.store(result, nl.load(x))
        return result

    np.testing.assert_array_equal(run(kernel, counting(4, 8)), counting(4, 8))


def test_a_range_indexes_like_a_slice():
    def kernel(x):
        return stored(nl.load(x[nl.affine_range(1, 3), nl.affine_range(0, 8, 2)]))

    np.testing.assert_array_equal(run(kernel, counting(4, 8)), counting(4, 8)[1:3, ::2])


def test_numpy_knows_the_narrow_floats_before_ml_dtypes_is_loaded():
    code = """if True:
        import sys, numpy as np, nki.language as nl, nki_compiler
        nki_compiler.compile(lambda: nl.ndarray((1, 1), nl.bfloat16, nl.shared_hbm))
        assert "ml_dtypes" not in sys.modules
        assert float(np.full(1, 257, np.float32).astype(nl.bfloat16)[0]) == 256
        assert np.zeros(1, nl.float8_e4m3).itemsize == 1
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
