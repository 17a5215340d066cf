"""Edges between instructions that the kernel asks for, and the names and regions that instructions carry."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects.attributes import NumberAttr, NumbersAttr, TextAttr
from nki_compiler.dialects.nki import Instruction
from nki_compiler.tracer.context.recorder import Recorder, current
from nki_compiler.tracer.emission.options import member_name
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.enums import dependency
from nki_compiler.tracer.values.objects import NKIObject

Edge = tuple[str, str | Sequence[str]]
"""The name of an instruction, and that of one or several that must come before it."""


class NkiInstruction(NKIObject):
    """What a function of `nki.isa` returns: a handle with which to order the instruction."""

    __slots__ = ("_op",)

    def __init__(self, handle: Instruction) -> None:
        self._op = handle

    def depends_on(self, *producers: NkiInstruction, kind: dependency | None = None) -> NkiInstruction:
        """Wait for `producers` to complete or, with `dependency.schedule`, only stay behind them. Returns self."""
        waits = kind is None or member_name(kind, dependency, "depends_on: kind") == "runtime"
        recorder = current()
        for producer in producers:
            if not isinstance(producer, NkiInstruction):
                raise TypeError(f"depends_on takes what an instruction returns, not {type(producer).__name__}")
            if any(op.get_toplevel_object() is not recorder.module for op in (self._op, producer._op)):
                raise with_diagnostic(ValueError("the instruction belongs to another run of a kernel"), "stale-value")
            _add_edge(self._op, producer._op, "after" if waits else "follows", recorder)
        return self

    def __repr__(self) -> str:
        return f"NkiInstruction({self._op.kind()} at {self._op.site})"


def _add_edge(later: Instruction, earlier: Instruction, kind: str, recorder: Recorder) -> None:
    if "label" not in earlier.properties:
        recorder.labels += 1
        earlier.properties["label"] = NumberAttr.of(recorder.labels)
    labels = later.get(kind, ())
    if earlier.get("label") not in labels:
        later.properties[kind] = NumbersAttr.of((*labels, earlier.get("label")))


def annotate(op: Instruction, name: str | None, recorder: Recorder) -> None:
    """Give a new instruction its `name=`, the open profiler regions, and its place in a `no_reorder` block."""
    if name:
        if not isinstance(name, str):
            raise TypeError(f"{op.kind()}: name must be a string, not {name!r}")
        op.properties["name"] = TextAttr.of(str(name))
        recorder.named.setdefault(name, []).append(op)
    if recorder.regions:
        op.properties["region"] = TextAttr.of("|".join(label for label, _ in recorder.regions))
    if recorder.in_order is not None:
        for earlier in recorder.in_order[-1:]:
            _add_edge(op, earlier, "follows", recorder)
        recorder.in_order.append(op)


def apply_schedule(edges: Iterable[Edge], recorders: Sequence[Recorder]) -> None:
    """Add the edges of `with_schedule` on each core that has both their ends."""
    known = {name for recorder in recorders for name in recorder.named}
    for later, earlier in edges:
        names = [earlier] if isinstance(earlier, str) else list(earlier)
        for name in (later, *names):
            if name not in known:
                nearest = get_close_matches(str(name), sorted(known), 1)
                message = f"with_schedule names {name!r}, but no instruction has that name"
                help = f"did you mean {nearest[0]!r}?" if nearest else None
                report(diagnose("schedule-unknown-name", recorders[0].definition.data, message, help=help))
        for recorder in recorders:
            for op in recorder.named.get(later, ()):
                for producer in (producer for name in names for producer in recorder.named.get(name, ())):
                    _add_edge(op, producer, "after", recorder)
