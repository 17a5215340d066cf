"""What the semaphores prove between two barriers, as vector clocks.

A lane is a sequence of events that happen in order: the starts of an engine's instructions, their completions, or the
completions of the transfers that an engine puts on one queue. A clock gives, for each lane, the last event that is
known to have happened, as the instruction's position in its stream, from 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from nki_compiler.diagnostics import Diagnostic
from nki_compiler.dialects.trn import DmaInstruction, Instruction, SequencerInstruction
from nki_compiler.passes.verify_trn.reporting import Unprovable, finding, named
from nki_compiler.target.devices import ENGINES
from nki_compiler.target.semaphores import TRANSFER_INCREMENT

Clock: TypeAlias = tuple[int, ...]


@dataclass(slots=True, eq=False)
class Step:
    """One instruction of an epoch."""

    op: Instruction
    position: int
    starts: int
    """The lane of its engine's starts."""
    completes: int
    """The lane in which it completes."""
    is_dma: bool
    awaited: Step | None = None
    """The instruction whose completion meets its wait."""
    known: Clock = ()
    """What has happened for certain when it starts. Empty until the instruction is reached."""

    def after(self, other: Step) -> bool:
        """Whether `other` is complete when this one starts."""
        return self.known[other.completes] >= other.position

    def proves(self) -> Clock:
        """What has happened for certain when it is complete."""
        clock = list(self.known)
        clock[self.starts] = clock[self.completes] = self.position
        return tuple(clock)


@dataclass
class Epoch:
    """The instructions on one path between two barriers."""

    streams: dict[str, list[Step]]
    steps: list[Step] = field(default_factory=list)
    """All of them, in one order that the semaphores allow."""

    @staticmethod
    def of(ops: Mapping[str, Sequence[Instruction]]) -> Epoch:
        lanes: dict[tuple[str, str | None], int] = {}
        streams: dict[str, list[Step]] = {}
        for engine, stream in ops.items():
            starts = lanes[engine, "starts"] = len(lanes)
            streams[engine] = steps = []
            for position, op in enumerate(stream, 1):
                is_dma = DmaInstruction in type(op).__mro__
                completes = lanes.setdefault((engine, op.form.queue if is_dma else "completions"), len(lanes))
                steps.append(Step(op, position, starts, completes, is_dma))
        epoch = Epoch(streams)
        epoch._match_waits()
        epoch._run(len(lanes))
        return epoch

    def updaters(self) -> dict[int, list[Step]]:
        """The instructions that increment each semaphore, in order."""
        found: dict[int, list[Step]] = {}
        for stream in self.streams.values():
            for step in stream:
                if (semaphore := step.op.get("update")) is not None:
                    earlier = found.setdefault(semaphore, [])
                    if earlier and earlier[0].completes != step.completes:
                        shared = f"updates S{semaphore}, as does {named(earlier[0].op)}, so its value proves neither"
                        raise Unprovable(finding("trn-semaphore", step.op, shared))
                    earlier.append(step)
        return found

    def _match_waits(self) -> None:
        updaters = self.updaters()
        for stream in self.streams.values():
            for step in stream:
                semaphore, value = step.op.get("wait", (0, 0))
                if not value:
                    continue
                sources = updaters.get(semaphore, [])
                increment = TRANSFER_INCREMENT if sources and sources[0].is_dma else 1
                waits = f"waits for S{semaphore} >= {value}"
                if value > increment * len(sources):
                    short = f"{waits}, but it only reaches {increment * len(sources)}"
                    raise Unprovable(finding("trn-deadlock", step.op, short))
                if value % increment:
                    raise Unprovable(finding("trn-semaphore", step.op, f"{waits}, which is only part of a transfer"))
                step.awaited = sources[value // increment - 1]

    def _run(self, lanes: int) -> None:
        """Advance each stream as far as its waits allow, until none moves."""
        reached = dict.fromkeys(self.streams, 0)
        while True:
            before = len(self.steps)
            for engine, stream in self.streams.items():
                index = reached[engine]
                known = stream[index - 1].known if index else (0,) * lanes
                while index < len(stream):
                    step = stream[index]
                    if step.awaited is not None:
                        if not step.awaited.known:
                            break
                        known = tuple(map(max, known, step.awaited.proves()))
                    step.known = known
                    self.steps.append(step)
                    index += 1
                reached[engine] = index
            if len(self.steps) == before:
                break
        stuck = [stream[reached[engine]] for engine, stream in self.streams.items() if reached[engine] < len(stream)]
        if stuck:
            notes = [f"{named(step.op)} waits for {named(step.awaited.op)}" for step in stuck if step.awaited]
            raise Unprovable(finding("trn-deadlock", stuck[0].op, "has a wait that is never met", notes))


def check_transfers(epoch: Epoch) -> Iterator[Diagnostic]:
    """No two transfers count on one semaphore at a time, and none outlasts the epoch."""
    for semaphore, steps in epoch.updaters().items():
        for earlier, step in zip(steps, steps[1:] if steps[0].is_dma else ()):
            if not step.after(earlier):
                busy = f"reuses S{semaphore} while {named(earlier.op)} may still count on it"
                yield finding("trn-semaphore", step.op, busy)
    end = epoch.streams["sync"][-1]
    witnesses = [end] if end.op.form.kind == "return" else [epoch.streams[engine][-1] for engine in ENGINES]
    for last in {step.completes: step for step in epoch.steps if step.is_dma}.values():
        if not any(witness.after(last) for witness in witnesses):
            yield finding("trn-race", last.op, f"may still be running at the {end.op.form.kind} of {end.op.site}")


def check_register_waits(epoch: Epoch) -> Iterator[Diagnostic]:
    """A data instruction sees a register only once its writer is complete."""
    for stream in epoch.streams.values():
        writers: dict[int, Step] = {}
        for step in stream:
            op = step.op
            registers = op.placement.registers
            if op.DEFINES:
                writers[registers[0].number] = writers[registers[0].number + registers[0].wide] = step
            elif registers and not isinstance(op, SequencerInstruction):
                for register in registers:
                    for writer in (writers.get(register.number), writers.get(register.number + register.wide)):
                        if writer is not None and not step.after(writer):
                            yield finding("trn-race", op, f"reads {register} without a wait for {named(writer.op)}")


def needed_waits(epoch: Epoch) -> Iterator[Instruction]:
    """The instructions whose wait tells their engine something that no other wait does, before anything runs."""
    for stream in epoch.streams.values():
        for index, step in enumerate(stream):
            if step.awaited is None or (index and stream[index - 1].after(step.awaited)):
                continue
            implied = False
            while not implied and stream[index].op.form.kind == "event_semaphore" and index + 1 < len(stream):
                index += 1
                later = stream[index].awaited
                implied = later is not None and later.proves()[step.awaited.completes] >= step.awaited.position
            if not implied:
                yield step.op
