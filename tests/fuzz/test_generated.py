"""The quick, seeded run of the generator. tools/fuzz.py makes long ones."""

import re

import pytest

import nki_compiler
from fuzz import redundancies
from fuzz.compare import failure_of, load
from fuzz.forced_optimizations import CANDIDATES, ForcedOptimizations
from fuzz.plans import Loop, Plan, draw_plans, shrink
from fuzz.writer import Writer
from nki_compiler.dialects.nki import INSTRUCTIONS


@pytest.mark.parametrize("seed", range(4))
def test_all_routes_agree(seed):
    for plan in draw_plans(10, seed):
        if failure_of(plan.source()):
            source = shrink(plan, lambda smaller: failure_of(smaller.source())).source()
            pytest.fail(f"{failure_of(source)}\n{source}", pytrace=False)


def test_the_kernels_are_distinct_and_use_every_instruction():
    sources = [plan.source() for plan in draw_plans(600, 0, 16)]
    assert len(set(sources)) == len(sources)
    assert set(INSTRUCTIONS) - set(re.findall(r"(?:nisa|ncc|nl)\.(\w+)\(", "".join(sources))) == {"return"}


def test_the_kernels_trigger_every_pass_of_o2():
    forced = ForcedOptimizations("")
    names = {candidate.rewrite.name for candidate in CANDIDATES}
    for seed in range(150):
        writer = Writer("trn2", 1, seed)
        writer.pick(*redundancies.STATEMENTS)(writer)
        case = load(writer.source())
        nki_compiler.check(
            case.kernel, *case.arguments(), target=case.TARGET, lnc=case.LNC, passes=[("verified", forced)]
        )
        if names <= set(+forced.applied):
            return
    pytest.fail(f"no kernel triggers {names - set(+forced.applied)}")


def test_shrinking_keeps_only_what_matters():
    plan = Plan("trn2", 2, 0, (1, Loop(2, (3, Loop(4, (77, 5)))), 6, 88, 7))
    shrunk = shrink(plan, lambda smaller: "77" in repr(smaller) and "88" in repr(smaller))
    assert shrunk == Plan("trn2", 1, 0, (77, 88))
