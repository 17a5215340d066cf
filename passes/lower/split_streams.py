"""Split a core's single instruction sequence into one stream for each of its five engines."""

from __future__ import annotations

from nki_compiler.dialects import trn
from nki_compiler.dialects.building import set_ops
from nki_compiler.passes.base import TrnPass
from nki_compiler.target.devices import Device


class SplitStreamsPass(TrnPass):
    """Put each instruction into the stream of its engine. After this pass, only semaphores order the streams.

    trn.core { a (vector), b (sync), c (vector) }  ->  trn.core { trn.stream vector { a, c } trn.stream sync { b } }
    """

    name = "split-streams"

    def run_on_core(self, core: trn.CoreOp, device: Device) -> None:
        set_ops(core.block, [trn.StreamOp.new(engine, ops, core.site_attr) for engine, ops in core.streams().items()])
