"""How a tool such as the sanitizer follows a run of the machine."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Array, Place, Space
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.link import Exchange
from nki_compiler.dialects.trn import Instruction


class Observer:
    """Override what you need. A method may raise DeviceError to end the run.

    In an observed run each instruction takes effect in one piece, and the calls come in one legal order: that of each
    stream, and of the semaphores between streams. Reach on-chip data through an execution's `spaces`.

    An `Execution` gives the operands' values (`load()`), the elements that `oob_mode.skip` leaves written (`mask`), and
    a `Place` for each operand: its tensor, the addresses that it really touches, its index values, and the rows that
    leave the tensor. `fresh_memories` makes a second set of memories that the same places can load and store: a shadow.
    An instruction without run-time addresses has the same `places` in every trip and every run.
    """

    EVERY_ENGINE: ClassVar[bool] = True
    """Whether it must hear of registers and branches that only repeat those of the Sync engine."""

    def exempt(self, cores: Sequence[MergedCore], memo: dict[object, Any]) -> Collection[Instruction]:
        """The instructions with static operands that it need not hear of, if each core runs in this order.

        It is asked once for each class of observer, and never for a literal run.
        """
        return ()

    def start(self, memories: Sequence[Mapping[str, Space]], memo: dict[object, Any]) -> None:
        """The run begins, with these memories of each core. Only HBM is sure to be among them.

        `memo` is for values derived from the module. All runs of one kind get the same, as `exempt` does for theirs.
        """

    def glance(self, core: int, op: Instruction, places: Sequence[Place], views: Sequence[Array]) -> bool:
        """The short way, for an instruction whose operands lie inside their tensors. True spares `before` and `after`.

        In the `views` of a plain copy, each row may be one opaque element.
        """
        return False

    def before(self, core: int, op: Instruction, execution: Execution) -> None:
        """An instruction that touches memory is about to: compute, DMA, tensor_load, tensor_store or device_print.

        Its checked indices are in range. There is no call if a run-time count is zero.
        """

    def after(self, core: int, op: Instruction, execution: Execution) -> None:
        """It has written its outputs."""

    def register(self, core: int, op: Instruction, exact: int) -> None:
        """A move, widen, alu or tensor_load writes its first register with this value, which is not yet wrapped."""

    def branch(self, core: int, op: Instruction, taken: bool) -> None:
        """One engine decides a compare_branch."""

    def barrier(self, op: Instruction) -> None:
        """Every engine of every core has met at the edge of a loop. `op` is that of core 0's Sync engine."""

    def core_barrier(self, ops: Sequence[Instruction]) -> None:
        """The cores meet, each at its op."""

    def send(self, core: int, op: Instruction, exchange: Exchange) -> None:
        """A sendrecv or sendrecv_compute has been issued, and has read its source."""

    def receive(self, core: int, op: Instruction, exchange: Exchange, sender: Exchange) -> None:
        """It has written its destination, with the source of `sender`."""

    def finish(self, op: Instruction, results: Execution) -> None:
        """Every core has ended. `op` is core 0's `return`."""


def announce(observer: Observer, core: int, op: Instruction, execution: Execution) -> bool:
    """Report an instruction that is about to run. True if `after` must follow."""
    views = execution.views
    if execution.is_empty or (views is not None and observer.glance(core, op, execution.places, views)):
        return False
    observer.before(core, op, execution)
    return True
