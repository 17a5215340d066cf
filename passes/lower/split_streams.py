"""Split a core's single instruction sequence into one stream for each of its five engines."""

from __future__ import annotations

from dataclasses import dataclass

from nki_compiler.dialects import trn
from nki_compiler.dialects.building import ops_of, set_ops
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.devices import ENGINES, Device


@dataclass(frozen=True)
class SplitStreamsPass(TrnPass):
    """Put each instruction into the stream of its engine. After this pass, only semaphores order the streams.

    trn.core { a (vector), b (sync), c (vector) }  ->  trn.core { trn.stream vector { a, c } trn.stream sync { b } }
    """

    name = "split-streams"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        streams: dict[str, list[trn.Instruction]] = {engine: [] for engine in ENGINES}
        sequence: list[trn.Instruction] = ops_of(core.block)
        for op in sequence:
            streams[op.form.engine].append(op)
        set_ops(core.block, [trn.StreamOp.new(engine, ops, core.site_attr) for engine, ops in streams.items()])
