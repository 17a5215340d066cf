"""Under the parser front end, a kernel's source must stay within the parser's subset of Python."""

import linecache

import nki
import nki.language as nl
import numpy as np
import pytest
from support import codes, counting, run, stored

import nki_compiler

ROWS = counting(2, 4)


def comprehension(x):
    rows = [nl.load(x[i : i + 1]) for i in range(2)]  # here
    return stored(nl.add(rows[0], rows[1]))


def raises(x):
    if x.shape[0] > 128:
        raise ValueError("too tall")  # here
    return stored(nl.load(x))


def keyword_only(x, *, scale=2.0):  # here
    return stored(nl.multiply(nl.load(x), scale))


def calls_inner_function(x):
    def fetch():
        return nl.load(x)

    return stored(fetch())  # here


def unpacks(x):
    for start, stop in ((0, 1), (1, 2)):  # here
        nl.store(x[start:stop], nl.zeros((1, 4), x.dtype))


def row_numbers():
    yield 0  # here


def uses_generator(x):
    for row in row_numbers():
        nl.store(x[row : row + 1], nl.zeros((1, 4), x.dtype))


def generator_expression(x):
    return stored(nl.multiply(nl.load(x), sum(n for n in x.shape)))  # here


def anonymous_body(x):
    nl.fori_loop(0, 2, lambda i: nl.store(x[nl.ds(i, 1)], nl.zeros((1, 4), x.dtype)))  # here


def tries(x):
    try:  # here
        return stored(nl.load(x))
    except ValueError:
        return x


def imports(x):
    import math  # here

    return stored(nl.multiply(nl.load(x), math.pi))


def expands_sequence(x):
    return stored(nl.load(x.reshape((*x.shape, 1))))  # here


def expands_mapping(x):
    options = {"dtype": x.dtype}
    return stored(nl.load(x, **options))  # here


def scaler(scale):
    def kernel(x):
        return stored(nl.multiply(nl.load(x), scale))  # here

    return kernel


@nki.jit
def decorated(x):
    return raises(x)


def refers_without_calling(x):
    if x.shape[0] == 0:
        return decorated(refers_without_calling(x))
    return stored(nl.load(x))


@pytest.mark.parametrize(
    "kernel, code, says",
    [
        (comprehension, "parser-syntax", "a list comprehension"),
        (raises, "parser-syntax", "`raise`"),
        (keyword_only, "parser-syntax", "`scale`"),
        (calls_inner_function, "parser-syntax", "`fetch`"),
        (unpacks, "parser-syntax", "`for` target"),
        (uses_generator, "parser-syntax", "`yield`"),
        (refers_without_calling, "parser-syntax", "`raise`"),
        (generator_expression, "parser-syntax", "a generator expression"),
        (anonymous_body, "parser-reported-syntax", "`lambda`"),
        (expands_sequence, "parser-reported-syntax", "`*`"),
        (expands_mapping, "parser-syntax", "`**`"),
        (scaler(2.0), "parser-closure", "`scale`"),
        (tries, "parser-syntax", "`try`"),
        (imports, "parser-reported-syntax", "`import`"),
    ],
)
def test_refused_syntax_is_located_under_the_parser_alone(kernel, code, says):
    (found,) = nki_compiler.check(nki.jit(kernel), ROWS, frontend="parser")
    assert found.code == code and says in found.message
    assert linecache.getline(found.file, found.line).endswith("# here\n")
    assert codes(kernel, ROWS, frontend="tracer") == []


def fetch(x, scale=2.0):
    assert x.shape[0] <= 128
    return nl.multiply(nl.load(x), scale)


def test_the_forms_that_the_help_lines_name_are_accepted():
    def kernel(x):
        def body(i):
            nl.store(x[nl.ds(i, 1)], fetch(x[nl.ds(i, 1)], scale=3.0))

        raises = []  # A local name hides the global function.
        for i in range(2):
            raises.append(fetch(x[i : i + 1]))
        for span in ((0, 1), (1, 2)):
            nl.store(x[span[0] : span[1]], raises[span[0]])
        nl.fori_loop(0, 2, body)
        return stored(nl.add(raises[0], raises[1]))

    assert codes(kernel, ROWS, frontend="parser") == []


def test_an_allowed_kernel_still_runs():
    result = run(comprehension, ROWS, frontend="parser", allow=["parser-syntax"])
    np.testing.assert_array_equal(result[0], ROWS.sum(axis=0))
