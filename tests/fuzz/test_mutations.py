"""Every mutant of a kernel or of its IR must give a result or a diagnostic."""

import random

import pytest

from fuzz.mutations import INPUT_KINDS, is_refused, mutants
from fuzz.plans import draw_plans


@pytest.mark.parametrize("input_kind", INPUT_KINDS)
def test_mutants_never_crash_nkic(input_kind):
    choices = random.Random(0)
    refusals = [
        is_refused(input_kind, text)
        for plan in draw_plans(8, 0, 4)
        for text in mutants(input_kind, plan.source(), choices, count=6)
    ]
    assert any(refusals) and not all(refusals)
