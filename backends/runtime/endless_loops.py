"""Finds a `while_loop` that can never end, long before it has used up `Limits.max_steps`.

Few registers and tensors have a say in a loop's condition. If they hold the same after two different trips, the trips
in between repeat for ever. They are compared after 60 trips, then 120, 240 and so on, which costs next to nothing and
finds every period that divides one of those numbers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nki_compiler.backends.faults import fault
from nki_compiler.backends.memory.places import whole_tensor
from nki_compiler.backends.memory.spaces import Space
from nki_compiler.backends.runtime.link import LINK_KINDS
from nki_compiler.backends.semantics import randomness
from nki_compiler.diagnostics import Site
from nki_compiler.dialects.trn import Tensor
from nki_compiler.target.forms import Form

_FIRST_LOOK = 60
_MOST_BYTES = 1 << 24
_UNKNOWN = "what cannot be compared"


class Effect(NamedTuple):
    """What one op of a loop's body does. Registers and tensors go by any key of the backend's."""

    writes: Sequence[Hashable]
    reads: Sequence[Hashable]


def effects_of(
    form: Form, keys: Sequence[Hashable], tensors: Sequence[Tensor], scalars: Effect, alone: bool
) -> list[Effect]:
    """Those of an instruction. `keys` and `tensors` are its operands, and `alone` says that there is no other core."""
    written = [key for key, writes in zip(keys, form.written) if writes]
    reads = [*keys, *scalars.reads]
    has_state = "reduce_res" in form.roles or form.options.get("reduce_cmd") == "reduce"
    if has_state or form.kind in LINK_KINDS or form.kind in randomness.SEMANTICS:
        reads.append(_UNKNOWN)
    effects = [Effect([*written, *scalars.writes], reads)]
    for key, tensor, access, writes in zip(keys, tensors, form.accesses, form.written):
        memory = tensor.buffer.memory if tensor.buffer.on_chip else "hbm"
        may_stray = access.dynamic is not None and access.dynamic.kind == "scalar" and not access.on_chip
        if tensor.buffer.bytes > _MOST_BYTES or (tensor.buffer.memory == "shared_hbm" and not alone):
            effects.append(Effect([key], [_UNKNOWN]))
        if tensor.role == "pinned":
            effects += [Effect([key], [("pinned", memory)]), Effect([("pinned", memory)], [key] if writes else [])]
        if not access.on_chip:
            effects.append(Effect([key], ["a stray write"]))
        if may_stray:
            effects.append(Effect(["a stray write"] if writes else effects[0].writes, [_UNKNOWN]))
    return effects


def backward_slice(conditions: Iterable[Hashable], effects: Iterable[Effect]) -> Collection[Hashable] | None:
    """All that has a say in the conditions of a loop and of those inside it. None if not all of it can be compared."""
    sources: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    for writes, reads in effects:
        for key in writes:
            sources[key].update(reads)
    found, waiting = set(conditions), list(conditions)
    while waiting:
        waiting += (new := sources[waiting.pop()] - found)
        found |= new
    return None if _UNKNOWN in found else found


def contents_of(tensor: Tensor, space: Space) -> bytes:
    return np.asarray(whole_tensor(tensor).load(space)).tobytes()


class CycleDetector:
    """Watches one loop in one run. `state` gives the values of all that decides it."""

    def __init__(self, site: Site, state: Callable[[], Any]) -> None:
        self._site, self._state = site, state
        self.begin()

    def begin(self) -> None:
        self._trips, self._next_look, self._seen = 0, _FIRST_LOOK, None

    def end_trip(self) -> None:
        self._trips += 1
        if self._trips == self._next_look:
            earlier, self._seen = self._seen, self._state()
            if earlier == self._seen:
                same = f"is the same after {self._trips} trips as after {self._trips // 2}"
                raise fault(
                    "step-limit", self._site, f"this loop can never end: all that its condition depends on {same}"
                )
            self._next_look *= 2
