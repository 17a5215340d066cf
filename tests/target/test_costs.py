"""Cost rows against the documented formulas and the measured fits."""

from dataclasses import fields

import pytest

from nki_compiler.dialects import nki, trn
from nki_compiler.target.costs import PARAMETERS, ROWS, Parameters, cost_of
from nki_compiler.target.costs.parameters import ASSUMED
from nki_compiler.target.devices import DEVICES, ENGINES, TRN1, TRN2, TRN3
from nki_compiler.target.dtypes import BFLOAT16, FLOAT32, INT32
from nki_compiler.target.forms import Access

ENGINE_LOADS = [(0, 128, 16, 8), (0, 64, 8, 8), (0, 32, 8, 4), (48, 32, 8, 4), (0, 4, 1, 4), (6, 4, 2, 2)]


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
        (TRN1, FLOAT32, 2, 1),
        (TRN1, FLOAT32, 3, 1.5),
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


@pytest.mark.parametrize(("first", "partitions", "engines", "rows"), ENGINE_LOADS)
def test_groups_of_four_partitions_share_a_dma_engine(first, partitions, engines, rows):
    cost = cost_of(load(tile(1024, partitions=partitions, first=first)), TRN2)
    assert len(cost.transfer.engines) == engines
    assert cost.transfer_ns == pytest.approx(75 + rows * (4096 / 27.2 + 4.7))


@pytest.mark.parametrize("row_step", [128, 4096])
@pytest.mark.parametrize(("partitions", "rows", "blocks"), [(128, 512, 32), (128, 17, 2), (8, 16, 1)])
def test_a_transpose_moves_whole_blocks_on_all_dma_engines(row_step, partitions, rows, blocks):
    src = Access.of("shared_hbm", BFLOAT16, ((row_step, rows), (1, partitions)))
    dst = tile(rows, BFLOAT16, partitions=partitions)
    cost = cost_of(form("dma_transpose", {"dge_mode": "none", "engine": "sync"}, dst=dst, src=src), TRN2)
    assert cost.transfer_ns == pytest.approx(75 + blocks * (128 * 16 * 2 / 27.2 + 4.7) / 16 / 0.9)


def test_each_dge_mode_has_its_own_issue_time():
    issue = {mode: cost_of(load(tile(8), mode), TRN2).issue_ns for mode in ("none", "hwdge", "swdge")}
    assert issue == pytest.approx({"none": 90, "hwdge": 560 + 0.74 * 128, "swdge": 650}, rel=0.06)


@pytest.mark.parametrize(("device", "slowdown"), [(TRN2, 2), (TRN3, 1)])
def test_adding_on_the_way_into_sbuf_halves_the_rate_before_trn3(device, slowdown):
    plain, adding = (cost_of(load(tile(1024), dst_rmw_op=op), device) for op in (None, "add"))
    assert adding.transfer_ns - 75 == pytest.approx(slowdown * (plain.transfer_ns - 75))


def test_an_engine_that_cannot_run_a_form_is_named():
    with pytest.raises(ValueError, match="tensor_copy has no cost on the engine 'tensor'"):
        cost_of(copy(tile(8), tile(8), "tensor"), TRN2)


def store(dtype, *dims):
    dst = Access.of("shared_hbm", dtype, dims)
    src = tile(dst.free_size, dtype, partitions=dst.partitions)
    return cost_of(form("dma_copy", {"dge_mode": "swdge", "engine": "gpsimd"}, dst=dst, src=src), TRN2)


@pytest.mark.parametrize(
    ("dtype", "dims", "merges_ns"),
    [
        (BFLOAT16, ((16, 128), (1, 16)), 0),  # whole bursts
        (BFLOAT16, ((1, 128), (1, 1)), 128 * 135),  # one block
        (FLOAT32, ((1, 128), (1, 1)), 64 * 60),  # two blocks, side by side
        (FLOAT32, ((1024, 128), (1, 1)), 60),  # a block for each row
    ],
)
def test_partial_writes_to_one_block_take_turns(dtype, dims, merges_ns):
    plain, narrow = store(BFLOAT16, (16, 128), (1, 16)), store(dtype, *dims)
    assert narrow.done_ns - plain.done_ns == pytest.approx(merges_ns, abs=8 * 22)


@pytest.mark.parametrize(
    ("pitch", "time_ns"),
    [
        (1024, 128 * 2048 / 670 + 0.2),  # one run
        (1536, 128 * (2048 / 670 + 0.2)),
        (4096, 128 * (2048 / 670 + 0.8)),  # a page for each run
        (1 << 21, 128 * (4 << 20) / 229 / 670),  # the same banks for all runs
        ((1 << 21) + 128, 128 * (2048 / 670 + 0.8)),
    ],
)
def test_the_time_in_hbm_depends_on_the_pitch(pitch, time_ns):
    assert store(BFLOAT16, (pitch, 128), (1, 1024)).transfer.hbm_ns == pytest.approx(time_ns)


@pytest.mark.parametrize(("dtype", "cycles", "measured"), [(INT32, 8.6, True), (FLOAT32, 2, False)])
def test_gpsimd_adds_integers_more_slowly_than_floats(dtype, cycles, measured):
    operands = dict.fromkeys(("dst", "data1", "data2"), tile(1000, dtype))
    cost = cost_of(form("tensor_tensor", {"op": "add", "engine": "gpsimd"}, **operands), TRN2)
    assert (cost.issue_ns, cost.measured) == (pytest.approx((150 + 1000 * cycles) / 1.2), measured)
