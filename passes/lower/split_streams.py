"""Deal a core's one sequence out to its five engines."""

from __future__ import annotations

from dataclasses import dataclass

from nki_compiler.dialects import trn
from nki_compiler.dialects.building import ops_of, set_ops
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.devices import ENGINES, Device


@dataclass(frozen=True)
class SplitStreamsPass(TrnPass):
    """Put each instruction into the stream of its engine. From here on only semaphores order the streams.

    trn.core { a (vector), b (sync), c (vector) }  ->  trn.core { trn.stream vector { a, c } trn.stream sync { b } }
    """

    name = "split-streams"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        streams: dict[str, list[trn.Instruction]] = {engine: [] for engine in ENGINES}
        for op in ops_of(core.block):
            streams[op.properties["form"].data.engine].append(op)
        set_ops(core.block, [trn.StreamOp.new(engine, ops, core.site_attr) for engine, ops in streams.items()])
