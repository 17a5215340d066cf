"""The timing of collectives follows the reported figures, and overlaps them with compute."""

import json

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
import tensor_parallel_matmul as example
from support import compiled, stored, tile

from nki_compiler import TensorSpec
from nki_compiler.backends.timing.html import html_page
from nki_compiler.backends.timing.perfetto import trace_json


def reducing(ranks, columns=32, buffer=nl.private_hbm, count=1, **options):
    def kernel():
        for _ in range(count):
            data = tile(128, columns, buffer=buffer)
            ncc.all_reduce([data], [data], ncc.ReplicaGroup([range(ranks)]), nl.add)
        return stored(data[:, :1])

    return compiled(kernel, **options).profile()


def collectives_of(profile):
    return [event for event in profile.timeline.events if event.engine == "collectives"]


def duration_us(profile):
    (event,) = collectives_of(profile)
    return (event.end_ns - event.start_ns) / 1000


@pytest.mark.parametrize(
    "ranks, hbm_us, sbuf_us, gbps", [(2, 9.8, 11.6, 48), (4, 11.3, 14.9, 125), (8, 13.4, 22.3, 62)]
)
def test_the_reported_all_reduces(ranks, hbm_us, sbuf_us, gbps):
    assert duration_us(reducing(ranks)) == pytest.approx(hbm_us, rel=0.03)
    assert duration_us(reducing(ranks, buffer=nl.sbuf)) == pytest.approx(sbuf_us, rel=0.03)
    assert duration_us(reducing(ranks, columns=32768)) == pytest.approx(2**24 / gbps / 1000, rel=0.1)


def test_a_group_across_nodes_pays_for_the_network():
    assert duration_us(reducing(128)) > duration_us(reducing(64)) + 15


def test_the_collectives_of_a_core_run_one_after_the_other():
    first, second = collectives_of(reducing(4, count=2))
    assert second.start_ns >= first.end_ns


def test_a_collective_starts_once_both_cores_have_issued_it():
    def kernel():
        data = nl.zeros((128, 512), nl.float32)
        for _ in range(20 * nl.program_id(0)):
            nisa.reciprocal(data, data)
        ncc.all_reduce([data], [data], ncc.ReplicaGroup([[0, 1]]), nl.add)
        return stored(data)

    early, late = collectives_of(compiled(kernel, lnc=2).profile())
    assert early.start_ns == late.start_ns


def test_a_loop_that_the_rank_bounds_is_timed_for_rank_0():
    def kernel():
        data = nl.zeros((1, 4), nl.float32)
        nl.fori_loop(ncc.rank_id(), 3, lambda _: nisa.reciprocal(data, data))
        return stored(data)

    runs = compiled(kernel, ranks=4).profile().executions()
    assert [count for op, count in runs.items() if op.form.kind == "reciprocal"] == [3]


def test_every_report_shows_collectives_and_says_how_little_is_known():
    profile = reducing(4)
    figures, trace = profile.to_json(advice=False), json.loads(trace_json(profile))
    assert figures["ranks"] == 4 and "collectives" in figures["causes_ns"] and "little evidence" in figures["notice"]
    assert {"name": "Collectives"} in [event["args"] for event in trace["traceEvents"] if event["ph"] == "M"]
    assert "little evidence" in trace["otherData"]["notice"] and "little evidence" in html_page(profile)
    assert all(sum(use.idle_ns.values()) + use.busy_ns == pytest.approx(profile.time_ns) for use in profile.engines)


def test_the_example_is_right_and_hides_its_all_reduces_behind_matmuls():
    shards = list(zip(*example.inputs()))
    program = compiled(example.tensor_parallel_matmul, *shards[0])
    assert program.diagnostics == []
    np.testing.assert_allclose(
        program.run_ranks(shards, sanitize=True), example.reference(*example.inputs()), atol=1e-4
    )

    specs = TensorSpec((1024, 2048), "bfloat16"), TensorSpec((1024, 1024), "bfloat16")
    profile = compiled(example.tensor_parallel_matmul, *specs).profile()
    busy = {use.engine: use.busy_ns for use in profile.engines}
    assert profile.time_ns - profile.launch_ns < 0.8 * (busy["tensor"] + busy["collectives"])
