"""Cost rows against the documented formulas and the measured fits."""

from dataclasses import fields

import pytest

from nki_compiler.dialects import nki, trn
from nki_compiler.target.costs import PARAMETERS, ROWS, Parameters, cost_of
from nki_compiler.target.costs.parameters import ASSUMED
from nki_compiler.target.devices import DEVICES, ENGINES, TRN1, TRN2, TRN3
from nki_compiler.target.dtypes import BFLOAT16, FLOAT32
from nki_compiler.target.forms import Access


def tile(n, dtype=FLOAT32, memory="sbuf", partitions=128, step=1, first=0):
    return Access.of(memory, dtype, ((1, partitions), (step, n)), first)


def form(kind, options=None, **operands):
    return nki.INSTRUCTIONS[kind].make_form(list(operands.items()), **options or {})


def copy(dst, src, engine="vector"):
    return form("tensor_copy", {"engine": engine}, dst=dst, src=src)


def load(dst, mode="swdge", **options):
    src = Access.of("shared_hbm", dst.dtype, ((dst.free_size, dst.partitions), (1, dst.free_size)))
    return form("dma_copy", {"dge_mode": mode, "engine": "sync"} | options, dst=dst, src=src)


def test_every_instruction_has_a_row_on_each_of_its_engines():
    instructions = nki.INSTRUCTIONS | trn.INSTRUCTIONS
    wanted = {(kind, engine) for kind, op in instructions.items() for engine in op.signature().engines or ENGINES}
    assert wanted <= ROWS.keys()
    assert {kind for kind, _ in ROWS} == instructions.keys()


def test_every_device_has_a_table_and_assumed_names_are_parameters():
    assert set(PARAMETERS) == set(DEVICES)
    assert {field.name for field in fields(Parameters)} >= ASSUMED


@pytest.mark.parametrize(
    ("device", "dtype", "step", "cycles"),
    [
        (TRN2, BFLOAT16, 1, 1 / 4),
        (TRN2, BFLOAT16, 2, 1 / 2),
        (TRN2, FLOAT32, 1, 1 / 2),
        (TRN1, BFLOAT16, 1, 1),
        (TRN1, FLOAT32, 8, 2),
    ],
)
def test_a_vector_copy_takes_the_documented_cycles_per_element(device, dtype, step, cycles):
    short, long = (cost_of(copy(tile(n, dtype), tile(n, dtype, step=step)), device) for n in (1000, 2000))
    assert long.issue_ns - short.issue_ns == pytest.approx(1000 * cycles / device.clock_ghz["vector"])


def test_only_timings_of_trn2_count_as_measured():
    assert [cost_of(copy(tile(64), tile(64)), device).measured for device in DEVICES] == [False, True, False]
    assert not cost_of(copy(tile(64), tile(64), "gpsimd"), TRN2).measured


def test_a_full_matmul_needs_one_cycle_per_column_at_the_peak():
    operands = {"dst": tile(512, memory="psum"), "stationary": tile(128, BFLOAT16), "moving": tile(512, BFLOAT16)}
    cost = cost_of(form("nc_matmul", {"engine": "tensor"}, **operands), TRN2)
    assert cost.flops == 2 * 128 * 128 * 512
    assert cost.peak_ns == pytest.approx(512 / 2.4)


@pytest.mark.parametrize(("first", "partitions", "engines", "rows"), [(0, 128, 16, 8), (0, 4, 1, 4), (6, 4, 2, 2)])
def test_a_dma_engine_serves_eight_partitions(first, partitions, engines, rows):
    cost = cost_of(load(tile(1024, partitions=partitions, first=first)), TRN2)
    assert len(cost.transfer.engines) == engines
    assert cost.transfer_ns == pytest.approx(rows * (4096 / 27.2 + 17))


@pytest.mark.parametrize("row_step", [128, 4096])
@pytest.mark.parametrize(("partitions", "rows", "blocks"), [(128, 512, 32), (128, 17, 2), (8, 16, 1)])
def test_a_transpose_moves_whole_blocks_on_all_dma_engines(row_step, partitions, rows, blocks):
    src = Access.of("shared_hbm", BFLOAT16, ((row_step, rows), (1, partitions)))
    dst = tile(rows, BFLOAT16, partitions=partitions)
    cost = cost_of(form("dma_transpose", {"dge_mode": "none", "engine": "sync"}, dst=dst, src=src), TRN2)
    assert cost.transfer_ns == pytest.approx(blocks * (128 * 16 * 2 / 27.2 + 17) / 16 / 0.9)


def test_each_dge_mode_has_its_own_issue_time():
    issue = {mode: cost_of(load(tile(8), mode), TRN2).issue_ns for mode in ("none", "hwdge", "swdge")}
    assert issue == pytest.approx({"none": 90, "hwdge": 560 + 0.74 * 128, "swdge": 650}, rel=0.06)


@pytest.mark.parametrize(("device", "slowdown"), [(TRN2, 2), (TRN3, 1)])
def test_adding_on_the_way_into_sbuf_halves_the_rate_before_trn3(device, slowdown):
    plain, adding = (cost_of(load(tile(1024), dst_rmw_op=op), device) for op in (None, "add"))
    assert adding.transfer_ns == pytest.approx(slowdown * plain.transfer_ns)


def test_an_engine_that_cannot_run_a_form_is_named():
    with pytest.raises(ValueError, match="tensor_copy has no cost on the engine 'tensor'"):
        cost_of(copy(tile(8), tile(8), "tensor"), TRN2)
