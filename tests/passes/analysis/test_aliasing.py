"""Every output of an instruction takes part in the alias analysis and in the passes that use it."""

import pytest
from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.diagnostics import UNKNOWN_SITE
from nki_compiler.dialects import nki, trn
from nki_compiler.dialects.attributes import NO_SITE
from nki_compiler.dialects.nki.vocabulary import DMA_IN, DMA_OUT
from nki_compiler.dialects.schema import Signature, text
from nki_compiler.passes.analysis.dependences import dependences
from nki_compiler.passes.analysis.liveness import Liveness
from nki_compiler.passes.lower.insert_semaphores import InsertSemaphoresPass
from nki_compiler.target.devices import DEVICES, ENGINES
from nki_compiler.target.dtypes import FLOAT32

TWO_OUTPUTS = Signature(operands={"first": DMA_OUT, "second": DMA_OUT, "src": DMA_IN}, options={"dge_mode": text()})
HBM = nki.buffer_type("shared_hbm", FLOAT32, (4, 8))
TILE = nki.buffer_type("sbuf", FLOAT32, (4, 8))


@irdl_op_definition
class DuplicateOp(nki.DmaInstruction):
    """Copy `src` to both `first` and `second`."""

    name = "nki.test_duplicate"
    traits = traits_def(TWO_OUTPUTS)


@irdl_op_definition
class LoweredDuplicateOp(trn.DmaInstruction):
    name = "trn.test_duplicate"
    traits = traits_def(TWO_OUTPUTS)


def buffers(buffer_type, count):
    return [nki.AllocOp(buffer_type).result for _ in range(count)]


@pytest.mark.parametrize("output", [0, 1])
def test_loads_of_either_output_stay_on_their_side_of_the_write(output):
    outputs, (source, before, after) = buffers(HBM, 2), buffers(TILE, 3)
    found = dependences(
        [
            nki.DmaCopyOp(dst=before, src=outputs[output]),
            DuplicateOp(first=outputs[0], second=outputs[1], src=source, dge_mode="swdge"),
            nki.DmaCopyOp(dst=after, src=outputs[output]),
        ]
    )
    assert [found.of(position) for position in range(3)] == [set(), {0}, {1}]


@pytest.mark.parametrize("output", [0, 1])
def test_a_load_of_either_output_waits_for_the_write(output):
    tensors = [
        trn.Tensor(buffer_type.data, 4096 * index, UNKNOWN_SITE)
        for index, buffer_type in enumerate([HBM, HBM, TILE, TILE])
    ]

    def placed(op, engine, mode, **indices):
        operands = [(role, tensors[index].buffer.whole) for role, index in indices.items()]
        placement = trn.Placement(tuple(tensors[index].address for index in indices.values()), tuple(indices.values()))
        return op.new(op.make_form(operands, engine=engine, dge_mode=mode), NO_SITE, placement)

    write = placed(LoweredDuplicateOp, "gpsimd", "swdge", first=0, second=1, src=2)
    load = placed(trn.INSTRUCTIONS["dma_copy"], "sync", "hwdge", dst=3, src=output)
    InsertSemaphoresPass().run_on_core(trn.CoreOp.new(tensors, [write, load], NO_SITE), DEVICES[0])
    assert load.get("wait") == (write.get("update"), 16)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_core_barrier_on_any_engine_orders_every_shared_tensor(engine):
    (named, other), (source, loaded) = buffers(HBM, 2), buffers(TILE, 2)
    found = dependences(
        [
            nki.DmaCopyOp(dst=other, src=source),
            nki.CoreBarrierOp(data=named, cores=(0, 1), engine=engine),
            nki.DmaCopyOp(dst=loaded, src=other),
        ]
    )
    assert [found.of(position) for position in range(3)] == [set(), {0}, {1}]


def test_a_tile_starts_with_a_write_if_its_first_user_only_writes_it():
    first, second, source, in_place = tiles = buffers(TILE, 4)
    instructions = [
        DuplicateOp(first=first, second=second, src=source, dge_mode="swdge"),
        nki.ReciprocalOp(dst=in_place, data=in_place),
    ]
    liveness = Liveness(nki.CoreOp([*(tile.owner for tile in tiles), *instructions]).block)
    assert [liveness.lifetimes[id(tile)].starts_with_write for tile in tiles] == [True, True, False, False]
