"""The execution model of the concurrent simulator, on streams written by hand."""

import numpy as np
import pytest

from nki_compiler.backends.machine import Machine, Observer
from nki_compiler.diagnostics import DeviceError
from nki_compiler.dialects.text import parse_module
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.limits import Limits

X = np.arange(1, 129, dtype=np.float32).reshape(32, 4)
SEEDS = range(12)

TENSORS = """
    t0 = argument "x" shared_hbm f32[32, 4] 4096 at "k.py":1:1
    t1 = allocated "out" shared_hbm f32[32, 4] 8192 at "k.py":2:1
    t2 = allocated "a" sbuf f32[32, 4] p0 + 0 at "k.py":3:1
    t3 = allocated "b" sbuf f32[32, 4] p0 + 64 at "k.py":4:1
    t4 = allocated "sum" psum f32[4, 4] p0 + 0 at "k.py":5:1
"""
OPERANDS = {
    "$x": "t0 shared_hbm f32[4096 | 4:32, 1:4]",
    "$out": "t1 shared_hbm f32[8192 | 4:32, 1:4]",
    "$a": "t2 sbuf f32[p0 + 0 | 1:32, 1:4]",
    "$b": "t3 sbuf f32[p0 + 64 | 1:32, 1:4]",
    "$sum": "t4 psum f32[p0 + 0 | 1:4, 1:4]",
}


def core(program):
    """Each line is `engine: op(operands) {options} trailers`, and `all` stands for the five engines."""
    streams = {engine: [] for engine in ENGINES}
    for line in program.strip().splitlines():
        engines, op = line.strip().split(": ", 1)
        for engine in ENGINES if engines == "all" else [engines]:
            streams[engine].append("trn." + op.replace("{}", "{,}").replace("}", f", engine = {engine}}}"))
    body = "\n".join(f"trn.stream {engine} {{\n" + "\n".join(ops) + "\n}" for engine, ops in streams.items())
    for name, operand in OPERANDS.items():
        body = body.replace(name, operand)
    return f"trn.core tensors {{{TENSORS}}} {{\n{body.replace('{,, ', '{')}\n}}"


def run(*programs, limits=None, **how):
    module = parse_module("builtin.module {\n" + "\n".join(map(core, programs)) + "\n}", "k.mlir")
    return Machine(module).run([X.copy()], limits or Limits(), **how)[0]


def right_seeds(expected, *programs):
    return sum(np.array_equal(run(*programs, seed=seed), expected) for seed in SEEDS)


def fault(*programs, **how):
    with pytest.raises(DeviceError) as caught:
        run(*programs, **how)
    return caught.value.diagnostic


TRIPLE = """
    gpsimd: dma_copy(dst = $a, src = $x) {dge_mode = swdge} update S16
    vector: tensor_scalar(dst = $b, data = $a) {op0 = multiply, operand0 = 2.0} wait S16 >= 16 update S6
    vector: tensor_tensor(dst = $b, data1 = $a, data2 = $b) {op = add} wait S6 >= 1 update S6
    gpsimd: dma_copy(dst = $out, src = $b) {dge_mode = swdge} wait S6 >= 2 update S17
    scalar: event_semaphore() {} wait S17 >= 16
    scalar: tensor_copy(dst = $b, src = $a) {}
    sync: return(result = $out) {} wait S17 >= 16
"""


def test_every_legal_order_gives_the_same_result():
    np.testing.assert_array_equal(run(TRIPLE), 3 * X)
    assert right_seeds(3 * X, TRIPLE) == len(SEEDS)


@pytest.mark.parametrize(
    ("needed", "weaker"),
    [
        ("wait S16 >= 16", ""),
        ("wait S16 >= 16", "wait S16 >= 1"),
        ("wait S6 >= 1", ""),
        ("wait S6 >= 2", "wait S6 >= 1"),
        ("event_semaphore() {} wait S17 >= 16", "event_semaphore() {} wait S6 >= 2"),
    ],
    ids=["a load", "all parts of a load", "the same engine", "a store", "a write after a read"],
)
def test_a_missing_wait_changes_the_result(needed, weaker):
    assert right_seeds(3 * X, TRIPLE.replace(needed, weaker)) < len(SEEDS)


def test_a_dma_that_nothing_waits_for_may_be_lost():
    program = "gpsimd: dma_copy(dst = $out, src = $x) {dge_mode = swdge} update S16\n sync: return(result = $out) {}"
    assert right_seeds(X, program) < len(SEEDS) == right_seeds(X, program + " wait S16 >= 16")


def test_a_completed_transfer_implies_the_earlier_ones_of_its_queue():
    program = """
        gpsimd: dma_copy(dst = $a, src = $x) {dge_mode = swdge}
        gpsimd: dma_copy(dst = $b, src = $x) {dge_mode = swdge} update S17
        sync: dma_compute(dst = $out, srcs = $a, srcs = $b) {reduce_op = add, dge_mode = none} wait S17 >= 16 update S64
        sync: return(result = $out) {} wait S64 >= 16
    """
    assert right_seeds(2 * X, program) == len(SEEDS)
    assert right_seeds(2 * X, program.replace("swdge}\n", "none}\n")) < len(SEEDS)


def test_a_dma_onto_its_own_source_reads_before_it_writes():
    program = """
        sync: dma_copy(dst = $out, src = $x) {dge_mode = none} update S64
        sync: dma_copy(dst = t1 shared_hbm f32[8208 | 4:31, 1:4], src = t1 shared_hbm f32[8192 | 4:31, 1:4]) \
{dge_mode = none} wait S64 >= 16 update S65
        sync: return(result = $out) {} wait S65 >= 16
    """
    assert right_seeds(X[[0, *range(31)]], program) == len(SEEDS)


def test_a_chain_of_matmuls_needs_no_waits():
    program = """
        gpsimd: dma_copy(dst = $a, src = $x) {dge_mode = swdge} update S16
        tensor: nc_matmul(dst = $sum, stationary = $a, moving = $a) {accumulate = false} wait S16 >= 16
        tensor: nc_matmul(dst = $sum, stationary = $a, moving = $a) {accumulate = true} update S5
        vector: tensor_copy(dst = t3 sbuf f32[p0 + 64 | 1:4, 1:4], src = $sum) {} wait S5 >= 1 update S6
        gpsimd: dma_copy(dst = $out, src = $b) {dge_mode = swdge} wait S6 >= 1 update S17
        sync: return(result = $out) {} wait S17 >= 16
    """
    assert right_seeds(np.vstack([2 * X.T @ X, np.zeros((28, 4))]), program) == len(SEEDS)


ROW = """
    gpsimd: move r0 = () {immediate = 3}
    gpsimd: widen r2_r3 = (r0) {}
    gpsimd: alu r2_r3 = (r2_r3) {op = multiply, immediate = 16} update S3
    gpsimd: dma_copy(dst = $out, src = t0 shared_hbm f32[4096 | 0:32, 1:4] + scalar r2_r3 * 16) \
{dge_mode = swdge} wait S3 >= 1 update S16
    sync: return(result = $out) {} wait S16 >= 16
"""


def test_a_dma_sees_a_register_only_once_its_writer_has_completed():
    expected = X[[3] * 32]
    assert right_seeds(expected, ROW.replace("wait S3 >= 1", "")) < len(SEEDS) == right_seeds(expected, ROW)


def loop(trips):
    return f"""
        all: move r0 = () {{immediate = 0}}
        all: label() {{target = "top"}}
        sync: dma_copy(dst = $out, src = $x) {{dst_rmw_op = add, dge_mode = none}} update S64
        sync: event_semaphore() {{}} wait S64 >= 16
        all: alu r0 = (r0) {{op = add, immediate = 1}}
        all: barrier() {{number = 1}} at "k.py":9:1
        all: compare_branch(r0) {{condition = lt, immediate = {trips}, target = "top"}} at "k.py":9:1
        sync: return(result = $out) {{}}
    """


def test_a_barrier_clears_the_semaphores():
    assert right_seeds(5 * X, loop(5)) == len(SEEDS)


@pytest.mark.parametrize("seed", [None, 1])
def test_faults_of_loops_are_located_at_the_loop(seed):
    endless, unequal = fault(loop(10**9), limits=Limits(max_steps=500), seed=seed), fault(loop(2), loop(3), seed=seed)
    assert (endless.code, endless.line) == ("step-limit", 9)
    assert (unequal.code, unequal.line) == ("unequal-trip-counts", 9)


@pytest.mark.parametrize("seed", [None, 1])
def test_a_deadlock_names_the_wait(seed):
    found = fault(TRIPLE.replace("S16 >= 16", "S16 >= 17"), seed=seed)
    assert found.code == "deadlock"
    assert "S16 >= 17, which is 16" in found.message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("r2_r3", "r64_r65"),
        ("r2_r3", "v2_v3"),
        ("S16", "S256"),
        ("$out,", "t1 shared_hbm f32[123456 | 4:32, 1:4],"),
        ("$out,", "t2 sbuf f32[p100 + 0 | 1:32, 1:4],"),
        ("$out,", "t2 sbuf f32[p0 + 229370 | 1:32, 1:4],"),
        ("$out,", "t2 sbuf f32[p0 + 0 | 1:32, 1:3],"),
        ("return(result = $out)", "event_semaphore()"),
    ],
)
@pytest.mark.parametrize("seed", [None, 1])
def test_a_malformed_module_gives_a_diagnostic(old, new, seed):
    assert fault(ROW.replace(old, new), seed=seed).code == "invalid-program"


def test_an_observer_sees_addresses_and_unwrapped_values():
    class Recorder(Observer):
        def __init__(self):
            self.values, self.sources = [], []

        def register(self, core, op, exact):
            self.values.append(exact)

        def before(self, core, op, execution):
            self.sources.append(execution.places[1])

    recorder = Recorder()
    run(ROW.replace("immediate = 3", f"immediate = {2**32 + 40}"), observer=recorder)
    (source,) = recorder.sources
    assert recorder.values == [2**32 + 40, 40, 640]
    assert source.index == 40
    assert not source.inside.any()
    assert source.addresses()[0].tolist() == [4736, 4740, 4744, 4748]
