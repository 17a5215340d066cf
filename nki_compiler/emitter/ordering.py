"""Decides how the ordering edges of a core are written: as `no_reorder` blocks, or as calls of `depends_on`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from xdsl.ir import Operation

from nki_compiler.dialects import nki
from nki_compiler.dialects.building import all_ops_of
from nki_compiler.emitter.syntax import Statement, Use


class Ordering:
    """An instruction that follows the one right before it shares a `no_reorder` block with it.

    Every other edge becomes a call of `depends_on`, after the later of its two instructions.
    """

    def __init__(self, core: nki.CoreOp) -> None:
        self.chained_to_next: set[Operation] = set()
        """The instructions whose `no_reorder` block goes on after them."""
        self.needs_handle: set[nki.Instruction] = set()
        self._edges: defaultdict[Operation, list[tuple[nki.Instruction, nki.Instruction, str]]] = defaultdict(list)
        ops = [op for op in all_ops_of(core.block) if op.regions or nki.is_instruction(op)]
        previous = {second: first for first, second in pairwise(ops) if first.parent is second.parent}
        position = {op: index for index, op in enumerate(ops)}
        ordered = [op for op in ops if nki.is_instruction(op) and op.has_ordering_edges]
        labelled: defaultdict[int, list[nki.Instruction]] = defaultdict(list)
        for op in ordered:
            labelled[op.get("label")].append(op)
        for op in ordered:
            for kind in ("after", "follows"):
                for producer in (producer for label in op.get(kind, ()) for producer in labelled[label]):
                    if kind == "follows" and previous.get(op) is producer:
                        self.chained_to_next.add(producer)
                    else:
                        self.needs_handle.update((op, producer))
                        self._edges[max(op, producer, key=position.__getitem__)].append((op, producer, kind))

    def statements_after(self, op: Operation) -> Iterator[Statement]:
        for consumer, producer, kind in self._edges.get(op, ()):
            keyword = ", kind=nisa.dependency.schedule" if kind == "follows" else ""
            yield Statement((Use(consumer), ".depends_on(", Use(producer), f"{keyword})"))
