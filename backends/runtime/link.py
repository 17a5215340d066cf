"""The link between the two cores: `sendrecv` and `sendrecv_compute`, matched in order on each pipe."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.spaces import Array
from nki_compiler.backends.runtime.execution import Execution
from nki_compiler.backends.semantics import CoreState


@dataclass(eq=False)
class Exchange:
    """One core's side of a `sendrecv` or `sendrecv_compute`."""

    core: int
    execution: Execution
    sender: Exchange | None = None
    """The side whose source this one receives, once that side has been issued."""
    has_receiver: bool = False
    payload: Array | None = None

    @property
    def is_matched(self) -> bool:
        return self.sender is not None and self.has_receiver

    def read_source(self) -> Array:
        """The data to send. The first call copies the source, which may be overwritten from then on."""
        if self.payload is None:
            self.payload = self.execution.load()[self.execution.form.roles.index("src")].copy()
        return self.payload

    def receive(self, state: CoreState) -> Exchange:
        """Write the destination, and return the side that sent the data."""
        assert self.sender is not None
        own, received = self.read_source(), self.sender.read_source()
        if (own.size, own.dtype) != (received.size, received.dtype):
            sent = f"core {self.sender.core} sends {received.dtype} {received.shape} at {self.sender.execution.site}"
            message = f"core {self.core} expects {own.dtype} {own.shape}, but {sent}"
            raise fault("exchange-mismatch", self.execution.site, message)
        inputs = [own if role == "src" else None for role in self.execution.form.roles]
        self.execution.run(state, inputs, received.reshape(own.shape))
        sender, self.sender = self.sender, None  # break the reference cycle, to free the payloads at once
        return sender

    def describe(self) -> str:
        """What this side is waiting for, for a deadlock message."""
        kind, options = self.execution.form.kind, self.execution.form.options
        peer = options["recv_from_rank" if self.sender is None else "send_to_rank"]
        pipe = f" on pipe {options['pipe_id']}" if "pipe_id" in options else ""
        return f"core {self.core} waits for a matching {kind} of core {peer}{pipe}"


class Link:
    """Matches sends with receives. It holds the sides that have been issued and are not matched yet."""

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
