"""The rules of tensors, of tiles around device loops, and of the kernel as a whole."""

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from verdicts import codes, hbm, judged, private, ps, rule, rules, sb, traced, verdict


def fill(tile):
    nisa.memset(tile, 0)


def filled(allocate):
    tensor = allocate(4, 8)
    nisa.dma_copy(tensor, sb(4, 8))
    return tensor


def multiply(tile, **more):
    nisa.nc_matmul(tile, sb(8, 4), sb(8, 8), **more)


def loop(body=lambda: None, trips=2):
    def without_result(i):
        body()

    nl.fori_loop(0, trips, without_result)


def around_a_loop(steps):
    """Run steps before, in and after a loop on a PSUM tile: f fills, m multiplies, o overwrites, a adds, r reads."""
    tile = ps(4, 8)
    actions = {"f": fill, "m": multiply, "o": lambda t: multiply(t, accumulate=False), "r": nl.copy}
    actions["a"] = lambda t: multiply(t, accumulate=True)
    before, inside, after = ([actions[step] for step in part] for part in steps.split("|"))
    [action(tile) for action in before]
    loop(lambda: [action(tile) for action in inside])
    [action(tile) for action in after]


def partly_written(rows, read=4, first=lambda tile: None):
    tile = sb(4, 8)
    first(tile)
    fill(tile[0:rows])
    nl.copy(tile[0:read])


test_tensors = rules(
    rule("tile-rank", lambda shape: nisa.dma_copy(sb(*shape), hbm(512)), (512,), (1, 512), "(1, 512)"),
    rule("tile-rank", lambda shape: fill(ps(*shape)), (8,), (8, 1)),
    rule("tile-address", lambda byte: fill(ps(4, 8, address=(0, byte))), 1024, 7 * 2048),
    rule("tile-address", lambda f: ps(4, f, address=(0, 7 * 2048)), 513, 512),
    rule("tile-address", lambda byte: sb(4, 2, address=(0, byte)), 212980, 212976, "212984"),
    rule("tile-address", lambda byte: sb(4, 2, address=(0, byte)), 2, 4),
    rule("tile-address", lambda p: nisa.dma_copy(sb(64, 2, address=(p, 0)), hbm(64, 2)), 96, 64),
)

test_tiles_and_loops = rules(
    rule("psum-across-loop", lambda steps: around_a_loop(steps), "|m|r", "||mmr", "start of the device loop"),
    rule("psum-across-loop", lambda steps: around_a_loop(steps), "|mr|", "mr||"),
    rule("psum-across-loop", lambda steps: around_a_loop(steps), "|o|r", "||or", "end of the device loop"),
    rule("psum-across-loop", lambda steps: around_a_loop(steps), "f|r|", "fr||"),
    rule("psum-across-loop", lambda steps: around_a_loop(steps), "m||r", "mr||"),
    rule("psum-across-loop", lambda steps: around_a_loop(steps), "m||mr", "||mr"),
    rule("psum-shared-with-loop", lambda steps: around_a_loop(steps), "fr|fr|", "fr||", "also used at"),
    rule("psum-shared-with-loop", lambda steps: around_a_loop(steps), "|or|or", "||or"),
    rule("psum-outside-loop", lambda steps: around_a_loop(steps), "|oar|", "oar||", "allocated outside"),
    rule("psum-outside-loop", lambda steps: around_a_loop(steps), "or||or", "oror||"),
    rule("loop-tile-partly-written", lambda rows: loop(lambda: partly_written(rows)), 2, 4),
    rule("loop-tile-unfilled", lambda read: loop(lambda: partly_written(2, read)), 4, 2, target="trn3"),
    rule("loop-tile-unfilled", lambda first: loop(lambda: partly_written(2, 4, first)), id, fill, target="trn3"),
    rule("loop-tile-unfilled", lambda run: run(lambda: partly_written(2)), loop, lambda f: f(), target="trn3"),
)

test_cores = rules(
    rule("core-loops-differ", lambda core: loop() if nl.program_id() >= core else None, 1, 0, lnc=2),
    rule("core-loops-differ", lambda more: loop(trips=2 + more * nl.program_id()), 1, 0, "takes 3", lnc=2),
    rule("core-loops-differ", lambda core: loop(lambda: nl.program_id() >= core and loop()), 1, 0, lnc=2),
    rule("core-tensors-differ", lambda memory: memory(1 + nl.program_id(), 8), hbm, private, lnc=2),
)


@pytest.mark.parametrize(
    "body, on_one_core",
    [
        (lambda: nisa.sendrecv(sb(4, 8), sb(4, 8), 0, 0, 0), ["needs-two-cores"]),
        (lambda: nisa.core_barrier(hbm(4, 8), (0, 1)), ["barrier-on-one-core"]),
        (lambda: (ncc.rank_id(), nisa.core_barrier(hbm(4, 8), (0, 1))), []),
    ],
)
def test_an_exchange_and_a_barrier_need_two_cores(body, on_one_core):
    assert codes(body) == on_one_core
    assert codes(body, target="trn1") == ["target-limit"]
    assert codes(body, lnc=2) == []


def test_trn1_has_one_core():
    (found,) = verdict(lambda: None, target="trn1", lnc=2)
    assert found.code == "too-many-cores" and "trn2" in found.help


def test_a_kernel_needs_an_output():
    table = np.ones((4, 8), np.float32)
    (found,) = judged(traced(lambda table: nl.load(table) is None or None, table))
    assert found.code == "no-output" and "`table`" in found.message
    assert judged(traced(lambda table: nl.store(table, sb(4, 8)) and None, table)) == []


def test_an_argument_needs_a_dimension():
    (found,) = judged(traced(lambda alpha: filled(hbm), np.ones((), np.float32)))
    assert found.code == "tensor-rank" and "argument `alpha`" in found.message


def test_results_are_in_hbm_that_the_cores_share():
    assert [found.code for found in judged(traced(lambda: sb(4, 8)))] == ["operand-memory"]
    assert [found.code for found in judged(traced(lambda: filled(private), lnc=2))] == ["private-result"]
    assert [found.code for found in judged(traced(lambda: filled(private)))] == ["private-result-one-core"]
    assert judged(traced(lambda: filled(hbm))) == []
