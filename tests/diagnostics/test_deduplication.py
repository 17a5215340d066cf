"""Duplicate diagnostics are merged, and keep the calls that led to them."""

import nki.isa as nisa
import nki.language as nl
from support import counting

import nki_compiler
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.diagnostics.text import render_text

X = counting(64, 4)


def clear(target, row):
    nisa.memset(target[row], 0.0)


def place(kernel, line):
    return f"test_deduplication.py:{kernel.__code__.co_firstlineno + line}"


def test_an_unrolled_loop_gives_one_error_whatever_its_values():
    def kernel(x):
        held = nl.load(x)
        for trip in range(1000):
            clear(held, 1 + trip % 31)
        return x

    (error,) = nki_compiler.check(kernel, X)
    assert f"called from {place(kernel, 3)}" in error.notes
    assert render_text(error).count("called from") == 1


def test_a_faulty_helper_gives_one_error_that_lists_its_callers():
    def kernel(x):
        left, right = nl.load(x), nl.load(x)
        clear(left, 5)
        clear(left, 5)
        clear(right, 5)
        return x

    (error,) = nki_compiler.check(kernel, X)
    assert error.notes[-2] == f"also when called from {place(kernel, 3)}"
    assert error.notes[-1].startswith(f"also when called from {place(kernel, 4)}: memset: dst `right`")


def test_callers_that_go_wrong_in_different_ways_each_get_their_error():
    def kernel(x):
        clear(nl.load(x), 5)
        clear(nl.load(x), 32)
        clear(nl.load(x), 40)
        return x

    found = nki_compiler.check(kernel, X)
    assert [error.notes[-2] for error in found] == [f"called from {place(kernel, line)}" for line in (1, 3)]


def test_a_warning_with_one_cause_is_given_once_a_file_and_names_the_other_lines():
    def kernel(x):
        held = nl.load(x)
        nisa.dma_copy(x, held, dge_mode=3)  # nkic: ignore[raw-enum-value]
        nisa.dma_copy(x, held, dge_mode=3)
        nisa.dma_copy(x, held, dge_mode=3)
        nisa.dma_copy(x, held, dge_mode=3)
        return x

    start = kernel.__code__.co_firstlineno
    (warning,) = without_ignored(nki_compiler.check(kernel, X))
    assert warning.line == start + 3
    assert warning.notes[0] == f"this warning also applies to lines {start + 4}, {start + 5} of the file"


def test_integer_columns_in_a_helper_with_many_callers_give_one_warning():
    def doubled(column):
        return nl.add(column, column)

    def kernel(x):
        column = nl.zeros((4, 1), nl.uint32)
        doubled(doubled(column))
        nl.multiply(column, column)
        return x

    (warning,) = nki_compiler.check(kernel, X)
    assert warning.code == "column-dtype"
    assert warning.notes[0] == f"this warning also applies to line {kernel.__code__.co_firstlineno + 3} of the file"
