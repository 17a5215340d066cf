"""The `Observer` interface, through which a tool such as the sanitizer follows a run of the machine."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.runtime.collectives import Collective
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.backends.runtime.multicore import Barrier
from nki_compiler.backends.runtime.rendezvous import Party
from nki_compiler.dialects.nki import CoreBarrierOp
from nki_compiler.dialects.trn import Instruction


class Observer:
    """Receives the events of one rank. Override the methods that you need; any may raise DeviceError to end the run.

    In an observed run each instruction takes effect atomically, and the calls come in one order that the streams and
    the semaphores allow. On-chip data is available through an execution's `spaces`.

    An `Execution` gives the operands' values (`load()`), the elements that `oob_mode.skip` still writes (`mask`), and a
    `Place` for each operand: its tensor, the addresses that it touches, its index values, and the rows that are out of
    bounds. `fresh_memories` creates a second set of memories with the same layout, to use as shadow memory. An
    instruction without run-time addresses has the same `places` in every trip and every run.
    """

    EVERY_ENGINE: ClassVar[bool] = True
    """Whether to report the register writes and branches of engines that only repeat those of the Sync engine."""

    def exempt(self, cores: Sequence[MergedCore], memo: dict[object, Any]) -> Collection[Instruction]:
        """Return the instructions with static operands that need not be reported, if the cores run in this order.

        The fast path calls this once for each class of observer. The concurrent simulator never calls it.
        """
        return ()

    def start(self, memories: Sequence[Mapping[str, Space]], memo: dict[object, Any]) -> None:
        """Called when the run begins, with the memories of each core. Only HBM is certain to be among them.

        `memo` is a cache for values derived from the module. All runs of the concurrent simulator share one. On the
        fast path, each class of observer has one, which `exempt` receives too.
        """

    def glance(self, core: int, op: Instruction, places: Sequence[Place], views: Sequence[Array]) -> bool:
        """Called first for an instruction whose operands are all in bounds. Return True to skip `before` and `after`.

        In the `views` of a simple copy, each row may be a single opaque element.
        """
        return False

    def before(self, core: int, op: Instruction, execution: Execution) -> None:
        """Called before a compute instruction, DMA, tensor_load, tensor_store or device_print accesses memory.

        Its checked indices are in range. There is no call if a run-time count is zero.
        """

    def after(self, core: int, op: Instruction, execution: Execution) -> None:
        """Called after such an instruction has written its outputs."""

    def register(self, core: int, op: Instruction, exact: int) -> None:
        """Called when a sequencer instruction writes a register. `exact` is the value before wrapping."""

    def branch(self, core: int, op: Instruction, taken: bool) -> None:
        """Called when an engine decides a compare_branch."""

    def barrier(self, op: Instruction) -> None:
        """Called when every engine of every core has reached a loop barrier. `op` is that of core 0's Sync engine."""

    def core_barrier(self, ops: Sequence[Instruction]) -> None:
        """Called when all cores have reached a core_barrier. `ops` has the op of each core."""

    def send(self, core: int, op: Instruction, exchange: Exchange) -> None:
        """Called when a sendrecv or sendrecv_compute has been issued and has read its source."""

    def receive(self, core: int, op: Instruction, exchange: Exchange, sender: Exchange) -> None:
        """Called when a sendrecv or sendrecv_compute has written its destination, with the data of `sender`."""

    def fence(self, ops: Sequence[Instruction]) -> None:
        """Called when all cores have reached the start, or the end, of a collective on shared HBM."""

    def contribute(self, core: int, op: Instruction, collective: Collective) -> None:
        """Called when a collective has read its sources. At LNC 1, so has a core_barrier between two ranks."""

    def collect(self, core: int, op: Instruction, collective: Collective) -> None:
        """Called when all ranks have contributed to such an instruction, before it writes `collective.writes`."""

    def finish(self, op: Instruction, results: Execution) -> None:
        """Called when every core has ended. `op` is core 0's `return`."""


def report_parties(observer: Observer, core: int, op: Instruction, parties: Iterator[Party]) -> Iterator[Party]:
    """Report and pass on the waits of a core_barrier or a collective. The last core to arrive reports a barrier."""
    for party in parties:
        if isinstance(party, Collective):
            observer.contribute(core, op, party)
        elif isinstance(party, Barrier) and party.is_matched:
            (observer.core_barrier if CoreBarrierOp.matches(op.form) else observer.fence)(party.ops)
        yield party
        if isinstance(party, Collective):
            observer.collect(core, op, party)


def report_before(observer: Observer, core: int, op: Instruction, execution: Execution) -> bool:
    """Report an instruction that is about to run. Returns True if the caller must call `after` afterwards."""
    views = execution.views
    if execution.is_empty or (views is not None and observer.glance(core, op, execution.places, views)):
        return False
    observer.before(core, op, execution)
    return True
