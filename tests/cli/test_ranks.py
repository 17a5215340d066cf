"""`--ranks`, and the first axis for the rank that tensors have on the command line."""

import json

import numpy as np
import pytest

TOTAL = """
import nki.collectives as ncc

@nki.jit
def total(x, size=2):
    tile, out = nl.load(x), nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    ncc.all_reduce([tile], [tile], ncc.ReplicaGroup([range(size)]), nl.add)
    nl.store(out, tile)
    return out

@nki.jit
def pick(x, table):
    nl.store(x, nl.load(table[nl.ds(ncc.rank_id(), 1)]))

def summed(x, size=2):
    return np.stack([x.sum(axis=0)] * size)

def doubled(x, size=2):
    return 2 * x
"""


@pytest.fixture(autouse=True)
def kernels(nkic):
    nkic.write("k.py", nkic.imports, TOTAL)


def test_check_and_profile_need_no_option(nkic):
    nkic("check k.py:total -a x=f32[4,8] -a size=64")
    assert "rank 0 of 64" in nkic("profile k.py:total -a x=f32[4,8] -a size=64").stdout


def test_each_rank_gets_its_own_random_data(nkic):
    assert "different on each rank" in nkic("run k.py:total -a x=f32[4,8] --sanitize --expect k.py:summed").stderr
    nkic("run k.py:total -a x=f32[4,8] --expect k.py:doubled", status=1)


def test_given_tensors_are_repeated_and_written_arguments_are_saved_by_rank(nkic):
    np.save("table.npy", table := np.arange(12, dtype=np.float32).reshape(3, 4))
    nkic("run k.py:pick -a x=f32[1,4] -a table=table.npy --ranks 3 --seed 1 -o out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["x"], table[:, None])


def test_ranks_are_a_key_of_the_config_and_the_flag_overrides_it(nkic):
    nkic.write("nkic.toml", '[[case]]\nkernel = "k.py:total"\nargs = { x = "f32[4,8]" }\nranks = 3\n')
    (found,) = json.loads(nkic("check k.py:total --format json", status=1).stdout)["diagnostics"]
    assert found["code"] == "replica-group" and "holds rank 2" in found["message"]
    nkic("check k.py:total --ranks 2")


def test_ir_remembers_its_ranks(nkic):
    nkic("compile k.py:total -a x=f32[4,8] --emit trn -o total.mlir")
    assert "float32[2,4,8]" in nkic("run total.mlir").stdout
    assert "traced for ranks=2, not 4" in nkic("run total.mlir --ranks 4", status=2).stderr
