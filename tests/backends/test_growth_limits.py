"""Kernels that pass a limit are refused at once, and deep loop nests are timed without following every trip."""

import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled

import nki_compiler
from nki_compiler import CompileError, DeviceError, Limits
from nki_compiler.backends.faults import StepCounter
from nki_compiler.backends.timing import loop_skipping
from nki_compiler.backends.timing.control_flow import StreamInterpreter

X = np.zeros((1, 1), np.int32)
WAYS = [{}, {"backend": "reference"}, {"seed": 1}, {"sanitize": True}]


def nest(x, bounds):
    """Count the innermost trips. A bound is a number, or a function of the loaded `x` and the outer variables."""
    total, loaded = nl.zeros((1, 1), nl.int32), nisa.scalar_load(nl.load(x))

    def level(*outer):
        if len(outer) == len(bounds):
            nisa.tensor_scalar(total, total, nl.add, 1)
            return
        bound = bounds[len(outer)]
        lower, upper, *step = bound(loaded, *outer) if callable(bound) else (0, bound)
        nl.fori_loop(lower, upper, lambda i: level(*outer, i), *step)

    level()
    nl.store(x, total)


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize(
    "bounds",
    [[10**9], [2**31 - 1], [2] * 20, [10] * 20, [lambda n: (0, n, 3)], [lambda n: (0, n // 10**8), 10**6]],
)
def test_a_long_counted_loop_is_refused_at_its_entry(bounds, how):
    with pytest.raises(DeviceError, match="at least") as caught:
        compiled(nest, X, bounds).run(X + 10**9, **how)
    assert caught.value.diagnostic.code == "step-limit"


def test_trn_text_is_refused_too():
    with pytest.raises(DeviceError, match="at least"):
        nki_compiler.compile_ir(compiled(nest, X, [10**9]).ir()).run(X.copy())


@pytest.mark.parametrize("how", WAYS[:3])
@pytest.mark.parametrize(
    "bounds, trips", [([7], 7), ([3, 0, 9], 0), ([2, 3, 2], 12), ([3, lambda n, i: (i, 4, 2), 2], (2 + 2 + 1) * 2)]
)
def test_the_forecast_refuses_no_run_that_fits(monkeypatch, bounds, trips, how):
    counted, count = [], StepCounter.count
    monkeypatch.setattr(StepCounter, "count", lambda *args: (counted.append(args[1] * bool(args[2])), count(*args)))
    compiled(nest, X, bounds).run(X.copy(), **how)
    compiled(nest, X, bounds, limits=Limits(max_steps=sum(counted))).run(total := X.copy(), **how)
    assert total.item() == trips


@pytest.mark.parametrize(
    "bounds",
    [
        [6, 7, 8],
        [5, 1, 1, 6],
        [3, 4, 0, 2],
        [2] * 8,
        [7, lambda n, i: (0, i), 6],
        [6, 6, lambda n, i, j: (i, i + 7)],
        [7, lambda n, i: (0, n), lambda n, i, j: (0, i % 3)],
    ],
)
def test_memoized_loops_take_the_time_of_following_every_trip(monkeypatch, bounds):
    quick = compiled(nest, X, bounds).profile(X + 5).time_ns
    monkeypatch.setattr(loop_skipping, "_MAX_TRIP_PHASES", -1)  # nothing is remembered, so nothing is skipped
    monkeypatch.setattr(loop_skipping.LoopSkipper, "_replay", lambda *_: False)
    assert quick == pytest.approx(compiled(nest, X, bounds).profile(X + 5).time_ns, rel=1e-9)


@pytest.mark.parametrize("bounds", [[10] * 20, [2] * 20])
def test_a_deep_nest_is_timed_in_few_segments(monkeypatch, bounds):
    calls, run_segment = [], StreamInterpreter.run_segment
    monkeypatch.setattr(StreamInterpreter, "run_segment", lambda *args: calls.append(1) or run_segment(*args))
    with pytest.raises(DeviceError, match="more than 20,000,000"):
        compiled(nest, X, bounds).profile()
    assert compiled(nest, X, bounds, limits=Limits(max_steps=10**30)).profile().time_ns > np.prod(bounds, dtype=float)
    assert len(calls) < 100_000


@pytest.mark.parametrize("lnc", [1, 2])
def test_the_instruction_limit_counts_what_lowering_splits(lnc):
    def kernel(table, indices):
        rows = table.ap([[1, 16], [1, 1]], vector_offset=nl.load(indices))
        nisa.dma_copy(rows, nl.ones((16, 1), nl.float32), dst_rmw_op=nl.add, dge_mode=nisa.dge_mode.none)

    args = np.zeros((8, 1), np.float32), np.zeros((16, 1), np.uint32)
    compiled(kernel, *args, lnc=lnc, limits=Limits(max_instructions=45 * lnc))
    with pytest.raises(CompileError, match=r"too-many-instructions(.|\n)*becomes 32"):
        compiled(kernel, *args, lnc=lnc, limits=Limits(max_instructions=30 * lnc))
