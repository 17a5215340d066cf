"""Simulates the streams of all cores from one barrier to the next."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nki_compiler.backends.timing.control_flow import Step
from nki_compiler.backends.timing.dma import DmaEngines, HbmStack, Queue
from nki_compiler.backends.timing.events import Actor, Arrivals, EventQueue, Semaphores
from nki_compiler.backends.timing.records import Phase, Record, Signal
from nki_compiler.backends.timing.throttle import Throttle
from nki_compiler.diagnostics import DeviceError, diagnose
from nki_compiler.dialects.nki import CoreBarrierOp
from nki_compiler.dialects.traits import Rendezvous
from nki_compiler.dialects.trn import INSTRUCTIONS, ComputeInstruction, Instruction
from nki_compiler.target.costs import PARAMETERS, Cost, cost_of
from nki_compiler.target.devices import PSUM_BYTES, Device
from nki_compiler.target.forms import Form

_CORE_BARRIER = INSTRUCTIONS[CoreBarrierOp.kind()]


@dataclass
class _Core:
    number: int
    semaphores: Semaphores
    engines: DmaEngines
    queues: dict[str | None, Queue] = field(default_factory=dict)
    ports: dict[object, tuple[float, Record]] = field(default_factory=dict)
    """For each shared port, when it becomes free and which instruction holds it."""


def deadlock(op: Instruction, core: int, waits_for: str) -> DeviceError:
    message = f"the {op.form.engine} engine of core {core} waits for {waits_for}, which never comes"
    return DeviceError(diagnose("deadlock", op.site, message))


class _Simulation:
    def __init__(self, device: Device, cores: int) -> None:
        self.device, self.table, self.events = device, PARAMETERS[device], EventQueue()
        hbm = HbmStack()
        self.cores = [_Core(number, Semaphores(self.events), DmaEngines(hbm)) for number in range(cores)]
        self.arrivals = Arrivals(self.events, cores)
        self.costs: dict[Form, Cost] = {}

    def stream(self, core: _Core, steps: list[Step], records: list[Record]) -> Actor:
        """The actor of one engine. Its instructions start in order and complete in order."""
        costs, semaphores, latency = self.costs, core.semaphores, self.table.semaphore_ns
        signals, now = semaphores.signals, 0.0
        throttle, word = Throttle(self.table), self.table.dma_word_bytes
        record: Record | None = None
        latest: Record | None = None
        for op, form in steps:
            cost = costs.get(form) or costs.setdefault(form, cost_of(form, self.device))
            properties: Mapping[str, Any] = op.properties
            cause: Signal | None = record
            stall = None
            if (wait := properties.get("wait")) is not None and wait.data[1] > 0:
                semaphore, value = wait.data
                if len(signals[semaphore]) < value:
                    semaphores.block(semaphore, value)
                    yield None
                signal = signals[semaphore][value - 1]
                if signal.done + latency > now:
                    now, cause, stall = signal.done + latency, signal, "wait"
            if cost.port:
                yield now
                port = self._psum_port(op) if cost.port == "psum" else cost.port
                if port in core.ports and core.ports[port][0] > now:
                    (now, cause), stall = core.ports[port], "port"
            elif type(op) is _CORE_BARRIER:
                arrival = self.arrivals.arrive(form.kind, core.number, Record(op, cost, now, now, now, cause, stall))
                if (last := (yield from self.arrivals.wait(arrival))).done > now:
                    now, cause, stall = last.done, last, "peer"
            if cost.throttled:
                cost = throttle.admit(cost, now)
            elif cost.misaligned and any(address % word for address in op.placement.addresses):
                cost = cost.misaligned

            record = Record(op, cost, now, now + cost.issue_ns, now + cost.done_ns, cause, stall)
            records.append(record)
            if cost.port:
                core.ports[port] = (now + cost.port_ns, record)
            now = record.free
            if cost.transfer:
                self._issue(core, form, record)
                continue
            if latest is None or record.done >= latest.done:
                latest = record
            record.done = latest.done
            if (update := properties.get("update")) is not None:
                semaphores.add(update.data, latest)

    def _psum_port(self, op: Instruction) -> int:
        address = next(at for at, a in zip(op.placement.addresses, op.form.accesses) if a.memory == "psum")
        return address * self.table.psum_ports // PSUM_BYTES

    def _issue(self, core: _Core, form: Form, record: Record) -> None:
        """Queue a transfer. All ranks are taken to run in step, so a collective waits only for the other cores."""
        name, rendezvous = form.queue, None
        if name not in core.queues:
            core.queues[name] = Queue(core.engines, core.semaphores, self.events, self.table, self.arrivals)
        if len(self.cores) > 1 and Rendezvous.of(form):
            issued = Record(record.op, record.cost, record.start, record.free, record.free, record.cause, record.stall)
            rendezvous = self.arrivals.arrive(name, core.number, issued)
        core.queues[name].put(record, rendezvous)

    def check_finished(
        self, streams: Mapping[tuple[int, str], list[Step]], records: Mapping[tuple[int, str], list[Record]]
    ) -> None:
        """Raise `deadlock` if work is left. An unmatched rendezvous is blamed before any other wait."""
        for number, core in enumerate(self.cores):
            for queue in core.queues.values():
                if queue.pending:
                    op = queue.pending[0][0].op
                    raise deadlock(op, number, f"the other core's {op.form.kind}")
        stuck = [
            (key[0], steps[len(records[key])][0]) for key, steps in streams.items() if len(records[key]) < len(steps)
        ]
        for number, op in sorted(stuck, key=lambda at: (type(at[1]) is not _CORE_BARRIER, at[1].get("order", 0))):
            semaphore, value = op.get("wait", (0, 0))
            met = len(self.cores[number].semaphores.signals[semaphore]) >= value
            raise deadlock(op, number, "the other core's core_barrier" if met else f"S{semaphore} >= {value}")


def simulate_phase(streams: Mapping[tuple[int, str], list[Step]], device: Device, barrier: Instruction | None) -> Phase:
    """Time the steps of each (core, engine), and then the barrier that ends them, if there is one."""
    cores = len({core for core, _ in streams})
    simulation, table = _Simulation(device, cores), PARAMETERS[device]
    records: dict[tuple[int, str], list[Record]] = {key: [] for key in streams}
    for key, steps in streams.items():
        simulation.events.wake(simulation.stream(simulation.cores[key[0]], steps, records[key]), 0.0)
    simulation.events.run()
    simulation.check_finished(streams, records)

    ends: list[tuple[float, Signal | None]] = [(0.0, None)]
    ends += [(queue.last.done, queue.last) for core in simulation.cores for queue in core.queues.values() if queue.last]
    for (_, engine), ran in records.items():
        on_engine = (record for record in reversed(ran) if not record.cost.transfer)
        if final := next(on_engine, None):
            ends.append((final.done, final))
        if barrier and engine == "vector":
            drain = table.vector_drain_cycles / device.clock_ghz[engine]
            if final := next((r for r in reversed(ran) if isinstance(r.op, ComputeInstruction)), None):
                ends.append((final.done + drain, final))
    drained, last = max(ends, key=lambda end: end[0])
    barrier_ns = table.barrier_ns + (cores > 1) * table.core_barrier_ns if barrier else 0.0
    slices = [core.engines.slices for core in simulation.cores]
    return Phase(records, slices, last, drained, drained + barrier_ns, barrier)
