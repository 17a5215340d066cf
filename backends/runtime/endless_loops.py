"""Detects a `while_loop` that can never end, long before it exceeds `Limits.max_steps`.

A loop's condition usually depends on few registers and tensors: its backward slice. If they hold the same values after
two different trips, the trips in between repeat forever. They are compared after 60 trips, then 120, 240 and so on,
which costs almost nothing and finds every period that divides one of those numbers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.places import whole_tensor
from nki_compiler.backends.memory.spaces import Space
from nki_compiler.backends.semantics import randomness
from nki_compiler.diagnostics import Site
from nki_compiler.dialects.traits import Rendezvous
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.forms import Form

_FIRST_CHECK = 60
_MAX_BYTES = 1 << 24
_UNKNOWN = "unknown"
"""The key for state that is not compared: accumulators, generators, other cores or ranks, and very large tensors."""
_OUT_OF_BOUNDS_WRITE = "out-of-bounds write"
"""The key for a write at an unchecked scalar offset, which may change any tensor in HBM."""


class Effect(NamedTuple):
    """The registers and tensors that one op writes, and those that it reads. The backend chooses their keys."""

    writes: Sequence[Hashable]
    reads: Sequence[Hashable]


def effects_of(
    form: Form, keys: Sequence[Hashable], tensors: Sequence[Tensor], scalars: Effect, alone: bool
) -> list[Effect]:
    """The effects of an instruction with the operands `keys` and `tensors`. `alone` means there is no other core."""
    written = [key for key, writes in zip(keys, form.written) if writes]
    reads = [*keys, *scalars.reads]
    has_state = "reduce_res" in form.roles or form.options.get("reduce_cmd") == "reduce"
    if has_state or Rendezvous.of(form) or form.kind in randomness.SEMANTICS:
        reads.append(_UNKNOWN)
    effects = [Effect([*written, *scalars.writes], reads)]
    for key, tensor, access, writes in zip(keys, tensors, form.accesses, form.written):
        memory = tensor.buffer.memory if tensor.buffer.on_chip else "hbm"
        is_unchecked = access.dynamic is not None and access.dynamic.kind == "scalar" and not access.on_chip
        if tensor.buffer.bytes > _MAX_BYTES or (tensor.buffer.memory == "shared_hbm" and not alone):
            effects.append(Effect([key], [_UNKNOWN]))
        if tensor.role == "pinned":
            effects += [Effect([key], [("pinned", memory)]), Effect([("pinned", memory)], [key] if writes else [])]
        if not access.on_chip:
            effects.append(Effect([key], [_OUT_OF_BOUNDS_WRITE]))
        if is_unchecked:
            effects.append(Effect([_OUT_OF_BOUNDS_WRITE] if writes else effects[0].writes, [_UNKNOWN]))
    return effects


def backward_slice(conditions: Iterable[Hashable], effects: Iterable[Effect]) -> Collection[Hashable] | None:
    """The keys that the conditions depend on, transitively. None if that includes state that cannot be compared."""
    sources: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    for writes, reads in effects:
        for key in writes:
            sources[key].update(reads)
    found, pending = set(conditions), list(conditions)
    while pending:
        pending += (new := sources[pending.pop()] - found)
        found |= new
    return None if _UNKNOWN in found else found


def contents_of(tensor: Tensor, space: Space) -> bytes:
    return np.asarray(whole_tensor(tensor).load(space)).tobytes()


class CycleDetector:
    """Detects a repeated state of one loop in one run. `state` returns the values of the loop condition's slice."""

    def __init__(self, site: Site, state: Callable[[], object]) -> None:
        self._site, self._state = site, state
        self.begin()

    def begin(self) -> None:
        """Start counting again, for a new entry into the loop."""
        self._trips, self._next_check = 0, _FIRST_CHECK
        self._seen: object = None

    def end_trip(self) -> None:
        """Count a trip, and raise `step-limit` if the state is seen to repeat."""
        self._trips += 1
        if self._trips == self._next_check:
            earlier, self._seen = self._seen, self._state()
            if earlier == self._seen:
                same = f"is the same after {self._trips} trips as after {self._trips // 2}"
                raise fault(
                    "step-limit", self._site, f"this loop can never end: all that its condition depends on {same}"
                )
            self._next_check *= 2
