"""Ordering edges between instructions, from `depends_on`, `no_reorder` and `with_schedule`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from nki_compiler.diagnostics import diagnose, report
from nki_compiler.dialects.attributes import NumberAttr, NumbersAttr
from nki_compiler.dialects.nki import RegisterAllocOp, RegisterMoveOp, ScalarOp
from nki_compiler.tracer.context.recorder import Recorder, active_recorder, current_recorder
from nki_compiler.tracer.context.trace import Entry, Value
from nki_compiler.tracer.emission.options import member_name
from nki_compiler.tracer.errors.annotating import with_diagnostic
from nki_compiler.tracer.values.enums import dependency
from nki_compiler.tracer.values.objects import NKIObject

Edge = tuple[str, str | Sequence[str]] | tuple[str, str | Sequence[str], dependency | None]
"""An instruction's name, the name or names of the instructions that it depends on, and optionally the edge's kind."""


class NkiInstruction(NKIObject):
    """The handle that a function of `nki.isa` returns. Use `depends_on` to order the instruction."""

    __slots__ = ("_op", "_owner")

    def __init__(self, handle: Value) -> None:
        self._op, self._owner = handle, active_recorder()

    def depends_on(self, *producers: NkiInstruction, kind: dependency | None = None) -> NkiInstruction:
        """Make this instruction wait for `producers` to complete, and return it.

        With `kind=dependency.schedule`, it is only scheduled after them and does not wait.
        """
        attribute, recorder = _edge_attribute(kind, "depends_on"), current_recorder()
        for producer in producers:
            if not isinstance(producer, NkiInstruction):
                raise TypeError(f"depends_on takes what an instruction returns, not {type(producer).__name__}")
            if self._owner is not recorder or producer._owner is not recorder:
                raise with_diagnostic(ValueError("the instruction belongs to another run of a kernel"), "stale-value")
            add_edge(self._op, producer._op, attribute, recorder)
        return self

    def __repr__(self) -> str:
        assert self._owner is not None
        entry = self._owner.ops.entries[self._op]
        return f"NkiInstruction({entry.form and entry.form.kind} at {entry.site})"


def _edge_attribute(kind: object, function: str) -> str:
    """The attribute that records an edge of a `dependency` kind. An edge without a kind waits."""
    return "after" if kind is None or member_name(kind, dependency, f"{function}: kind") == "runtime" else "follows"


def edges_with_kind(edges: Iterable[Edge], default: dependency | None) -> list[Edge]:
    """Check the edges of `with_schedule`, and give `default` to each one that has no kind of its own."""
    complete: list[Edge] = []
    for edge in edges:
        if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
            raise TypeError(f"with_schedule: an edge is (later, earlier) or (later, earlier, kind), not {edge!r}")
        kind = edge[2] if len(edge) == 3 else default
        _edge_attribute(kind, "with_schedule")
        complete.append((edge[0], edge[1], kind))
    return complete


def add_edge(later: Value, earlier: Value, kind: str, recorder: Recorder) -> None:
    """Order two instructions. The kind "after" waits for completion, and "follows" only constrains the schedule."""
    ops = recorder.ops
    if (label := ops.get(earlier, "label")) is None:
        label = recorder.label_count = recorder.label_count + 1
        ops.set(earlier, "label", NumberAttr.of(label))
    if label not in (labels := ops.get(later, kind, ())):
        ops.set(later, kind, NumbersAttr.of((*labels, label)))


def add_to_no_reorder_block(op: Value, block: list[Value], recorder: Recorder) -> None:
    """Schedule a new instruction after the last one of the open `no_reorder` block."""
    for earlier in block[-1:]:
        add_edge(op, earlier, "follows", recorder)
    block.append(op)
    entries, loop = recorder.ops.entries, recorder.loop
    form, operands = entries[op].form, entries[op].operands
    if form and loop is not None and _is_computed_from(operands[len(form.roles) :], loop, entries):
        message = f"{form.kind} uses the variable of the device loop at {entries[loop].site} inside nl.no_reorder()"
        recorder.report("loop-variable-in-no-reorder", message)


def _is_computed_from(scalars: Sequence[Value], loop: Value, entries: Sequence[Entry]) -> bool:
    """Whether any scalar depends on an open loop's variable, through arithmetic or a register that was set from it."""
    pending, visited = list(scalars), set()
    while pending:
        value = pending.pop()
        if value == loop:
            return True
        if value not in visited and issubclass(entries[value].op, ScalarOp):
            visited.add(value)
            pending += entries[value].operands
            if entries[value].op is RegisterAllocOp:
                moves = (entry.operands for entry in entries[max(value, loop) :] if entry.op is RegisterMoveOp)
                pending += [source for register, source in moves if register == value]
    return False


def apply_schedule(edges: Iterable[Edge], recorders: Sequence[Recorder]) -> None:
    """Add the edges of `with_schedule`, on each core that has both of an edge's instructions."""
    known = {name for recorder in recorders for name in recorder.named_ops}
    for later, earlier, *kind in edges:
        attribute = _edge_attribute(kind[0] if kind else None, "with_schedule")
        names = [earlier] if isinstance(earlier, str) else list(earlier)
        for name in (later, *names):
            if name not in known:
                nearest = get_close_matches(str(name), sorted(known), 1)
                message = f"with_schedule names {name!r}, but no instruction has that name"
                help = f"did you mean {nearest[0]!r}?" if nearest else None
                report(diagnose("schedule-unknown-name", recorders[0].definition.data, message, help=help))
        for recorder in recorders:
            for op in recorder.named_ops.get(later, ()):
                for producer in (producer for name in names for producer in recorder.named_ops.get(name, ())):
                    add_edge(op, producer, attribute, recorder)
