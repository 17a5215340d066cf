"""The link between the two cores: `sendrecv` and `sendrecv_compute`, matched in order on each pipe."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.spaces import Array
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.semantics import CoreState

LINK_KINDS = ("sendrecv", "sendrecv_compute")


@dataclass(eq=False)
class Exchange:
    """One core's half of an exchange."""

    core: int
    execution: Execution
    sender: Exchange | None = None
    """The half whose source it receives, once that is issued."""
    has_receiver: bool = False
    payload: Array | None = None

    @property
    def is_matched(self) -> bool:
        return self.sender is not None and self.has_receiver

    def read_source(self) -> Array:
        """Copy the source, the first time. From then on it is free."""
        if self.payload is None:
            self.payload = self.execution.load()[self.execution.form.roles.index("src")].copy()
        return self.payload

    def receive(self, state: CoreState) -> Exchange:
        """Write the destination. Gives the half that sent the data."""
        assert self.sender is not None
        own, received = self.read_source(), self.sender.read_source()
        if (own.size, own.dtype) != (received.size, received.dtype):
            sent = f"core {self.sender.core} sends {received.dtype} {received.shape} at {self.sender.execution.site}"
            message = f"core {self.core} expects {own.dtype} {own.shape}, but {sent}"
            raise fault("exchange-mismatch", self.execution.site, message)
        inputs = [own if role == "src" else None for role in self.execution.form.roles]
        self.execution.run(state, inputs, received.reshape(own.shape))
        sender, self.sender = self.sender, None  # in a cycle, the payloads would stay until a collection
        return sender

    def describe(self) -> str:
        """What it waits for."""
        kind, options = self.execution.form.kind, self.execution.form.options
        peer = options["recv_from_rank" if self.sender is None else "send_to_rank"]
        pipe = f" on pipe {options['pipe_id']}" if "pipe_id" in options else ""
        return f"core {self.core} waits for a matching {kind} of core {peer}{pipe}"


class Link:
    """The halves that have been issued and wait for their match."""

    def __init__(self) -> None:
        self._sends: defaultdict[object, deque[Exchange]] = defaultdict(deque)
        self._receives: defaultdict[object, deque[Exchange]] = defaultdict(deque)

    def issue(self, core: int, execution: Execution) -> Exchange:
        exchange, options = Exchange(core, execution), execution.form.options
        outward = core, options["send_to_rank"], options.get("pipe_id")
        inward = options["recv_from_rank"], core, options.get("pipe_id")
        self._sends[outward].append(exchange)
        self._receives[inward].append(exchange)
        for channel in (outward, inward):
            if self._sends[channel] and self._receives[channel]:
                sender = self._sends[channel].popleft()
                sender.has_receiver = True
                self._receives[channel].popleft().sender = sender
        return exchange
