"""What the sanitizer knows of a program's tensors before it runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from nki_compiler.backends.machine.merged_core import MergedCore
from nki_compiler.backends.memory import Place
from nki_compiler.backends.memory.spaces import overlapping
from nki_compiler.backends.sanitizer.overlays import Overlaid, Plane
from nki_compiler.backends.sanitizer.proof import exempt_ops, sure_tensors
from nki_compiler.backends.sanitizer.shadow import Extent, Shadow
from nki_compiler.backends.sanitizer.tensors import Sure, Tracked
from nki_compiler.dialects import trn
from nki_compiler.target.forms import Form

Key: TypeAlias = tuple[int, int]
"""A tensor: a core, and a position in its table."""
_Use: TypeAlias = tuple[int, bool, Place]
"""A core reads or writes a place."""


class Listed(NamedTuple):
    """A core that cannot be relied on to keep the order of its schedule."""

    tensors: Sequence[trn.Tensor]
    ops: Sequence[trn.Instruction]
    forms: Sequence[Form]
    placements: Sequence[trn.Placement]

    @staticmethod
    def of(core: trn.CoreOp) -> Listed:
        ops = sorted(chain.from_iterable(core.streams().values()), key=lambda op: op.get("order", 0))
        return Listed(core.tensors, ops, [op.form for op in ops], [op.placement for op in ops])


class Survey:
    """Made once for a module."""

    def __init__(self, cores: Sequence[Listed | MergedCore]) -> None:
        self._cores, self.tables = cores, [core.tensors for core in cores]
        self._twins = _twins(self.tables)
        self._uses = [
            Counter(chain.from_iterable(placement.tensors for placement in core.placements)) for core in cores
        ]
        self._sure: list[dict[int, Tracked]] = [{} for _ in cores]
        pinned: defaultdict[tuple[int, str], list[Key]] = defaultdict(list)
        self.locals: defaultdict[int, list[Key]] = defaultdict(list)
        """The tensors that each loop's body allocates."""
        for core, table in enumerate(self.tables):
            for number, tensor in enumerate(table):
                if tensor.role == "pinned" and (core, number) not in self._twins:
                    owner = 0 if tensor.buffer.memory == "shared_hbm" else core
                    pinned[owner, tensor.buffer.memory].append((core, number))
                if tensor.loop is not None:
                    self.locals[tensor.loop].append((core, number))
        self._groups = [group for keys in pinned.values() for group in self._overlapping(keys)]
        self._tenants: set[Key] = set()
        self.contested: set[Key] = set()
        """The tensors of which one core may write a part that the other touches."""
        self.reread: set[Key] = set()
        """Those of them that a core reads."""
        if self._groups or len(cores) > 1:
            self._study()

    def prove(self, cores: Sequence[MergedCore]) -> set[trn.Instruction]:
        """Count on the order of the schedule. Gives the instructions that need no watching then."""
        doubtful = self.contested.union(*self._groups)
        doubtful |= {key for twins in self._twins.items() for key in twins if twins[1] in doubtful}
        sure = [sure_tensors(core, {n for c, n in doubtful if c == own}) for own, core in enumerate(cores)]
        for (core, number), (first_core, first) in self._twins.items():
            if (number in sure[core]) != (first in sure[first_core]):
                sure[core].discard(number)
                sure[first_core].discard(first)
        self._sure = [{number: Sure(table[number]) for number in own} for table, own in zip(self.tables, sure)]
        return set(chain.from_iterable(map(exempt_ops, cores, sure)))

    def written_before(self, core: int, op: trn.Instruction) -> Iterator[trn.Tensor]:
        """The tensors that the instructions before one write, the latest first."""
        tensors, ops = self.tables[core], self._cores[core].ops
        for earlier in reversed(ops[: ops.index(op)]):
            yield from (tensors[n] for n, writes in zip(earlier.placement.tensors, earlier.form.written) if writes)

    def track(self) -> list[list[Tracked]]:
        """New shadows for each core, in the order of its table. Both cores get the same one for shared HBM."""
        tracked = [
            [sure.get(number) or Tracked(tensor, uses[number]) for number, tensor in enumerate(table)]
            for table, uses, sure in zip(self.tables, self._uses, self._sure)
        ]
        for group in self._groups:
            plane = Plane([Extent.of(self._tensor(key)) for key in group])
            for core, number in group:
                member = Overlaid(self.tables[core][number], plane, (core, number) in self._tenants)
                member.uses_left = tracked[core][number].uses_left
                tracked[core][number] = member
        for (core, number), (first_core, first) in self._twins.items():
            tracked[core][number] = tracked[first_core][first]
        return tracked

    def _tensor(self, key: Key) -> trn.Tensor:
        return self.tables[key[0]][key[1]]

    def _overlapping(self, keys: Sequence[Key]) -> list[list[Key]]:
        """The groups of two or more, each in the order of allocation."""
        runs = overlapping([self._tensor(key) for key in keys])
        return [[keys[position] for position in sorted(run)] for run in runs if len(run) > 1]

    def _study(self) -> None:
        """Find who reads and who writes each tensor that is pinned or shared."""
        touched: tuple[set[Key], set[Key]] = set(), set()
        shared: defaultdict[Key, list[_Use]] = defaultdict(list)
        for core, (table, own) in enumerate(zip(self.tables, self._cores)):
            for form, (addresses, numbers, _) in zip(own.forms, own.placements):
                for access, writes, address, number in zip(form.accesses, form.written, addresses, numbers):
                    key = self._twins.get((core, number), (core, number))
                    touched[writes].add(key)
                    if access.memory == "shared_hbm" and form.kind != "return" and len(self.tables) > 1:
                        shared[key].append((core, writes, Place(access, address, table[number])))
        self._tenants = touched[False] & touched[True]
        for key, uses in shared.items():
            is_pinned = self._tensor(key).role == "pinned"
            if is_pinned or any(_may_collide(self._tensor(key), uses, core) for core in range(len(self.tables))):
                self.contested.add(key)
                if is_pinned or not all(writes for _, writes, _ in uses):
                    self.reread.add(key)


def _twins(tables: Sequence[Sequence[trn.Tensor]]) -> dict[Key, Key]:
    """For each tensor in shared HBM that an earlier core lists too, its key there."""
    firsts: dict[tuple[int, int, int], Key] = {}
    twins = {}
    for core, table in enumerate(tables if len(tables) > 1 else ()):
        namesakes: Counter[tuple[int, int]] = Counter()
        for number, tensor in enumerate(table):
            if tensor.buffer.memory == "shared_hbm":
                where = tensor.address, tensor.buffer.bytes
                namesakes[where] += 1
                if (first := firsts.setdefault((*where, namesakes[where]), (core, number))) != (core, number):
                    twins[core, number] = first
    return twins


def _may_collide(tensor: trn.Tensor, uses: Sequence[_Use], writer: int) -> bool:
    """Whether a core may write a byte of a tensor that the other core touches."""
    stores = [place for core, writes, place in uses if core == writer and writes]
    others = [place for core, _, place in uses if core != writer]
    if not stores or not others:
        return False
    if not all(place.access.is_static for place in (*stores, *others)):
        return True
    written = Shadow(tensor, 0)
    for place in stores:
        written.fill(place, 1)
    return not all(written.holds(place, 0) for place in others)
