"""The Hypothesis strategy. It draws a kernel's outline, and each statement's details come from its own seed.

A statement therefore costs Hypothesis one draw, and a plan stays legal when any statement is removed.
"""

from __future__ import annotations

import random
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from fuzz import allocations, collectives, compute, oracles, rare, redundancies, scalars, tilings, transfers
from fuzz.writer import Writer

FAMILIES = (allocations, compute, oracles, rare, redundancies, scalars, tilings, transfers)
STATEMENTS = {statement: weight for family in FAMILIES for statement, weight in family.STATEMENTS.items()}
LAUNCHES = (
    *[("trn2", 1, 1), ("trn1", 1, 1), ("trn3", 1, 1), ("trn2", 1, 1), ("trn2", 2, 1), ("trn3", 2, 1)] * 2,
    *[("trn1", 1, 2), ("trn2", 2, 4), ("trn3", 1, 3)],
)
"""The target, the number of cores and the number of ranks. One launch in five has several ranks."""
MAX_LOOP_DEPTH = 3
SEEDS = st.integers(0, 2**32 - 1)


class Loop(NamedTuple):
    seed: int
    body: tuple[int | Loop, ...]


class Plan(NamedTuple):
    target: str
    lnc: int
    seed: int
    body: tuple[int | Loop, ...]
    ranks: int = 1

    def source(self):
        """A Python file that defines `kernel`, `arguments(rank)`, `TARGET`, `LNC` and `RANKS`."""
        writer = Writer(self.target, self.lnc, self.seed, self.ranks)
        _write(writer, self.body)
        return writer.source()


@st.composite
def _bodies(draw, depth, longest):
    body = []
    for _ in range(draw(st.integers(0 if depth else 3, longest))):
        nested = depth < MAX_LOOP_DEPTH and draw(st.integers(0, 5 if depth else 11)) == 1
        body.append(Loop(draw(SEEDS), draw(_bodies(depth + 1, 6))) if nested else draw(SEEDS))
    return tuple(body)


def plans(longest=8):
    def plan(launch, seed, body):
        target, lnc, ranks = launch
        return Plan(target, lnc, seed, body, ranks)

    return st.builds(plan, st.sampled_from(LAUNCHES), SEEDS, _bodies(0, longest))


def draw_plans(count, from_seed, longest=8):
    """Draw `count` plans. Hypothesis often varies an earlier example, so the seeds are salted to keep them distinct."""
    found = []

    @seed(from_seed)
    @settings(
        max_examples=count, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @given(plans(longest))
    def collect(plan):
        found.append(plan)

    collect()
    salt = random.Random(from_seed)

    def salted(body):
        return tuple(
            Loop(item.seed ^ salt.getrandbits(32), salted(item.body))
            if isinstance(item, Loop)
            else item ^ salt.getrandbits(32)
            for item in body
        )

    return [plan._replace(seed=plan.seed ^ salt.getrandbits(32), body=salted(plan.body)) for plan in found]


def shrink(plan, fails):
    """A minimal failing plan: it passes if any statement or loop is removed."""
    while smaller := next(filter(fails, _smaller(plan)), None):
        plan = smaller
    return plan


def _smaller(plan):
    yield from (plan._replace(body=body) for body in _shorter(plan.body))
    if plan.lnc > 1:
        yield plan._replace(lnc=1)


def _shorter(body):
    if len(body) > 3:
        yield from (body[: len(body) // 2], body[len(body) // 2 :])
    for index, item in reversed(list(enumerate(body))):
        before, after = body[:index], body[index + 1 :]
        yield before + after
        if isinstance(item, Loop):
            yield before + item.body + after
            yield from ((*before, Loop(item.seed, inner), *after) for inner in _shorter(item.body))


def _write(writer, body):
    for item in body:
        is_loop = isinstance(item, Loop)
        writer.random = random.Random(item.seed if is_loop else item)
        table = scalars.LOOPS if is_loop else STATEMENTS | (collectives.STATEMENTS if writer.ranks > 1 else {})
        (statement,) = writer.random.choices(list(table), list(table.values()))
        if is_loop:
            statement(writer, lambda inner=item.body: _write(writer, inner))
        else:
            statement(writer)
