"""Footprints and hazard tracking, compared with explicit sets of bytes."""

import itertools
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from nki_compiler.passes.analysis.footprints import Coverage, rectangles_in_hbm, rectangles_on_chip
from nki_compiler.passes.analysis.hazards import Hazards, TrackedRectangle
from nki_compiler.target.dtypes import FLOAT16, FLOAT32
from nki_compiler.target.forms import Access

quick = settings(max_examples=150, derandomize=True, deadline=None)
dims = st.lists(st.tuples(st.integers(-9, 24), st.integers(1, 5)), max_size=3).map(tuple)
on_chip = st.builds(
    lambda first, rows, free: Access.of("sbuf", FLOAT16, (rows, *free), first),
    st.integers(0, 5),
    st.tuples(st.integers(1, 3), st.integers(1, 4)),
    dims,
)


def byte_offsets(pattern, size, offset):
    steps = [[step * index * size for index in range(count)] for step, count in pattern]
    return {offset + sum(parts) + byte for parts in itertools.product(*steps) for byte in range(size)}


def cells(access, offset):
    step, count = access.dims[0]
    partitions = range(access.partition, access.partition + step * count, step)
    return set(itertools.product(byte_offsets(access.dims[1:], 2, offset), partitions))


def inside(rectangles):
    return {cell for a, b, c, d in rectangles for cell in itertools.product(range(a, b), range(c, d))}


@quick
@given(on_chip)
def test_rectangles_on_chip_hold_every_byte_and_are_exact_when_few(access):
    assert inside(rectangles_on_chip(access)) >= cells(access, 0)
    if access.free_size <= 16:
        assert inside(rectangles_on_chip(access)) == cells(access, 0)


@quick
@given(dims, st.integers(0, 40), st.sampled_from([4, 24, 32, 96]))
def test_rectangles_in_hbm_hold_every_byte(pattern, element, pitch):
    offset = 4 * (120 + element)
    found = inside(rectangles_in_hbm(Access.of("shared_hbm", FLOAT32, pattern), offset, pitch))
    assert found >= {divmod(byte, pitch) for byte in byte_offsets(pattern, 4, offset)}


def test_neighbouring_columns_of_hbm_do_not_overlap():
    columns = Access.of("shared_hbm", FLOAT32, ((64, 128), (1, 8)))
    assert rectangles_in_hbm(columns, 0, 256) == [(0, 128, 0, 32)]
    assert rectangles_in_hbm(columns, 32, 256) == [(0, 128, 32, 64)]


@quick
@given(st.lists(st.tuples(on_chip, st.integers(110, 130)), min_size=1, max_size=5))
def test_coverage_is_exact(placed):
    coverage, held = Coverage(), set()
    for access, element in placed:
        touched = cells(access, 2 * element)
        assert coverage.covers(access, 2 * element) == (touched <= held)
        assert coverage.overlaps(access, 2 * element) == bool(touched & held)
        coverage.add(access, 2 * element)
        held |= touched


ranges = st.lists(st.integers(0, 6), min_size=2, max_size=2, unique=True).map(sorted)


@quick
@given(st.lists(st.tuples(st.booleans(), ranges, ranges), max_size=14), st.sampled_from([1, 2, 100]))
def test_hazards_are_the_last_writer_and_the_readers_since(accesses, longest_list):
    with mock.patch("nki_compiler.passes.analysis.hazards._MAX_LIST_LENGTH", longest_list):
        compare_with_sets(accesses)


few_ranges = st.sampled_from([(0, 6), (0, 3), (2, 5)])


@quick
@given(st.lists(st.tuples(st.booleans(), few_ranges, few_ranges), max_size=30), st.sampled_from([1, 2, 3, 100]))
def test_a_tracked_rectangle_sees_what_other_accesses_did_to_its_cell(accesses, longest_list):
    with mock.patch("nki_compiler.passes.analysis.hazards._MAX_LIST_LENGTH", longest_list):
        compare_with_sets(accesses, through_rectangles=True)


def compare_with_sets(accesses, through_rectangles=False):
    hazards, writer, readers, rectangles_seen = Hazards(6, 6), {}, {}, {}
    for number, (writes, first, second) in enumerate(accesses):
        touched, found = inside([(*first, *second)]), []
        expected = {writer[cell] for cell in touched if cell in writer}
        if through_rectangles:
            tracked = rectangles_seen.setdefault((first, second), TrackedRectangle(hazards, (*first, *second)))
            (tracked.write if writes else tracked.read)(number, found)
        else:
            (hazards.write if writes else hazards.read)(*first, *second, number, found)
        for cell in touched:
            if writes:
                expected |= readers.pop(cell, set())
                writer[cell] = number
            else:
                readers.setdefault(cell, set()).add(number)
        assert set(found) == expected


def test_only_the_first_whole_read_of_many_slices_depends_on_each_writer():
    hazards, first, second = Hazards(100, 1), [], []
    for number in range(100):
        hazards.write(number, number + 1, 0, 1, number, [])
    hazards.read(0, 100, 0, 1, 100, first)
    hazards.read(0, 100, 0, 1, 101, second)
    assert set(first) - {100} == set(range(100)) and second == [100]
