"""Minimized regression tests for the bugs that generated and mutated kernels have found."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
import support

import nki_compiler

X = support.counting(4, 4)


def first_row(x):
    return support.stored(nl.load(x[0:1]))


def test_a_dma_of_no_rows_can_be_timed():
    def kernel(x, count):
        tile, rows = nl.zeros((4, 4), nl.float32), nisa.register_alloc()
        nisa.register_load(rows, count)
        nisa.dma_copy(dst=tile.ap([[4, rows], [1, 4]]), src=x.ap([[4, rows], [1, 4]]))
        return support.stored(tile)

    np.testing.assert_array_equal(support.run(kernel, X, support.one(0)), np.zeros((4, 4)))
    program = support.compiled(kernel, X, support.one(0))
    assert 0 < program.profile(X, support.one(0)).time_ns <= program.profile(X, support.one(4)).time_ns


def test_a_pattern_at_a_run_time_offset_must_fit_an_address():
    def kernel(x, at):
        return support.stored(nl.load(x.ap([[2**70, 2], [1, 4]], scalar_offset=nisa.scalar_load(at))))

    assert "dynamic-access" in support.codes(kernel, X, support.one(0))


def test_the_unused_rows_of_a_tall_tile_take_no_room():
    def kernel(x):
        tile = support.tile(2**32, 4)[0:4]
        nisa.dma_copy(dst=tile, src=x)
        return support.stored(tile)

    np.testing.assert_array_equal(support.run(kernel, X), X)


def test_two_arguments_of_one_name_stay_apart():
    text = support.compiled(lambda x, y: first_row(y), X, X).ir("nki").replace('name "y"', 'name "x"')
    program = nki_compiler.compile_ir(text)
    assert len(program.arguments) == 2
    np.testing.assert_array_equal(program.run(X, X + 1), X[0:1] + 1)


def test_a_core_needs_its_return():
    lines = support.compiled(first_row, X).ir("nki").splitlines()
    text = "\n".join(line for line in lines if "nki.return" not in line)
    assert [diagnostic.code for diagnostic in nki_compiler.check_ir(text)] == ["malformed-ir"]


def test_an_operand_outside_its_tensor_never_reaches_the_machine():
    text = support.compiled(first_row, X).ir("trn").replace("sbuf f32[1, 4]", "sbuf f32[1, 2]")
    with pytest.raises(nki_compiler.CompileError, match="trn-address"):
        nki_compiler.compile_ir(text)
