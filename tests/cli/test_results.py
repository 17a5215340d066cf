"""How `nkic run` saves, prints and compares results."""

import tracemalloc

import numpy as np
import pytest

from nki_compiler.cli.running.comparison import Tolerance, differences
from nki_compiler.diagnostics import UNKNOWN_SITE


def compared(actual, expected):
    return differences({"y": actual}, [expected], {}, Tolerance(), "NumPy", UNKNOWN_SITE)


@pytest.mark.parametrize("name", ["file", "allow_pickle", "args"])
def test_a_result_is_saved_under_any_name(nkic, name):
    nkic.write("k.py", nkic.imports, f"def k({name}):\n    nl.store({name}, nl.ones((2, 3), nl.float32))")
    nkic(f"run k.py:k -a {name}=f32[2,3] -o out.npz")
    np.testing.assert_array_equal(np.load("out.npz")[name], np.ones((2, 3)))


def test_an_argument_called_result_does_not_hide_the_returned_tensor(nkic):
    source = """
        def k(result, same):
            doubled = scale(result)
            nl.store(result, nl.full((2, 3), 7.0, nl.float32))
            return result if same else doubled
    """
    nkic.write("k.py", nkic.scale, source)
    for same, expected in (False, {"result": 2, "argument.result": 7}), (True, {"result": 7}):
        nkic(f"run k.py:k -a result=np.ones((2,3),np.float32) -a same={same} -o out.npz")
        assert {name: array[0, 0] for name, array in np.load("out.npz").items()} == expected


@pytest.mark.parametrize("module", ["numpy", "torch"])
@pytest.mark.parametrize("views", ["x, x", "x[:3], x[1:]", "x[:, ::2], x"])
def test_arguments_that_share_memory_keep_their_writes_beside_a_reference(nkic, views, module):
    library = pytest.importorskip(module)
    source = f"""
        import {module}
        def k(a, b):
            nl.store(a[:1], nl.full((1, a.shape[1]), 1.0, nl.float32))
            nl.store(b[1:2], nl.full((1, b.shape[1]), 2.0, nl.float32))
        def right(a, b):
            a[0], b[1] = 1, 2
        def wrong(a, b):
            a[0] = 1
        x = {module}.asarray(np.full((4, 4), np.nan, np.float32))
    """
    nkic.write("k.py", nkic.imports, source)
    nkic.write("nkic.toml", f'[[case]]\nkernel = "k.py:k"\ninputs = "{views}"\nexpect = "right"')
    nkic("run k.py:k -o out.npz")
    a, b = eval(views, {"x": library.asarray(np.full((4, 4), np.nan, np.float32))})
    a[0], b[1] = 1, 2
    np.testing.assert_equal(dict(np.load("out.npz")), {"a": np.asarray(a), "b": np.asarray(b)})
    assert "wrong-result" in nkic("run k.py:k --expect wrong", 1).stderr


def test_a_large_result_is_printed_by_its_edges(nkic):
    x = np.arange(5 * 200, dtype=np.float32).reshape(200, 5)
    np.save("x.npy", x)
    nkic.write("k.py", nkic.scale)
    assert np.array2string(x * 2, threshold=0) in nkic("run k.py -a x=x.npy").stdout


def test_a_faulty_reference_is_blamed(nkic):
    nkic.write("k.py", nkic.scale)
    nkic.write("r.py", "def broken(x):\n    return x[99]\ndef forgetful(x):\n    x * 2")
    said = nkic("run k.py -a x=f32[4,8] --expect r.py:broken", 1).stderr
    assert "function `broken` raised IndexError" in said and "r.py:2" in said
    assert "returns nothing" in nkic("run k.py -a x=f32[4,8] --expect r.py:forgetful", 2).stderr


@pytest.mark.parametrize("order", ["C", "F"])
def test_differences_far_apart_in_a_large_result(order):
    actual = np.ones((700, 300), np.float32)
    expected = np.array(actual, order=order)
    expected[3, 250], expected[400, 7], expected[699, 100] = 2, np.nan, 5
    (found,) = compared(actual, expected)
    assert "3 of 210,000 elements, all within [3:700, 7:251]" in found.message
    assert [line.split(" is ")[0] for line in found.notes[0].splitlines()[1:]] == [
        "y[400, 7]",
        "y[699, 100]",
        "y[3, 250]",
    ]


def test_scalars_and_integers_that_float64_would_round():
    assert "y[] is 1.0, expected 2.0" in compared(np.array(1, np.float32), np.array(2.0))[0].notes[0]
    assert compared(np.array([2**60]), np.array([2**60 + 1]))


def test_a_comparison_needs_less_memory_than_one_result():
    actual = np.ones(1 << 23, np.float32)
    expected = actual.copy()
    expected[::16] = 2
    tracemalloc.start()
    found, (_, peak) = compared(actual, expected), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found and peak < actual.nbytes


@pytest.mark.parametrize(
    "words", ["k.py -a x=np.ones(2**50)", "k.py:greedy -a x=f32[4,8]", "k.py -a x=f32[4,8] --expect greedy", "top.py"]
)
def test_a_lack_of_memory_is_named(nkic, words):
    nkic.write("k.py", nkic.scale, "def greedy(x):\n    np.ones(2**50)")
    nkic.write("top.py", nkic.imports, "np.ones(2**50)")
    assert "error[out-of-host-memory]" in nkic(f"run {words}", 1).stderr


@pytest.mark.parametrize("saved, typed", [("cafe\u0301", "caf\u00e9"), ("caf\u00e9", "cafe\u0301")])
def test_a_case_is_found_however_its_accents_are_encoded(nkic, saved, typed):
    nkic.write("k.py", nkic.scale)
    nkic.write("nkic.toml", f'[[case]]\nname = "{saved}"\nkernel = "k.py"\nargs = {{ x = "f32[3,5]" }}')
    assert "float32[3,5]" in nkic(f"run k.py --case {typed}").stdout
