"""Plugin passes in the pipeline, and `assert_preserved`."""

from dataclasses import dataclass

import numpy as np
import pytest
from merge_dmas import MergeDmasPass, negate_in_strips
from support import codes, compiled, numbers

from nki_compiler import CompileError, UsageError, assert_preserved
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.building import all_ops_of, ops_of
from nki_compiler.passes.analysis.dependences import dependences, straight_runs
from nki_compiler.passes.analysis.liveness import Liveness, peak
from nki_compiler.passes.base import KernelPass
from nki_compiler.pipeline import STAGES

X = numbers(128, 64)


@dataclass(frozen=True)
class Calls(KernelPass):
    name = "calls"
    function: object

    def run(self, module, device):
        self.function(module)


def each(kind, change):
    def apply(module):
        for op in all_ops_of(module.body.block):
            if op.name == kind:
                change(op)

    return Calls(apply)


def multiply_by(factor):
    return each("nki.tensor_scalar", lambda op: setattr(op, "form", op.form.with_options(operand0=factor)))


def test_every_stage_is_reached_in_order():
    seen = []
    passes = [
        (stage, Calls(lambda module, at=stage: seen.append((at, bool(trn.cores_of(module)))))) for stage in STAGES
    ]
    compiled(negate_in_strips, X, passes=passes[::-1])
    assert seen == [(stage, stage in ("converted", "final")) for stage in STAGES]


def test_the_example_pass_merges_dmas_and_saves_time():
    merged = assert_preserved(MergeDmasPass(), negate_in_strips, X, require_change=True)
    np.testing.assert_array_equal(merged.run(X), -X)
    assert merged.ir("trn").count("trn.dma_copy") == 2
    assert merged.profile().time_ns < compiled(negate_in_strips, X).profile().time_ns - 3 * 500


@pytest.mark.parametrize("stage", ["verified", "optimized"])
def test_a_pass_that_changes_results_is_caught(stage):
    with pytest.raises(AssertionError, match=r"result 0 differs after calls: 8192 of 8192 elements, first at \[0, 0\]"):
        assert_preserved(multiply_by(1.0), negate_in_strips, X, stage=stage)


def test_a_tolerance_allows_small_errors_in_floats():
    x = np.full((128, 64), 100, np.float32)  # -100.1 in place of -100 is off by 0.1, or by 1e-3 of it
    for tolerance in ({"rtol": 2e-3}, {"atol": 0.2}, {"rtol": 6e-4, "atol": 0.06}):
        assert_preserved(multiply_by(-1.001), negate_in_strips, x, **tolerance)
    for tolerance in ({}, {"rtol": 6e-4}, {"atol": 0.06}):
        with pytest.raises(AssertionError, match="8192 of 8192 elements"):
            assert_preserved(multiply_by(-1.001), negate_in_strips, x, **tolerance)
    with pytest.raises(UsageError, match="0 or more"):
        assert_preserved(multiply_by(-1.001), negate_in_strips, x, rtol=-1)


def test_a_tolerance_does_not_apply_to_integers():
    with pytest.raises(AssertionError, match="-101, not -100"):
        assert_preserved(multiply_by(-1.01), negate_in_strips, np.full((128, 64), 100, np.int32), rtol=0.5)


@pytest.mark.parametrize("stage", STAGES)
def test_a_pass_that_changes_nothing_fails_if_a_change_is_required(stage):
    nothing = Calls(lambda module: None)
    assert_preserved(nothing, negate_in_strips, X, stage=stage, seeds=())
    with pytest.raises(AssertionError, match=f"calls changed nothing at the stage {stage}"):
        assert_preserved(nothing, negate_in_strips, X, stage=stage, require_change=True)


def test_a_pass_that_drops_a_wait_is_caught():
    with pytest.raises(CompileError, match="trn-"):
        assert_preserved(
            each("trn.tensor_scalar", lambda op: op.properties.pop("wait")), negate_in_strips, X, stage="final"
        )


def test_the_module_is_verified_after_a_plugin_pass():
    illegal = each("nki.tensor_scalar", lambda op: setattr(op, "form", op.form.with_options(op0="divide")))
    malformed = each("nki.tensor_scalar", lambda op: op.properties.pop("offsets"))
    with pytest.raises(CompileError, match="reciprocal"):
        compiled(negate_in_strips, X, passes=[("verified", illegal)])
    assert codes(negate_in_strips, X, passes=[("verified", malformed)]) == ["malformed-ir"]


def test_the_public_analyses():
    def look(module):
        (core,) = nki.cores_of(module)
        run = straight_runs(ops_of(core.block))[0]
        found, kinds = dependences(run), [op.name for op in run]
        loads = {position for position, kind in enumerate(kinds[: kinds.index("nki.tensor_scalar")]) if "dma" in kind}
        assert len(loads) == 4 and all(not found.of(position) & loads for position in loads)
        assert found.of(kinds.index("nki.tensor_scalar")) >= loads
        seen.append(peak(Liveness(core.block).in_memory("sbuf"))[0])

    seen = []
    compiled(negate_in_strips, X, passes=[("verified", Calls(look))])
    assert seen == [2 * 64 * 4]


def test_other_passes_run_on_both_sides_of_the_comparison():
    nothing = Calls(lambda module: None)
    program = assert_preserved(nothing, negate_in_strips, X, seeds=(), passes=[("verified", multiply_by(2.0))])
    np.testing.assert_equal(program.run(X), 2 * X)
