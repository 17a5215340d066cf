"""How long the instructions of a block of verified `nki` IR keep each engine busy."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import ops_of
from nki_compiler.passes.analysis.dependences import blocks_of
from nki_compiler.passes.analysis.engines import engine_for
from nki_compiler.passes.lower.select_dge import select_dge
from nki_compiler.target.costs import cost_of
from nki_compiler.target.devices import Device
from nki_compiler.target.forms import Form


def instructions_by_block(module: ModuleOp) -> Iterator[list[nki.Instruction]]:
    """The instructions of each core and of each loop. Those of different blocks do not overlap in time."""
    for core in nki.cores_of(module):
        for block in blocks_of(core):
            yield [op for op in ops_of(block) if nki.is_instruction(op)]


def with_engine(form: Form, device: Device) -> Form:
    """A computation or a DMA with the engine that the default pipeline will select."""
    return (
        select_dge(form, device)
        if nki.DmaInstruction.matches(form)
        else form.with_options(engine=engine_for(form, device))
    )


def issue_ns(form: Form, device: Device) -> float:
    if (key := (issue_ns, device)) not in form.memo:
        form.memo[key] = cost_of(with_engine(form, device), device).issue_ns
    time_ns: float = form.memo[key]
    return time_ns


def busy_times(ops: list[nki.Instruction], device: Device) -> defaultdict[str, float]:
    busy: defaultdict[str, float] = defaultdict(float)
    for form, count in Counter(op.form for op in ops).items():
        if nki.ComputeInstruction.matches(form) or "dge_mode" in form.options:
            busy[with_engine(form, device).engine] += count * issue_ns(form, device)
    return busy
