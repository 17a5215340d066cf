"""Whatever is done to a kernel or to its IR, the answer is a result or a diagnostic."""

import random

import pytest

from fuzz.mutations import SORTS, mutants, survive
from fuzz.plans import draw_plans


@pytest.mark.parametrize("sort", SORTS)
def test_mutants_never_crash_nkic(sort):
    choices = random.Random(0)
    refusals = [
        survive(sort, text) for plan in draw_plans(8, 0, 4) for text in mutants(sort, plan.source(), choices, count=6)
    ]
    assert any(refusals) and not all(refusals)
