"""From a wrong number to its line: the lines that a mismatch names, and `nkic run --capture`."""

import tracemalloc

import numpy as np
import pytest

# Line 10 stores the rows that are right, and line 11 those that are wrong.
HALVES = """
@nki.jit
def halves(x):
    out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    tile = nl.load(x)
    for _ in range(2):
        nl.fori_loop(0, 2, lambda i: nisa.tensor_scalar(tile, tile, nl.add, 1.0))
    nl.store(out, tile)
    nl.store(out[3:4], nl.load(x[3:4]))
    return out

def plus_four(x):
    return x + 4

def nearly(x):
    return np.vstack([x[:3] + 4, x[3:]])
"""
RUN = "run k.py -a x=np.zeros((4,8),np.float32)"


@pytest.fixture(autouse=True)
def kernel(nkic):
    nkic.write("k.py", nkic.imports, HALVES)


@pytest.mark.parametrize("options", ["", "--sanitize", "--lnc 2", "--ranks 2", "-O2"])
def test_a_mismatch_names_the_line_that_wrote_it(nkic, options):
    said = nkic(f"{RUN} --expect k.py:plus_four {options}", 1).stderr
    assert "k.py:11:5" in said and f"k.py:11 wrote {16 if 'ranks' in options else 8}, starting at result[" in said
    assert "k.py:10 wrote" not in said
    assert ("--sanitize" in said) == (options != "--sanitize")


def test_a_wrong_shape_does_not_advise_the_sanitizer(nkic):
    nkic.write("r.py", "def first_row(x):\n    return x[:1]")
    said = nkic(f"{RUN} --expect r.py:first_row", 1).stderr
    assert "return the same shape from both" in said and "--sanitize" not in said


def test_nkic_test_names_the_line_and_does_not_advise_the_sanitizer(nkic):
    nkic.write("nkic.toml", '[[case]]\nkernel = "k.py:halves"\nargs = { x = "f32[4,8]" }\nexpect = "k.py:plus_four"')
    said = nkic("test", 1).stderr
    assert "k.py:11 wrote 8, starting at result[3, 0]" in said and "--sanitize" not in said


def test_an_argument_with_elements_that_nothing_wrote(nkic):
    source = "def k(x):\n    nl.store(x[0:1], nl.add(nl.load(x[0:1]), 2.0))\ndef r(x):\n    x += 1"
    nkic.write("a.py", nkic.imports, source)
    said = nkic("run a.py:k -a x=f32[4,8] --expect a.py:r", 1).stderr
    assert "no line wrote 24, starting at x[1, 0]" in said and "a.py:4 wrote 8, starting at x[0, 0]" in said


def test_a_large_wrong_result_is_blamed_in_little_memory(nkic):
    source = """
        def k(x):
            out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
            nisa.dma_copy(out, x)
            nisa.dma_copy(out[1000:, ::2], x[1000:, ::2])
            return out
        def r(x):
            return x + 1
    """
    nkic.write("a.py", nkic.imports, source)
    tracemalloc.start()
    said = nkic("run a.py:k -a x=f32[2048,4096] --expect a.py:r", 1).stderr
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert f"a.py:7 wrote {1048 * 2048:,}, starting at result[1000, 0]" in said
    assert peak < 6 * 4 * 2048 * 4096


def test_a_match_prints_no_array(nkic):
    done = nkic(f"{RUN} --expect k.py:nearly")
    assert done.stdout == "result: float32[4,8]\n" and done.stderr.endswith("ok: the results match `k.py:nearly`\n")


def test_capture_prints_and_saves_by_trip(nkic):
    assert "line9.core0.trip1.tile.0: float32[4,8]\n[[2. 2." in nkic(f"{RUN} --capture 9").stdout
    nkic(f"{RUN} --capture k.py:9 -o values.npz")
    saved = np.load("values.npz")
    assert [(name, saved[name][0, 0]) for name in saved] == [
        (f"line9.core0.trip{trip}.tile.{repeat}", 1 + trip + 2 * repeat) for repeat in (0, 1) for trip in (0, 1)
    ]


def test_capture_refuses_what_is_not_a_line_that_writes(nkic):
    assert "line 6 of k.py writes nothing; nearby lines that do: 7, 9, 10, 11" in nkic(f"{RUN} --capture 6", 2).stderr
    assert "no line of other.py" in nkic(f"{RUN} --capture other.py:9", 2).stderr
    assert "LINE or FILE:LINE" in nkic(f"{RUN} --capture tile", 2).stderr


def test_capture_gives_the_values_before_a_fault(nkic):
    source = (
        "def k(n):\n    count = nisa.scalar_load(n)\n    nl.fori_loop(0, 1 // count, lambda i: nl.store(n, nl.load(n)))"
    )
    nkic.write("f.py", nkic.imports, source)
    done = nkic("run f.py:k -a n=np.zeros((1,1),np.int32) --capture 4", 1)
    assert "line4.core0.count" in done.stdout and "division-by-zero" in done.stderr
