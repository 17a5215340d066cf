"""Random number instructions.

The device's generator is not public, so this one gives only the same guarantees: each lane has its own state, and equal
states give equal values. It is SplitMix64, which is counter-based and so needs no loop: the last word of a state counts
the values drawn, and the other words form the key.
"""

from __future__ import annotations

import numpy as np

from nki_compiler.backends.semantics.accumulators import lanes_of
from nki_compiler.backends.semantics.operands import BITS, Builder, Function, cast_reader, cast_writer, reader, writer
from nki_compiler.backends.semantics.state import LANES, Array, CoreState
from nki_compiler.target.devices import GENERATOR_WORDS
from nki_compiler.target.forms import Form

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mix(values: Array) -> Array:
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: Array = values ^ (values >> 31)
    return mixed


def _seeded(engine: str, seed: int) -> Array:
    counts = np.arange(1, 1 + LANES * GENERATOR_WORDS[engine], dtype=np.uint64).reshape(LANES, -1)
    return _mix(_mix(np.array([seed], np.uint64)) + counts * _GOLDEN).astype(np.uint32)


def _states(state: CoreState, form: Form) -> Array:
    """The states of the lanes that a form uses, as a view."""
    if form.engine not in state.generators:
        state.generators[form.engine] = _seeded(form.engine, 0)
    return state.generators[form.engine][lanes_of(form)]


def _draw(state: CoreState, form: Form) -> Array:
    """32 random bits for each element of `dst`."""
    words, count = _states(state, form), form["dst"].free_size
    salts = np.arange(1, words.shape[1], dtype=np.uint64) << 32
    keys = _mix(words[:, :-1] + salts).sum(axis=1, keepdims=True)
    counters = words[:, -1:] + np.arange(count, dtype=np.uint32)
    words[:, -1] += count
    return (_mix(keys + counters * _GOLDEN) >> 32).astype(np.uint32)


def _uniform(state: CoreState, form: Form) -> Array:
    """A uniform float32 value in [0, 1) for each element of `dst`."""
    return (_draw(state, form) >> 8).astype(np.float32) * np.float32(2**-24)


def rng(form: Form) -> Function:
    write = writer(form, "dst", BITS)
    return lambda state, *views: write(views, _draw(state, form))


def rand2(form: Form) -> Function:
    read_low, read_high, write = reader(form, "min"), reader(form, "max"), writer(form)

    def run(state: CoreState, *views: Array) -> None:
        low, high = read_low(views).astype(np.float64), read_high(views)
        write(views, (low + (high - low) * _uniform(state, form)).astype(np.float32))

    return run


def dropout(form: Form) -> Function:
    data, probability, write = cast_reader(form, "data"), reader(form, "prob"), cast_writer(form)
    zero = np.zeros((), form["data"].dtype.numpy)
    return lambda state, *views: write(views, np.where(_uniform(state, form) < probability(views), zero, data(views)))


def set_rng_seed(form: Form) -> Function:
    read = reader(form, "src_seeds", BITS)

    def run(state: CoreState, *views: Array) -> None:
        state.generators[form.engine] = _seeded(form.engine, read(views).item())

    return run


def rand_set_state(form: Form) -> Function:
    read = reader(form, "src_seeds", BITS)
    return lambda state, *views: np.copyto(_states(state, form), read(views))


def rand_get_state(form: Form) -> Function:
    write = writer(form, "dst", BITS)
    return lambda state, *views: write(views, _states(state, form))


SEMANTICS: dict[str, Builder] = {
    builder.__name__: builder for builder in (rng, rand2, dropout, set_rng_seed, rand_set_state, rand_get_state)
}
