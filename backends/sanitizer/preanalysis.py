"""The analysis of a program's tensors that the sanitizer does before a run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Place
from nki_compiler.backends.memory.spaces import overlapping
from nki_compiler.backends.sanitizer.aliased_tensors import AliasedTensor, SharedShadow
from nki_compiler.backends.sanitizer.initialization import exempt_ops, initialized_tensors
from nki_compiler.backends.sanitizer.rules import reads_outputs
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow
from nki_compiler.backends.sanitizer.tensors import InitializedTensor, TrackedTensor
from nki_compiler.dialects import nki, trn
from nki_compiler.target.forms import Form

Key: TypeAlias = tuple[int, int]
"""Identifies a tensor by its core and its index in that core's table."""


class _Use(NamedTuple):
    """A read or a write of shared HBM."""

    core: int
    is_write: bool
    place: Place


class UnorderedCore(NamedTuple):
    """The instructions of a core that may run in an order other than its schedule's."""

    tensors: Sequence[trn.Tensor]
    ops: Sequence[trn.Instruction]
    forms: Sequence[Form]
    placements: Sequence[trn.Placement]

    @staticmethod
    def of(core: trn.CoreOp) -> UnorderedCore:
        ops = sorted(chain.from_iterable(core.streams().values()), key=lambda op: op.get("order", 0))
        return UnorderedCore(core.tensors, ops, [op.form for op in ops], [op.placement for op in ops])


class PreAnalysis:
    """Finds overlapping, loop-local and possibly racing tensors. It is computed once for a module."""

    def __init__(self, cores: Sequence[UnorderedCore | MergedCore]) -> None:
        self._cores, self.tables = cores, [core.tensors for core in cores]
        self._cross_core_aliases = _cross_core_aliases(self.tables)
        self._uses = [
            Counter(chain.from_iterable(placement.tensors for placement in core.placements)) for core in cores
        ]
        self._initialized: list[dict[int, TrackedTensor]] = [{} for _ in cores]
        pinned: defaultdict[tuple[int, str], list[Key]] = defaultdict(list)
        self.loop_locals: defaultdict[int, list[Key]] = defaultdict(list)
        """The tensors that each loop's body allocates."""
        for core, table in enumerate(self.tables):
            for number, tensor in enumerate(table):
                if tensor.role == "pinned" and (core, number) not in self._cross_core_aliases:
                    owner = 0 if tensor.buffer.memory == "shared_hbm" else core
                    pinned[owner, tensor.buffer.memory].append((core, number))
                if tensor.loop is not None:
                    self.loop_locals[tensor.loop].append((core, number))
        self._overlap_groups = [group for keys in pinned.values() for group in self._group_overlapping(keys)]
        self._independent: set[Key] = set()
        self.may_race: set[Key] = set()
        """The tensors in which one core may write bytes that the other core accesses."""
        self.may_race_on_read: set[Key] = set()
        """The subset of `may_race` that a core reads."""
        if self._overlap_groups or len(cores) > 1:
            self._analyze_accesses()

    def prove_initialized(self, cores: Sequence[MergedCore]) -> set[trn.Instruction]:
        """Prove tensors initialized, assuming the schedule's order. Returns the instructions that need no observing."""
        aliased = self.may_race.union(*self._overlap_groups)
        aliased |= {key for pair in self._cross_core_aliases.items() for key in pair if pair[1] in aliased}
        initialized = [initialized_tensors(core, {n for c, n in aliased if c == own}) for own, core in enumerate(cores)]
        for (core, number), (first_core, first) in self._cross_core_aliases.items():
            if (number in initialized[core]) != (first in initialized[first_core]):
                initialized[core].discard(number)
                initialized[first_core].discard(first)
        self._initialized = [
            {number: InitializedTensor(table[number]) for number in own} for table, own in zip(self.tables, initialized)
        ]
        return set(chain.from_iterable(map(exempt_ops, cores, initialized)))

    def written_before(self, core: int, op: trn.Instruction) -> Iterator[trn.Tensor]:
        """The tensors written by the instructions that precede `op`, the most recent first."""
        tensors, ops = self.tables[core], self._cores[core].ops
        for earlier in reversed(ops[: ops.index(op)]):
            yield from (tensors[n] for n, writes in zip(earlier.placement.tensors, earlier.form.written) if writes)

    def create_shadows(self) -> list[list[TrackedTensor]]:
        """New tracking state for each core's tensors, in table order. The cores share the state of shared HBM."""
        tracked = [
            [initialized.get(number) or TrackedTensor(tensor, uses[number]) for number, tensor in enumerate(table)]
            for table, uses, initialized in zip(self.tables, self._uses, self._initialized)
        ]
        for group in self._overlap_groups:
            shared = SharedShadow([Extent.of(self._tensor(key)) for key in group])
            for core, number in group:
                member = AliasedTensor(self.tables[core][number], shared, (core, number) in self._independent)
                member.uses_left = tracked[core][number].uses_left
                tracked[core][number] = member
        for (core, number), (first_core, first) in self._cross_core_aliases.items():
            tracked[core][number] = tracked[first_core][first]
        return tracked

    def _tensor(self, key: Key) -> trn.Tensor:
        return self.tables[key[0]][key[1]]

    def _group_overlapping(self, keys: Sequence[Key]) -> list[list[Key]]:
        """The groups of two or more overlapping tensors, each in the order of allocation."""
        runs = overlapping([self._tensor(key) for key in keys])
        return [[keys[position] for position in sorted(run)] for run in runs if len(run) > 1]

    def _analyze_accesses(self) -> None:
        """Find the independent tensors, and the tensors in shared HBM on which the cores may race."""
        touched: tuple[set[Key], set[Key]] = set(), set()
        shared: defaultdict[Key, list[_Use]] = defaultdict(list)
        for core, (table, own) in enumerate(zip(self.tables, self._cores)):
            for form, placement in zip(own.forms, own.placements):
                operands = zip(form.accesses, form.written, placement.addresses, placement.tensors)
                for access, writes, address, number in operands:
                    key = self._cross_core_aliases.get((core, number), (core, number))
                    touched[writes].add(key)
                    if access.memory == "shared_hbm" and len(self.tables) > 1 and not nki.ReturnOp.matches(form):
                        place = Place(access, address, table[number])
                        shared[key].append(_Use(core, writes, place))
                        if writes and reads_outputs(form):
                            shared[key].append(_Use(core, False, place))
        self._independent = touched[False] & touched[True]
        for key, uses in shared.items():
            is_pinned = self._tensor(key).role == "pinned"
            if is_pinned or any(_may_collide(self._tensor(key), uses, core) for core in range(len(self.tables))):
                self.may_race.add(key)
                if is_pinned or not all(use.is_write for use in uses):
                    self.may_race_on_read.add(key)


def _cross_core_aliases(tables: Sequence[Sequence[trn.Tensor]]) -> dict[Key, Key]:
    """Map each tensor in shared HBM that an earlier core also lists to its key on that core."""
    firsts: dict[tuple[int, int, int], Key] = {}
    aliases = {}
    for core, table in enumerate(tables if len(tables) > 1 else ()):
        occurrences: Counter[tuple[int, int]] = Counter()
        for number, tensor in enumerate(table):
            if tensor.buffer.memory == "shared_hbm":
                where = tensor.address, tensor.buffer.bytes
                occurrences[where] += 1
                if (first := firsts.setdefault((*where, occurrences[where]), (core, number))) != (core, number):
                    aliases[core, number] = first
    return aliases


def _may_collide(tensor: trn.Tensor, uses: Sequence[_Use], writer: int) -> bool:
    """Whether a core may write a byte of a tensor that the other core touches."""
    stores = [use.place for use in uses if use.core == writer and use.is_write]
    others = [use.place for use in uses if use.core != writer]
    if not stores or not others:
        return False
    if not all(place.access.is_static for place in (*stores, *others)):
        return True
    written = Shadow(tensor, 0)
    for place in stores:
        written.fill(place, 1)
    return not all(written.holds(place, 0) for place in others)
