"""Messages refer to a tensor by its variable name in the kernel."""

import nki.isa as nisa
import nki.language as nl
import pytest
from support import counting

import nki_compiler


def fetched(source):
    scratch = nl.load(source)
    nisa.tensor_scalar(scratch, scratch, nl.add, 1.0)
    return scratch


def clear_badly(target):
    nisa.memset(target[1:2], 0.0)


def in_a_tuple(x):
    _, größe = x, nl.load(x)
    nisa.memset(größe[1:2], 0.0)


def through_a_helper(x):
    queries = fetched(x)
    clear_badly(queries)


def appended(x):
    keys = []
    keys.append(
        fetched(x),
    )
    clear_badly(keys[0])


def inside_a_helper(x):
    def prepared():
        inner = nl.load(x)
        nisa.memset(inner[1:2], 0.0)
        return inner

    outer = prepared()
    nl.store(x, outer)


def unnamed(x):
    nisa.memset(nl.load(x)[1:2], 0.0)


@pytest.mark.parametrize(
    "body, name",
    [
        (in_a_tuple, "`größe`"),
        (through_a_helper, "`queries`"),
        (appended, "`keys`"),
        (inside_a_helper, "`inner`"),
        (unnamed, f"<tile at test_naming.py:{unnamed.__code__.co_firstlineno + 1}>"),
    ],
)
def test_the_name_is_the_one_in_use_where_the_error_is(body, name):
    (error,) = nki_compiler.check(lambda x: body(x) or x, counting(4, 4))
    assert f"dst {name} starts at partition 1" in error.message


def test_the_tracer_uses_the_same_name():
    def kernel(x):
        values = fetched(x)
        values.reshape((2, 8))

    (error,) = nki_compiler.check(kernel, counting(4, 4))
    assert error.message == "cannot reshape dim 0 of `values` (4, 4), which walks the partitions"


def test_a_spill_tells_apart_the_tiles_of_one_helper():
    def kernel(x):
        early, late = fetched(x), fetched(x)
        nl.store(x, early)
        nl.store(x, late)

    (warning,) = nki_compiler.check(kernel, nki_compiler.TensorSpec((128, 30000), "float32"))
    assert "spilling `early`" in warning.message and any("`late`" in note for note in warning.notes)
