"""The plain run: the compiler's own output, as ready-made NumPy calls in the order of its schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from nki_compiler.backends.machine.calls import Code
from nki_compiler.backends.machine.products import Crew, thread_count
from nki_compiler.backends.machine.registers import new_registers
from nki_compiler.backends.machine.sequences import Sequenced, meet_alike, sequence_of
from nki_compiler.backends.memory import Array, Hbm
from nki_compiler.backends.memory.faults import StepCounter, fault
from nki_compiler.backends.memory.link import Link
from nki_compiler.backends.memory.meetings import Wait, run_together
from nki_compiler.backends.memory.spaces import fresh_hbm, zero_bytes
from nki_compiler.backends.semantics import CoreState, Fault
from nki_compiler.dialects import trn
from nki_compiler.target.limits import Limits


def plan_of(ops: Sequence[trn.CoreOp]) -> Plan | None:
    """None if only the literal machine can run these cores."""
    cores = [core for op in ops if (core := sequence_of(op))]
    return Plan(cores) if cores and len(cores) == len(ops) and meet_alike(cores) else None


class Plan:
    def __init__(self, cores: Sequence[Sequenced]) -> None:
        written = {address for core in cores for address in _written_tensors(core)}
        self._threads = thread_count()
        self._codes = [Code(core, written, len(cores) == 1, self._threads) for core in cores]
        self._writes = [tensor.address in written for tensor in cores[0].tensors if tensor.role == "argument"]
        self._total = None if any(core.targets for core in cores) else sum(len(core.ops) for core in cores)

    def suits(self, inputs: Sequence[Array]) -> bool:
        """A tile may stand for part of an argument only if no write reaches that under another argument's name."""
        pairs = permutations(zip(inputs, self._writes), 2) if any(self._writes) else ()
        return not any(writes and np.may_share_memory(one, other) for (one, writes), (other, _) in pairs)

    def run(self, inputs: Sequence[Array], limits: Limits) -> list[Array]:
        memories = fresh_hbm([code.tensors for code in self._codes], inputs)
        with ThreadPoolExecutor(self._threads) as executor:  # it starts no thread until it is given work
            run = _Run(Link(), StepCounter(limits, self._total), executor, {})
            run_together([_run_core(number, code, memories[number], run) for number, code in enumerate(self._codes)])
        return run.results.get(0, [])


class _Run(NamedTuple):
    """What the cores share."""

    link: Link
    counter: StepCounter
    executor: Executor
    results: dict[int, list[Array]]


def _written_tensors(core: Sequenced) -> set[int]:
    """The addresses of the tensors in HBM that a core writes."""
    outputs = {
        form: [index for index, access in enumerate(form.accesses) if form.written[index] and not access.on_chip]
        for form in set(core.forms)
    }
    return {
        core.tensors[placement.tensors[index]].address
        for form, placement in zip(core.forms, core.placements)
        for index in outputs[form]
    }


def _run_core(number: int, code: Code, hbm: Hbm, run: _Run) -> Iterator[Wait]:
    link, counter, executor, results = run
    state, registers, storage = CoreState(), new_registers(), code.storage(hbm, zero_bytes(code.homes.arena_bytes))
    table: list[Any] = [state, registers, storage, Crew(executor), *code.views.over(storage.blocks)]
    blocks, position = code.blocks, 0
    while position < len(blocks):
        block = blocks[position]
        position += 1
        counter.count(block.steps, block.loop)
        for function, pick, op in block.calls:
            try:
                function(*pick(table))
            except Fault as error:
                raise fault(error.code, op.site, error.message) from None
        if block.test:
            position = block.target if block.test(registers) else position
        elif block.last and not block.locate:
            yield Wait(block.last.site, block.last.form.options.get("number"))
        elif block.locate:
            execution = block.locate(registers, storage)
            if execution.form.kind == "return":
                results[number] = execution.load()
            else:
                exchange = link.issue(number, execution)
                yield Wait(execution.site, exchange=exchange)
                exchange.receive(state)
