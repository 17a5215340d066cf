"""The static exemptions and the fast path must lose no finding.

Some writes are deleted from generated kernels, so that there is something to find.
"""

import random
import re
import warnings

from fuzz.compare import load, outcome
from fuzz.plans import draw_plans

import nki_compiler
from nki_compiler.backends.sanitizer import Sanitizer


def with_writes_deleted(source, chance):
    return re.sub(r"(?m)^( +)nisa\..*\)$", lambda line: line[1] + "pass" if chance.random() < 0.2 else line[0], source)


def findings(program, arguments):
    found = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome(program, arguments, sanitize=True)
        except nki_compiler.DeviceError as error:
            found.append(error.diagnostic)
    found += [warning.message.diagnostic for warning in caught]
    return [(diagnostic.code, diagnostic.line, diagnostic.message) for diagnostic in found]


def compare(monkeypatch, count, seed):
    """Compare runs with and without the fast paths, and return the codes that were found."""
    chance, codes = random.Random(seed), []
    for plan in draw_plans(count, seed, 8):
        case = load(source := with_writes_deleted(plan.source(), chance))
        arguments, options = case.arguments(), {"target": case.TARGET, "lnc": case.LNC}
        try:
            quick, thorough = (nki_compiler.compile(case.kernel, *arguments, **options) for _ in range(2))
        except nki_compiler.CompileError:
            continue
        with monkeypatch.context() as patch:
            patch.setattr(Sanitizer, "exempt", lambda *_: ())
            patch.setattr(Sanitizer, "glance", lambda *_: False)
            expected = findings(thorough, arguments)
        assert findings(quick, arguments) == findings(quick, arguments) == expected, source
        codes += [code for code, _, _ in expected]
    return codes


def test_the_fast_paths_lose_no_finding(monkeypatch):
    assert compare(monkeypatch, 12, seed=1).count("unwritten-output") >= 3
