"""One compile does not disturb another, whether they run side by side or one has failed."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
import support

import nki_compiler
from fuzz.compare import load, outcome
from fuzz.plans import draw_plans
from nki_compiler.diagnostics import is_collecting
from nki_compiler.tracer import is_tracing

X = support.counting(4, 8)


def doubled(x):
    tile = nl.load(x)
    nisa.tensor_scalar(dst=tile, data=tile, op0=nl.multiply, operand0=2.0)
    return support.stored(tile)


def illegal(x):
    tile = nl.load(x)
    nisa.tensor_tensor(dst=tile, data1=tile, data2=tile, op=nl.divide)
    return support.stored(tile)


def test_threads_do_not_disturb_each_other():
    def observe(case):
        if case is None:
            return nki_compiler.check(nki.jit(illegal), X)
        arguments = case.arguments()
        program = nki_compiler.compile(case.kernel, *arguments, target=case.TARGET, lnc=case.LNC)
        return program.ir("trn"), program.diagnostics, [array.tobytes() for array in outcome(program, arguments)]

    cases = [case for plan in draw_plans(8, 1) for case in (*[load(plan.source())] * 2, None)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(observe, cases))
    finally:
        sys.setswitchinterval(interval)
    assert together == [observe(case) for case in cases]
    assert [diagnostic.code for diagnostic in together[2]] == ["no-division"]
    assert gc.isenabled()


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failed_trace_leaves_nothing_behind(error):
    class Held:
        pass

    watched = []

    def failing(x):
        held = Held()
        watched.append(weakref.ref(held))

        def body(i):
            nl.profiler_region_open("never closed")
            with nl.no_reorder():
                nl.load(x)
                raise error

        nl.fori_loop(0, 2, body)

    before = support.compiled(doubled, X).ir("trn")
    with pytest.raises(error):
        support.compiled(failing, X, lnc=2)
    gc.collect()
    assert watched and not any(reference() for reference in watched)
    assert gc.isenabled() and not is_tracing() and not is_collecting()
    program = support.compiled(doubled, X)
    assert (program.ir("trn"), program.diagnostics) == (before, [])
    np.testing.assert_array_equal(program.run(X), 2 * X)
