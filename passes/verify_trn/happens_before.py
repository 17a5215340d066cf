"""The happens-before relation that semaphores establish between two barriers, computed with vector clocks.

A timeline is a sequence of events that always happen in order. An engine has one for the starts of its instructions,
one for their completions, and one for the completions of its transfers on each DMA queue. A vector clock has one entry
for each timeline: the last event that is known to have happened, as the 1-based position of an instruction in its
stream.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects import nki
from nki_compiler.dialects.trn import DmaInstruction, EventSemaphoreOp, Instruction, SequencerInstruction
from nki_compiler.passes.verify_trn.reporting import FatalViolation, describe, violation
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.semaphores import TRANSFER_INCREMENT

VectorClock: TypeAlias = tuple[int, ...]


@dataclass(slots=True, eq=False)
class Node:
    """An instruction in the happens-before graph of a segment."""

    op: Instruction
    position: int
    start_timeline: int
    completion_timeline: int
    is_dma: bool
    awaited: Node | None = None
    """The instruction whose completion satisfies this instruction's wait."""
    start_clock: VectorClock = ()
    """The events that happen before the instruction starts. It is empty until the clocks have been propagated."""

    def happens_after(self, other: Node) -> bool:
        """Whether `other` is always complete when this instruction starts."""
        return self.start_clock[other.completion_timeline] >= other.position

    def completion_clock(self) -> VectorClock:
        """The events that have happened when the instruction is complete."""
        clock = list(self.start_clock)
        clock[self.start_timeline] = clock[self.completion_timeline] = self.position
        return tuple(clock)


@dataclass
class Segment:
    """The instructions on one control-flow path between two barriers, with their vector clocks."""

    streams: dict[str, list[Node]]
    nodes: list[Node] = field(default_factory=list)
    """The instructions of all streams, in a topological order of the happens-before relation."""

    @staticmethod
    def of(ops: Mapping[str, Sequence[Instruction]]) -> Segment:
        """Compute the clocks. Raises `FatalViolation` if a wait deadlocks or does not identify one instruction."""
        timelines: dict[tuple[str, str | None], int] = {}
        streams: dict[str, list[Node]] = {}
        for engine, stream in ops.items():
            starts = timelines[engine, "starts"] = len(timelines)
            streams[engine] = nodes = []
            for position, op in enumerate(stream, 1):
                is_dma = DmaInstruction in type(op).__mro__  # `isinstance` is slow on abstract base classes.
                completions = timelines.setdefault((engine, op.form.queue if is_dma else "completions"), len(timelines))
                nodes.append(Node(op, position, starts, completions, is_dma))
        segment = Segment(streams)
        segment._match_waits()
        segment._propagate_clocks(len(timelines))
        return segment

    def updaters(self) -> dict[int, list[Node]]:
        """The instructions that increment each semaphore, in order."""
        by_semaphore: dict[int, list[Node]] = {}
        for stream in self.streams.values():
            for node in stream:
                if (semaphore := node.op.get("update")) is not None:
                    earlier = by_semaphore.setdefault(semaphore, [])
                    if earlier and earlier[0].completion_timeline != node.completion_timeline:
                        problem = (
                            f"updates S{semaphore}, as does {describe(earlier[0].op)}, "
                            "so the semaphore's value does not show which of them has completed"
                        )
                        raise FatalViolation(violation("trn-semaphore", node.op, problem))
                    earlier.append(node)
        return by_semaphore

    def _match_waits(self) -> None:
        updaters = self.updaters()
        for stream in self.streams.values():
            for node in stream:
                semaphore, value = node.op.get("wait", (0, 0))
                if not value:
                    continue
                sources = updaters.get(semaphore, [])
                increment = TRANSFER_INCREMENT if sources and sources[0].is_dma else 1
                waits = f"waits for S{semaphore} >= {value}"
                if value > increment * len(sources):
                    problem = f"{waits}, but the semaphore only reaches {increment * len(sources)}"
                    raise FatalViolation(violation("trn-deadlock", node.op, problem))
                if value % increment:
                    problem = f"{waits}, a value that the semaphore reaches before a transfer is complete"
                    raise FatalViolation(violation("trn-semaphore", node.op, problem))
                node.awaited = sources[value // increment - 1]

    def _propagate_clocks(self, timeline_count: int) -> None:
        """Advance each stream as far as its waits allow, and repeat until no stream makes progress."""
        cursors = dict.fromkeys(self.streams, 0)
        while True:
            visited = len(self.nodes)
            for engine, stream in self.streams.items():
                index = cursors[engine]
                clock = stream[index - 1].start_clock if index else (0,) * timeline_count
                while index < len(stream):
                    node = stream[index]
                    if node.awaited is not None:
                        if not node.awaited.start_clock:
                            break
                        clock = tuple(map(max, clock, node.awaited.completion_clock()))
                    node.start_clock = clock
                    self.nodes.append(node)
                    index += 1
                cursors[engine] = index
            if len(self.nodes) == visited:
                break
        blocked = [stream[cursors[engine]] for engine, stream in self.streams.items() if cursors[engine] < len(stream)]
        if blocked:
            notes = [f"{describe(node.op)} waits for {describe(node.awaited.op)}" for node in blocked if node.awaited]
            raise FatalViolation(violation("trn-deadlock", blocked[0].op, "has a wait that is never met", notes))


def check_transfers(segment: Segment) -> Iterator[Diagnostic]:
    """Check that transfers in flight never share a semaphore, and that all complete before the segment ends."""
    for semaphore, nodes in segment.updaters().items():
        for earlier, node in zip(nodes, nodes[1:] if nodes[0].is_dma else ()):
            if not node.happens_after(earlier):
                problem = f"reuses S{semaphore} while {describe(earlier.op)} may still increment it"
                yield violation("trn-semaphore", node.op, problem)
    end = segment.streams["sync"][-1]
    exits = [end] if nki.ReturnOp.matches(end.op.form) else [segment.streams[engine][-1] for engine in ENGINES]
    for last in {node.completion_timeline: node for node in segment.nodes if node.is_dma}.values():
        if not any(node.happens_after(last) for node in exits):
            yield violation("trn-race", last.op, f"may still be running at the {end.op.form.kind} of {end.op.site}")


def check_register_waits(segment: Segment) -> Iterator[Diagnostic]:
    """Check that each data instruction waits for the instructions that write the registers it reads."""
    for stream in segment.streams.values():
        writers: dict[int, Node] = {}
        for node in stream:
            op = node.op
            registers = op.placement.registers
            if op.DEFINES:
                writers[registers[0].number] = writers[registers[0].number + registers[0].wide] = node
            elif registers and not isinstance(op, SequencerInstruction):
                for register in registers:
                    for writer in (writers.get(register.number), writers.get(register.number + register.wide)):
                        if writer is not None and not node.happens_after(writer):
                            problem = f"reads {register} without a wait for {describe(writer.op)}"
                            yield violation("trn-race", op, problem)


def needed_waits(segment: Segment) -> Iterator[Instruction]:
    """Yield the instructions whose wait is not redundant.

    A wait is redundant if an earlier wait of its stream implies it, or if a later one does and only
    `trn.event_semaphore` ops run in between.
    """
    for stream in segment.streams.values():
        for index, node in enumerate(stream):
            awaited = node.awaited
            if awaited is None or (index and stream[index - 1].happens_after(awaited)):
                continue
            implied = False
            while not implied and type(stream[index].op) is EventSemaphoreOp and index + 1 < len(stream):
                index += 1
                if (later := stream[index].awaited) is not None:
                    implied = later.completion_clock()[awaited.completion_timeline] >= awaited.position
            if not implied:
                yield node.op
