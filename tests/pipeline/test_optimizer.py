"""`-O2` makes plain kernels faster, keeps their bits, and leaves alone what it must."""

import subprocess
import sys

import ml_dtypes
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting, numbers, one, run, stored, tile

from nki_compiler import DeviceError
from nki_compiler.passes.optimize.balance_engines import BalanceEnginesPass
from nki_compiler.passes.optimize.fuse_elementwise import FuseElementwisePass
from nki_compiler.passes.optimize.prefetch_loads import PrefetchLoadsPass
from nki_compiler.passes.optimize.unroll_loops import UnrollLoopsPass
from nki_compiler.pipeline.trials import TrialCompiler


def kept(program):
    return {code for step in program.optimization_report.steps for code in step.codes}


def forced(*passes):
    return {"passes": [("verified", each) for each in passes]}


def sum_of_rows(x, first, end, step=1, as_bound=nisa.scalar_load):
    total = nl.zeros(x.shape[1:], nl.float32)

    def body(i):
        nisa.tensor_tensor(total, total, nl.load(x[i]), nl.add)

    nl.fori_loop(as_bound(first), as_bound(end), body, step=step)
    return stored(total)


def halve_and_add(x):
    values = nl.load(x)
    for _ in range(8):
        values = nl.add(nl.multiply(values, 0.5), 1.0)  # fused
    return stored(values)


@pytest.mark.parametrize("as_bound", [nisa.scalar_load, nisa.register_alloc])
@pytest.mark.parametrize("step", [1, 3])
def test_an_unrolled_loop_makes_the_same_trips(step, as_bound):
    x, top = counting(40, 4, 8) % 11, 2**31 - 1
    program = compiled(sum_of_rows, x, one(0), one(0), step, as_bound, optimize=2)
    assert "unroll" in kept(program)
    bounds = [(0, 0), (0, 1), (3, 10), (0, 24), (5, 40), (9, 2), (0, -5), (0, -top - 1), (top, top), (top, -top)]
    for first, end in bounds:
        result = program.run(x, one(first), one(end), step, as_bound, sanitize=first < top)
        np.testing.assert_array_equal(result, x[first : max(end, 0) : step].sum(0))


def test_a_register_offset_still_faults_after_unrolling():
    arguments = counting(4, 4, 8), one(0), one(8), 1, nisa.register_alloc
    with pytest.raises(DeviceError):
        compiled(sum_of_rows, *arguments, **forced(UnrollLoopsPass())).run(*arguments)


@pytest.mark.parametrize("end", [0, 1, 6])
def test_a_prefetch_stays_inside_its_tensor(end):
    x = counting(6, 4, 8)
    program = compiled(sum_of_rows, x, one(0), one(0), **forced(PrefetchLoadsPass()))
    assert "tensor_copy" in program.ir("nki")
    np.testing.assert_array_equal(program.run(x, one(0), one(end), sanitize=True), x[:end].sum(0))


@pytest.mark.parametrize(("reads_peer", "step"), [(False, 8), (True, 1)])
def test_two_cores_are_unrolled_unless_data_passes_between_their_trips(reads_peer, step):
    def kernel(x):
        me = nl.program_id(0)

        def body(i):
            nl.store(x[me][i + 1], nl.add(nl.load(x[1 - me if reads_peer else me][i]), 1.0))

        nl.fori_loop(0, 16, body)
        return x

    x = counting(2, 17, 4, 8)
    text = compiled(kernel, x, lnc=2, **forced(UnrollLoopsPass())).ir("nki")
    assert [line.split(" step ")[1].split()[0] for line in text.splitlines() if "nki.for" in line] == [str(step)] * 2
    assert run(kernel, x, lnc=2, **forced(UnrollLoopsPass())).tobytes() == run(kernel, x, lnc=2).tobytes()


def test_a_tensor_that_the_other_core_writes_is_loaded_again_after_a_barrier():
    def kernel(x):
        me = nl.program_id(0)
        before = nl.load(x[1 - me])
        nisa.core_barrier(x, (0, 1))
        nl.store(x[me], nl.add(before, 1.0))
        nisa.core_barrier(x, (0, 1))
        after, out = nl.load(x[1 - me]), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        nl.store(out[me], nl.subtract(after, before))
        return out

    x = counting(2, 128, 2048) % 5
    np.testing.assert_array_equal(compiled(kernel, x, lnc=2, optimize=2).run(x.copy()), x + 1 - x[::-1])


def test_collectives_keep_their_operands():
    def kernel(x):
        total, part = nl.zeros(x.shape[1:], nl.float32), tile(*x.shape[1:])
        for i in range(4):
            nisa.dma_copy(part, x[i])
            ncc.all_reduce([part], [part], ncc.ReplicaGroup([[0, 1]]), nl.add)
            nisa.tensor_tensor(total, total, part, nl.add)
            nisa.dma_copy(part, x[i])  # This is no repeated load, since the collective has changed the tile.
            nisa.tensor_tensor(total, total, part, nl.add)
        return stored(total)

    first, second = counting(4, 128, 8) % 7, counting(4, 128, 8) % 5
    program = compiled(kernel, first, optimize=2)
    assert kept(program)
    for result, own in zip(program.run_ranks([(first,), (second,)], sanitize=True), (first, second)):
        np.testing.assert_array_equal(result, (first + second + own).sum(0))


def test_fusion_keeps_both_roundings():
    def kernel(x):
        return stored(nl.add(nl.multiply(nl.load(x), 1 + 2.0**-12), -(1 + 2.0**-11)))

    x = np.full((4, 8), 1 + 2.0**-12, np.float32)
    options = forced(FuseElementwisePass(), BalanceEnginesPass())
    assert compiled(kernel, x, **options).ir("nki").count("tensor_scalar") == 1
    assert not compiled(kernel, x, **options).run(x).any()  # One rounding would give 2**-24.


@pytest.mark.parametrize(
    ("dtype", "bits"), [(np.int32, 2**24 + 1), (ml_dtypes.bfloat16, 0x7FA5), (np.float32, 0x80000001)]
)
def test_balancing_keeps_large_integers_nan_payloads_and_subnormals(dtype, bits):
    def kernel(x):
        values = nl.load(x)
        for _ in range(8):
            nisa.tensor_copy(copy := tile(*x.shape, dtype=x.dtype), values)
            values = nl.multiply(copy, 1.0) if dtype is np.float32 else copy
        return stored(values)

    x = np.full((128, 2048), bits, f"u{np.dtype(dtype).itemsize}").view(dtype)
    assert compiled(kernel, x, **forced(BalanceEnginesPass())).run(x).tobytes() == x.tobytes()


def test_fusion_leaves_a_running_sum_alone():
    def kernel(x):
        values, total = nl.load(x), tile(4, 1)
        nisa.tensor_scalar_reduce(tile(4, 8), values, nl.add, 0.0, nl.add)
        between = nl.add(nl.multiply(values, 2.0), values)
        nisa.tensor_scalar_reduce(tile(4, 8), between, nl.add, 0.0, nl.add, total, reduce_cmd=nisa.reduce_cmd.reduce)
        return stored(total)

    x = counting(4, 8)
    result = compiled(kernel, x, **forced(FuseElementwisePass())).run(x)
    np.testing.assert_array_equal(result, 4 * x.sum(1, keepdims=True))


def test_no_reorder_keeps_its_instructions():
    def kernel(x):
        with nl.no_reorder():
            return halve_and_add(x)

    x = numbers(128, 2048)
    assert compiled(kernel, x, optimize=2).listing() == compiled(kernel, x).listing()


def test_pinned_tiles_keep_their_addresses_and_their_aliasing():
    def kernel(x):
        first, alias = tile(*x.shape, address=(0, 4096)), tile(*x.shape, address=(0, 4096))
        nisa.dma_copy(first, x)
        nisa.tensor_scalar(first, first, nl.multiply, 2.0)
        return stored(alias)

    x = numbers(128, 512)
    program = compiled(kernel, x, optimize=2)
    assert program.ir("nki").count("pinned [0, 4096]") == 2
    np.testing.assert_array_equal(program.run(x), 2 * x)


def test_tiles_are_kept_only_as_far_as_they_fit():
    def kernel(x):
        total = nl.zeros((128, 8), nl.float32)
        for _ in range(2):
            for part in range(8):
                nisa.tensor_tensor(total, total, nl.load(x[part])[:, :8], nl.add)
        return stored(total)

    x = np.ones((8, 128, 8192), np.float32)
    program = compiled(kernel, x, optimize=2)
    assert "load-once" in kept(program)
    assert not program.diagnostics
    assert (program.run(x) == 16).all()


def test_the_report_gives_lines_and_the_gain_that_a_profile_shows():
    x = numbers(128, 2048)
    program = compiled(halve_and_add, x, optimize=2)
    report = program.optimization_report
    assert report.before_ns == pytest.approx(compiled(halve_and_add, x).profile().time_ns)
    assert report.after_ns == pytest.approx(program.profile().time_ns)
    (change,) = next(step for step in report.steps if step.codes == ("fuse",)).changes
    assert (change.site.line, change.instructions) == (halve_and_add.__code__.co_firstlineno + 3, 8)
    assert f"test_optimizer.py:{change.site.line}  fused" in str(report)
    assert compiled(halve_and_add, x).optimization_report is None


def test_a_kernel_that_many_passes_change_gets_at_most_four_trials(monkeypatch):
    def kernel(x):
        narrow, wide = tile(128, 512, dtype=x.dtype), tile(128, 512)
        for row in range(x.shape[0]):
            nisa.dma_copy(narrow, x[row])
            nisa.tensor_copy(wide, narrow)
            nl.exp(wide)
            nl.store(x[row], nl.add(nl.multiply(wide, 0.5), 1.0))

    trials, lower = [], TrialCompiler.lower
    monkeypatch.setattr(TrialCompiler, "lower", lambda *args: trials.append(1) or lower(*args))
    assert "new-tiles" in kept(compiled(kernel, numbers(8, 128, 512, dtype=np.float16), optimize=2))
    assert 2 < len(trials) <= 4


def test_the_changes_of_a_rejected_group_are_tried_alone(monkeypatch):
    def kernel(x):
        nl.exp(nl.load(x))
        return halve_and_add(x)

    lower = TrialCompiler.lower

    def refuse_without_exp(compiler, module, stage):
        return lower(compiler, module, stage) if "nki.activation" in str(module) else None

    monkeypatch.setattr(TrialCompiler, "lower", refuse_without_exp)
    monkeypatch.setattr("nki_compiler.pipeline.optimizer._TRIALS", 10)
    codes = kept(compiled(kernel, numbers(128, 2048), optimize=2))
    assert "fuse" in codes and "dead-code" not in codes


def test_a_small_loop_gets_further_trials_after_unrolling():
    program = compiled(sum_of_rows, counting(40, 128, 64), one(0), one(0), optimize=2)
    assert {"unroll", "hardware-descriptors"} <= kept(program)


def test_unrolling_a_busy_loop_does_not_use_up_the_trials_of_larger_gains():
    def kernel(x):
        values = nl.load(x)

        def body(i):
            for _ in range(12):
                nisa.tensor_tensor(values, nl.multiply(values, 0.5), values, nl.add)
                nisa.tensor_copy(copy := tile(*x.shape), values)
                nisa.tensor_tensor(values, copy, copy, nl.add)

        nl.fori_loop(0, 64, body)
        return stored(values)

    assert {"fuse", "forward-copies"} <= kept(compiled(kernel, numbers(128, 4096), optimize=2))


def test_many_loops_at_most_double_a_kernel():
    def kernel(x):
        for _ in range(400):
            nl.fori_loop(0, 64, lambda i: nl.store(x[i], nl.load(x[i])))

    text = compiled(kernel, counting(64, 4, 8), **forced(UnrollLoopsPass())).ir("nki")
    assert 800 < text.count("nki.dma_copy") <= 1600


def test_a_default_compile_imports_none_of_the_optimizer():
    script = (
        "import sys, nki_compiler; nki_compiler.compile_ir(sys.argv[1]).profile().time_ns;"
        "sys.exit(any(name.endswith(('optimize.patterns', 'pipeline.optimizer')) for name in sys.modules))"
    )
    text = compiled(halve_and_add, numbers(4, 8)).ir("nki")
    assert subprocess.run([sys.executable, "-c", script, text]).returncode == 0
