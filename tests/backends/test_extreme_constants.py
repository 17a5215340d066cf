"""Offsets that overflow 64 bits, and NaNs that differ only in their sign or payload."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, run, stored

import nki_compiler

TABLE = np.arange(64, dtype=np.float32).reshape(4, 16)


@pytest.mark.parametrize("index", [2**58 + 1, 2**62, 2**63 - 1, -(2**58) + 1, -(2**63)])
@pytest.mark.parametrize("is_folded", [False, True])
def test_an_offset_that_overflows_is_skipped(index, is_folded):
    def kernel(table, given):
        offset = nisa.scalar_load(nl.load(given))
        offset = offset * 0 + index if is_folded else offset
        copy, tile = stored(nl.load(table)), nl.full((1, 16), 9.0, nl.float32)
        row = copy.ap([[16, 1], [1, 16]], scalar_offset=offset)
        nisa.dma_copy(tile, row, oob_mode=nisa.oob_mode.skip)
        nisa.dma_copy(row, nl.zeros((1, 16), nl.float32), oob_mode=nisa.oob_mode.skip)
        nisa.dma_copy(copy[3:], tile)
        return copy

    args, expected = (TABLE, np.int64([[index]])), np.vstack([TABLE[:3], np.full((1, 16), 9)])
    np.testing.assert_array_equal(run(kernel, *args), expected)
    np.testing.assert_array_equal(compiled(kernel, *args).run(*args, sanitize=True), expected)


@pytest.mark.parametrize("wrap", [float, np.float32])
def test_nans_keep_their_bits_in_every_form_of_the_program(wrap):
    bits = np.uint32([0x7FC00000, 0xFFC00000, 0xFFFFFFFF, 0x7FC0000E])

    def kernel(x):
        for row, value in enumerate(bits.view(np.float32)):
            nl.store(x[row : row + 1], nl.full((1, 1), wrap(value), nl.float32))
        return x

    program = compiled(kernel, TABLE[:, :1])
    assert "-nan" in program.listing()
    for each in (program, *(nki_compiler.compile_ir(program.ir(dialect)) for dialect in ("nki", "trn"))):
        np.testing.assert_array_equal(each.run(TABLE[:, :1].copy()).view(np.uint32).ravel(), bits)
