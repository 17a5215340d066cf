"""DMA transfers, and the exchanges and barriers between the two cores."""

from dataclasses import replace

from xdsl.irdl import irdl_op_definition, traits_def

from nki_compiler.dialects.nki.instruction import DmaInstruction, SequencerInstruction
from nki_compiler.dialects.nki.vocabulary import DGE_MODE, DMA_IN, DMA_OUT, OOB_MODE, SBUF_IN, SBUF_OUT, link
from nki_compiler.dialects.schema import Operand, Signature, choice, engine, flag, integer, integers, numbers, operator
from nki_compiler.dialects.traits import (
    AcceptsVectorOffset,
    Exchange,
    Float32Arithmetic,
    Mnemonics,
    OverwritesDestination,
    PartitionRelocatable,
    RejectsScalarOffset,
    Rendezvous,
    SplittableTransfer,
)
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.forms import Form


def _dma_mnemonics(direct: str, indexed: str) -> Mnemonics:
    """A DMA with static descriptors only triggers them, and one with an index tile has an opcode of its own."""

    def special(form: Form) -> tuple[str, ...] | None:
        if form.queue == "static":
            return ("PSEUDO_DMATRIGGER",)
        return (indexed,) if form.has_index_tile else None

    return Mnemonics(direct, special=special)


@irdl_op_definition
class DmaCopyOp(DmaInstruction):
    """Copy `src` to `dst`, or add it there."""

    name = "nki.dma_copy"
    traits = traits_def(
        Signature(
            operands={"dst": DMA_OUT, "src": DMA_IN},
            options={
                "dst_rmw_op": operator(None),
                "oob_mode": OOB_MODE,
                "dge_mode": DGE_MODE,
                "priority": integer(None),
            },
            engines=("gpsimd", "sync", "scalar"),
            register_patterns=True,
        ),
        _dma_mnemonics("DMA_DIRECT2D", indexed="DMA_INDIRECT"),
        SplittableTransfer(),
        OverwritesDestination(),
        PartitionRelocatable(),
        Float32Arithmetic("converting"),
        AcceptsVectorOffset(),
    )


@irdl_op_definition
class DmaComputeOp(DmaInstruction):
    """Sum `srcs` in float32 on the way to `dst`."""

    name = "nki.dma_compute"
    traits = traits_def(
        Signature(
            operands={"dst": DMA_OUT, "srcs": replace(DMA_IN, repeated=True, optional=True)},
            options={
                "reduce_op": operator(),
                "scales": numbers(None),
                "unique_indices": flag(True),
                "oob_mode": OOB_MODE,
                "dge_mode": DGE_MODE,
            },
            engines=("gpsimd", "sync", "scalar"),
        ),
        _dma_mnemonics("DMA_DIRECT2D", indexed="DMA_INDIRECT"),
        SplittableTransfer(),
        Float32Arithmetic(),
        AcceptsVectorOffset(),
        RejectsScalarOffset(),
    )


@irdl_op_definition
class DmaTransposeOp(DmaInstruction):
    """Copy with the dims permuted."""

    name = "nki.dma_transpose"
    traits = traits_def(
        Signature(
            operands={"dst": SBUF_OUT, "src": DMA_IN},
            options={"axes": integers(None), "priority": integer(None), "dge_mode": DGE_MODE, "oob_mode": OOB_MODE},
            engines=("gpsimd", "sync", "scalar"),
        ),
        _dma_mnemonics("DMA_TRANSPOSE", indexed="DMA_GATHER_TRANSPOSE"),
        OverwritesDestination(),
        AcceptsVectorOffset(),
    )


@irdl_op_definition
class SendrecvOp(DmaInstruction):
    """Send `src` to a core's `dst`, and receive into `dst`. The data moves once both cores have issued it."""

    name = "nki.sendrecv"
    traits = traits_def(
        Signature(
            operands={"dst": SBUF_OUT, "src": SBUF_IN},
            options={
                "send_to_rank": integer(),
                "recv_from_rank": integer(),
                "pipe_id": integer(),
                "dma_engine": choice(("dma", "gpsimd_dma"), "dma"),
            },
            engines=("gpsimd",),
            since=3,
            state=link,
        ),
        Mnemonics("DMA_SENDRECV"),
        Exchange(),
        RejectsScalarOffset(),
    )


@irdl_op_definition
class SendrecvComputeOp(DmaInstruction):
    """Combine `src` with the other core's."""

    name = "nki.sendrecv_compute"
    traits = traits_def(
        Signature(
            operands={"dst": DMA_OUT, "src": DMA_IN},
            options={"send_to_rank": integer(), "recv_from_rank": integer(), "reduce_op": operator()},
            engines=("gpsimd",),
            since=3,
            state=link,
        ),
        Mnemonics("DMA_SENDRECV"),
        Exchange(),
        RejectsScalarOffset(),
    )


@irdl_op_definition
class CoreBarrierOp(SequencerInstruction):
    """Block one engine until the other core arrives too. It changes no data, but is ordered as a write."""

    name = "nki.core_barrier"
    traits = traits_def(
        Signature(
            operands={"data": Operand(written=True, memories=("shared_hbm", "sbuf"))},
            options={"cores": integers(), "engine": engine("gpsimd")},
            engines=ENGINES,
            since=3,
            state=link,
        ),
        Mnemonics("WRITE", "EVENT_SEMAPHORE"),
        Rendezvous(),
        RejectsScalarOffset(),
    )
