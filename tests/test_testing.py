"""The assertions that users' own tests import."""

import nki
import nki.isa as nisa
import nki.language as nl
import pytest

from nki_compiler import TensorSpec, check
from nki_compiler.testing import assert_clean, assert_diagnostic


@nki.jit
def copy(x):
    tile = nl.ndarray((4, 8), dtype=x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=x)
    out = nl.ndarray((4, 8), dtype=x.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=out, src=tile)
    return out


GOOD, BAD = TensorSpec((4, 8), "float32"), TensorSpec((4, 9), "float32")


def test_assert_clean():
    assert_clean(copy, GOOD, target="trn1")
    with pytest.raises(AssertionError, match=r"dma_copy\(dst=tile, src=x\)"):
        assert_clean(copy, BAD)


def test_assert_diagnostic():
    (known,) = check(copy, BAD)
    assert assert_diagnostic(copy, BAD, code=known.code, line=known.line) == known
    for spec, wrong in [(GOOD, {}), (BAD, {"line": 1}), (BAD, {"match": "zebra"}), (BAD, {"code": "other"})]:
        with pytest.raises(AssertionError, match="expected"):
            assert_diagnostic(copy, spec, **{"code": known.code, **wrong})
