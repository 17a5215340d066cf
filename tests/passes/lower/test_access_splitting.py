"""The chunks of split access patterns pair up the same elements as the original patterns."""

from itertools import product
from math import prod

from hypothesis import given, settings
from hypothesis import strategies as st

from nki_compiler.passes.lower.access_splitting import coordinates, split_consecutively, split_into_fewest
from nki_compiler.target.forms import merge_dims


def offsets(dims, first=0):
    return [first + sum(moves) for moves in product(*([step * n for n in range(count)] for step, count in dims))]


@st.composite
def two_patterns(draw):
    """Patterns of one size, whose shapes need have no common refinement."""
    factors = draw(st.lists(st.sampled_from([1, 2, 2, 3, 5]), min_size=2, max_size=5))

    def pattern():
        order = draw(st.permutations(factors))
        joined = draw(st.integers(1, len(order)))
        return tuple((draw(st.integers(-50, 200)), count) for count in [prod(order[:joined]), *order[joined:]][::-1])

    return pattern(), pattern()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(two_patterns(), st.integers(1, 3))
def test_chunks_fit_and_pair_the_same_elements(patterns, rank):
    def fits(parts):
        return all(len(merge_dims(dims)) <= rank for dims in parts)

    pairs = []
    for start, parts in split_into_fewest(patterns, fits, [(), ()]):
        firsts = [sum(n * step for n, (step, _) in zip(coordinates(dims, start), dims)) for dims in patterns]
        assert fits(parts)
        pairs += zip(*map(offsets, parts, firsts), strict=True)
    assert sorted(pairs) == sorted(zip(*map(offsets, patterns)))


def test_the_shortest_axis_is_unrolled():
    patterns = (((1000, 128), (100, 2), (10, 5)), ((1, 1280),))
    assert len(split_into_fewest(patterns, lambda parts: len(merge_dims(parts[0])) <= 2, [(), ()])) == 2


def test_rows_that_must_stay_whole():
    patterns = (((100, 4), (10, 3)), ((1, 12),))
    assert [chunk.start for chunk in split_consecutively(patterns, lambda p: p[1][0][1] <= 4, unit=3)] == [0, 3, 6, 9]
    assert split_consecutively(patterns, lambda p: p[1][0][1] <= 2, unit=3) is None
