"""PSUM allocation when the live tiles need more than 8 whole banks."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import codes, compiled, counting, run, stored, stored_psum, tile

import nki_compiler
from nki_compiler.dialects import trn
from nki_compiler.passes.verify_trn import check_trn

X = counting(16, 1200) % 11


def product(index, rows, columns, depth=slice(None)):
    return X[depth, index : index + rows].T @ X[depth, 2 * index : 2 * index + columns]


def multiply(total, data, index, depth=slice(None), **options):
    rows, columns = total.shape
    left, right = data[depth, index : index + rows], data[depth, 2 * index : 2 * index + columns]
    nisa.nc_matmul(total, left, right, **options)


def sums(x, shapes, interleaved):
    """Each result is the sum of two products. All are computed before the first is read."""
    data, totals = nl.load(x), [tile(*shape, buffer=nl.psum) for shape in shapes]
    steps = [(index, step) for index in range(len(shapes)) for step in range(2)]
    for index, _ in sorted(steps, key=lambda step: step[1]) if interleaved else steps:
        multiply(totals[index], data, index)
    return [stored_psum(total) for total in totals]


def psum_tensors(program):
    return [tensor for tensor in trn.cores_of(program.module)[0].tensors if tensor.buffer.memory == "psum"]


def check_sums(shapes, interleaved, warnings, **options):
    program = compiled(sums, X, shapes, interleaved, **options)
    assert [each.code for each in program.diagnostics] == warnings and check_trn(program.module) == []
    results = run(sums, X, shapes, interleaved, **options)
    for index, (result, checked) in enumerate(zip(results, program.run(X, sanitize=True), strict=True)):
        np.testing.assert_array_equal(result, 2 * product(index, *shapes[index]))
        np.testing.assert_array_equal(checked, result)
    return psum_tensors(program)


def test_small_finished_products_share_banks_by_bytes():
    tensors = check_sums([(128, 128)] * 32, False, [])
    assert sorted((each.partition, each.address) for each in tensors) == [(0, 512 * index) for index in range(32)]


def test_no_tile_crosses_a_bank():
    tensors = check_sums([(128, 200)] * 10 + [(128, 100)] * 6, False, [])
    assert all(each.address % 2048 + each.buffer.bytes <= 2048 for each in tensors)


@pytest.mark.parametrize(("rows", "count", "target"), [(1, 32, "trn2"), (64, 16, "trn3"), (1, 16, "trn1")])
def test_open_accumulations_share_banks_by_partitions(rows, count, target):
    tensors = check_sums([(rows, 512)] * count, True, [], target=target)
    assert len({(each.partition, each.address) for each in tensors}) == count


def test_open_accumulations_avoid_the_same_partitions_of_a_bank():
    tensors = check_sums([(1, 128)] * 16, True, [])
    assert len({(each.partition, each.address // 2048) for each in tensors}) == 16


def test_open_accumulations_share_partitions_only_with_a_warning():
    check_sums([(128, 128)] * 16, True, ["accumulate-interleaved"])
    check_sums([(128, 128)] * 8, True, [])  # As many open sums as the help allows.


def test_the_scheduler_keeps_apart_the_groups_of_one_bank():
    def kernel(x):
        totals = [tile(128, 64, buffer=nl.psum) for _ in range(16)]
        early = nl.load(x)
        for index, total in enumerate(totals):
            multiply(total, early, index)
            multiply(total, nl.load(x), index)  # it waits for its load, while the next tile's first matmul is ready
        return [stored_psum(total) for total in totals]

    open_tile = {}
    for op in trn.cores_of(compiled(kernel, X).module)[0].streams()["tensor"]:
        if op.form.kind == "nc_matmul":
            bank, written = op.placement.addresses[0] // 2048, op.placement.tensors[0]
            assert not op.form.options["accumulate"] or open_tile[bank] == written
            open_tile[bank] = written


@pytest.mark.parametrize("shapes", [[(128, 512)] * 12, [(128, 512), (128, 8)] * 10])
def test_finished_products_spill_to_sbuf(shapes):
    check_sums(shapes, False, ["psum-spill"])


def test_a_spill_moves_no_more_than_it_must_and_names_the_tiles():
    program = compiled(sums, X, [(128, 512)] * 12, False)
    assert [op.form.kind for op in trn.cores_of(program.module)[0].streams()["vector"]].count("tensor_copy") == 12 + 4
    assert "take 12 banks" in program.diagnostics[0].message and "in 12 tiles" in program.diagnostics[0].notes[0]


def test_tiles_of_several_banks_spill():
    check_sums([(128, 1024)] * 5 + [(128, 512)], False, ["psum-spill"], target="trn3")


@pytest.mark.parametrize(
    ("shapes", "says"),
    [
        ([(128, 512)] * 9, "the open accumulations need 9 banks (18432 bytes a partition)"),
        ([(64, 512)] * 17, "the open accumulations need 9 banks (17408 bytes a partition)"),
        ([(128, 384)] * 9, "they take 9 banks"),  # a result cannot lie across two banks
    ],
)
def test_open_accumulations_that_exceed_psum_are_an_error(shapes, says):
    (error,) = nki_compiler.check(nki.jit(sums), X, shapes, True)
    assert error.code == "psum-overflow" and says in error.message and f"in {len(shapes)} tiles" in str(error.notes)
    results = compiled(sums, X, shapes, True, allow=["psum-overflow"]).run(X)
    np.testing.assert_array_equal(results[-1], 2 * product(len(shapes) - 1, *shapes[-1]))


def test_a_reused_tile_is_dead_between_its_results():
    def kernel(x):
        data, results = nl.load(x), []
        totals = [nl.zeros((128, 512), nl.float32, nl.psum) for _ in range(12)]
        for index in range(24):
            multiply(totals[index % 12], data, index, accumulate=False)
            results.append(stored_psum(totals[index % 12]))
        return results

    assert codes(kernel, X) == []
    np.testing.assert_array_equal(run(kernel, X), [product(index, 128, 512) for index in range(24)])


def test_a_partly_overwritten_tile_keeps_the_rest():
    def kernel(x):
        data, totals = nl.load(x), [tile(128, 512, buffer=nl.psum) for _ in range(9)]
        for index, total in enumerate(totals):
            multiply(total, data, index)
            multiply(total[:64], data, index + 1, accumulate=False)
        return [stored_psum(total) for total in totals]

    expected = [np.vstack([product(index + 1, 64, 512), product(index, 128, 512)[64:]]) for index in range(9)]
    np.testing.assert_array_equal(run(kernel, X), expected)


def test_spills_in_a_device_loop_beside_pinned_tiles():
    def kernel(x):
        data, total = nl.load(x), nl.zeros((128, 512), nl.float32)

        def body(i):
            places = [(0, 2048), (0, 8192)] + [None] * 8
            products = [tile(128, 512, buffer=nl.psum, address=place) for place in places]
            for index, each in enumerate(products):
                multiply(each, data, index)
            for each in reversed(products):
                nisa.tensor_tensor(total, total, each, nl.add)

        nl.fori_loop(0, 3, body)
        return stored(total)

    assert codes(kernel, X) == ["psum-spill"]
    np.testing.assert_array_equal(run(kernel, X), 3 * sum(product(index, 128, 512) for index in range(10)))
