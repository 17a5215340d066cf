"""A check and a plain run skip the passes that they do not need, and give what a complete compile gives."""

import pickle

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

import nki_compiler
from nki_compiler.api.driver import compile_function, new_pipeline
from nki_compiler.passes.lower import allocate_registers, spill_slots
from nki_compiler.passes.lower.insert_semaphores import InsertSemaphoresPass
from nki_compiler.passes.lower.schedule import SchedulePass
from nki_compiler.pipeline import Goal

X = np.arange(32, dtype=np.float32).reshape(4, 8)


@nki.jit
def double(x, out):
    tile = nl.ndarray(x.shape, x.dtype)
    nisa.dma_copy(tile, x)
    nisa.tensor_scalar(tile, tile, nl.multiply, 2.0)
    nisa.dma_copy(out, tile)


def unscheduled():
    with new_pipeline(True, None, ()) as pipeline:
        return compile_function(double, (X, X), None, None, None, pipeline, goal=Goal.PLAIN_RUN).result()


def test_a_check_and_a_plain_run_need_no_schedule_and_no_semaphores(monkeypatch):
    text = nki_compiler.compile(double, X, X).ir("nki")
    for skipped in (SchedulePass, InsertSemaphoresPass):
        monkeypatch.setattr(skipped, "apply", lambda *_: pytest.fail("the pass ran"))
    assert nki_compiler.check(double, X, X) == nki_compiler.check_ir(text) == []
    nki.simulate(double)(X, out := np.zeros_like(X))
    np.testing.assert_array_equal(out, 2 * X)


def test_compile_leaves_nothing_for_later():
    assert {"schedule", "insert-semaphores", "split-streams"} <= set(nki_compiler.compile(double, X, X).pass_times)


@pytest.mark.parametrize("how", [{}, {"seed": 1}, {"sanitize": True}, {"backend": "reference"}])
@pytest.mark.parametrize("in_place", [False, True])
def test_an_unscheduled_program_runs_in_every_way(how, in_place):
    x = X.copy()
    unscheduled().run(x, out := x if in_place else np.zeros_like(x), **how)
    np.testing.assert_array_equal(out, 2 * X)


def test_an_unscheduled_program_finishes_as_the_complete_one():
    complete = nki_compiler.compile(double, X, X)
    assert unscheduled().ir() == complete.ir()
    assert unscheduled().profile().time_ns == complete.profile().time_ns
    assert pickle.loads(pickle.dumps(unscheduled())).listing() == complete.listing()


def test_a_check_allocates_registers_if_their_spill_slots_may_run_out(monkeypatch):
    def many_live_scalars(x):
        values = [nisa.scalar_load(x[0:1, n : n + 1]) for n in range(200)]
        for n, value in enumerate(values):
            nisa.scalar_store(x[0:1, n : n + 1], value + values[-1 - n] * values[-1])

    for module in (allocate_registers, spill_slots):
        monkeypatch.setattr(module, "slots_per_partition", lambda device: 1)
    found = nki_compiler.check(many_live_scalars, np.zeros((1, 200), np.int32))
    assert "scalar-spill-overflow" in [each.code for each in found]
