"""When a profile says that its time depends on random data."""

import pytest

KERNEL = """
import nki
import nki.isa as nisa
import nki.language as nl

@nki.jit
def repeat(x, count):
    tile = nl.load(x)

    def body(trip):
        nisa.tensor_scalar(tile, tile, nl.add, 1.0)

    nl.fori_loop(0, nisa.scalar_load(nl.load(count)), body)
    nl.store(x, tile)
    return x
"""


@pytest.mark.parametrize(("count", "noted"), [("i32[1,1]", True), ("np.array([[3]],np.int32)", False)])
def test_random_data_is_noted_only_if_the_time_depends_on_it(nkic, count, noted):
    nkic.write("repeat.py", "import numpy as np", KERNEL)
    stderr = nkic(f"profile repeat.py -a x=f32[4,8] -a count={count} --no-advice").stderr
    assert ("depends on the data of count;" in stderr, "random" in stderr) == (noted, noted)
