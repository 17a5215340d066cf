"""Cross-core races give the same findings with every seed, and exactly when the order of the cores matters."""

import itertools
import random

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, kernel_warnings

from nki_compiler import DeviceError


def findings(kernel, x, *constants):
    """The codes that a sanitized run on two cores reports. Each seed must give the same diagnostics."""
    program, verdicts = compiled(kernel, x, *constants, lnc=2), []
    for seed in (None, 0, 1, 2, 3):
        with kernel_warnings() as found:
            try:
                program.run(x.copy(), sanitize=True, seed=seed)
                errors = []
            except DeviceError as error:
                errors = [error.diagnostic]
        verdicts.append(found + errors)
    assert all(verdict == verdicts[0] for verdict in verdicts)
    return {each.code for each in verdicts[0]}


def full(value):
    return nl.full((1, 1), value, nl.int32)


@pytest.mark.parametrize(
    "steps, codes", [((1, 1), {"cores-read-race"}), ((1, 2), {"cores-write-race"}), ((0, 0), set())]
)
def test_both_cores_update_one_location(steps, codes):
    def kernel(x, steps):
        nisa.dma_copy(x, nl.add(nl.load(x), steps[nl.program_id(0)]))

    assert findings(kernel, np.int32([[37]]), steps) == codes


def test_an_update_through_a_register_in_a_loop():
    def kernel(x):
        def body(i):
            cell = nl.load(x)
            nisa.scalar_store(cell, nisa.scalar_load(cell) + 1)
            nisa.dma_copy(x, cell)

        nl.fori_loop(0, 3, body)

    assert findings(kernel, np.int32([[37]])) == {"cores-read-race"}


def test_an_accumulating_dma_reads_its_destination():
    def kernel(x):
        nisa.dma_copy(x, full(1 - nl.program_id(0)), dst_rmw_op=nl.add)

    assert findings(kernel, np.int32([[37]])) == {"cores-read-race"}


def test_a_racy_value_that_both_cores_store():
    def kernel(x):
        if nl.program_id(0) == 0:
            nisa.dma_copy(x[0:1], full(5))
        nisa.dma_copy(x[1:2], nl.load(x[0:1]))

    assert findings(kernel, np.int32([[37], [0]])) & {"cores-read-race", "cores-write-race"}


def outcomes(scripts):
    """What the reads give and the cell ends as, over all interleavings. A step is a value to write, or None to read."""
    total, found = sum(map(len, scripts)), set()
    for turns in itertools.combinations(range(total), len(scripts[0])):
        steps, cell, reads = [iter(script) for script in scripts], 0, ([], [])
        for core in (int(turn not in turns) for turn in range(total)):
            if (value := next(steps[core])) is None:
                reads[core].append(cell)
            else:
                cell = value
        found.add((cell, *map(tuple, reads)))
    return found


@pytest.mark.parametrize("seed", range(40))
def test_a_race_is_reported_just_if_some_order_gives_another_outcome(seed):
    def kernel(x, scripts):
        me = nl.program_id(0)
        for number, value in enumerate(scripts[me]):
            if value is None:
                nisa.dma_copy(x[1 + 4 * me + number : 2 + 4 * me + number], nl.load(x[0:1]))
            else:
                nisa.dma_copy(x[0:1], full(value))

    choose = random.Random(seed)
    scripts = tuple(tuple(choose.choices([None, None, 0, 1, 1], k=choose.randint(1, 4))) for _ in range(2))
    assert bool(findings(kernel, np.zeros((9, 1), np.int32), scripts)) == (len(outcomes(scripts)) > 1), scripts
