"""The link between the cores of a rank: `sendrecv` and `sendrecv_compute`, matched in order on each pipe."""

from __future__ import annotations

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.spaces import Array
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.runtime.ranks import Rank
from nki_compiler.backends.runtime.rendezvous import Party, Rendezvous
from nki_compiler.backends.semantics import CoreState

_SENDER, _RECEIVER = range(2)


class Exchange(Party):
    """One core's side of a `sendrecv` or `sendrecv_compute`. Creating it issues the send and the receive."""

    def __init__(self, rank: Rank, core: int, execution: Execution) -> None:
        self.core, self.execution, self.site = core, execution, execution.site
        self.payload: Array | None = None
        options = execution.form.options
        outward = core, options["send_to_rank"], options.get("pipe_id")
        inward = options["recv_from_rank"], core, options.get("pipe_id")
        self._send: Rendezvous[Exchange | None] = rank.table.arrive(outward, 2, _SENDER, self)
        self._receive: Rendezvous[Exchange | None] = rank.table.arrive(inward, 2, _RECEIVER, None)

    @property
    def is_matched(self) -> bool:
        return self._send.is_complete and self._receive.is_complete

    def read_source(self) -> Array:
        """The data to send. The first call copies the source, which may be overwritten from then on."""
        if self.payload is None:
            self.payload = self.execution.load()[self.execution.form.roles.index("src")].copy()
        return self.payload

    def receive(self, state: CoreState) -> Exchange:
        """Write the destination, and return the side that sent the data."""
        sender = self._receive.seats[_SENDER]
        self._receive.seats[_SENDER] = None  # breaks a reference cycle, so that the payload is freed
        assert sender is not None
        own, received = self.read_source(), sender.read_source()
        if (own.size, own.dtype) != (received.size, received.dtype):
            sent = f"core {sender.core} sends {received.dtype} {received.shape} at {sender.site}"
            raise fault("exchange-mismatch", self.site, f"core {self.core} expects {own.dtype} {own.shape}, but {sent}")
        inputs = [own if role == "src" else None for role in self.execution.form.roles]
        self.execution.run(state, inputs, received.reshape(own.shape))
        return sender

    def describe(self) -> str:
        kind, options = self.execution.form.kind, self.execution.form.options
        peer = options["send_to_rank" if self._receive.is_complete else "recv_from_rank"]
        pipe = f" on pipe {options['pipe_id']}" if "pipe_id" in options else ""
        return f"core {self.core} waits for a matching {kind} of core {peer}{pipe}"
