"""Damaged arguments, configs and IR give a message, and never an internal error."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

HANDLED_STATUSES = (0, 1, 2)
CONFIG = """version = 1
targets = ["trn1"]
exclude = ["old/*"]
[limits]
max_steps = 100
[[case]]
kernel = "k.py:scale"
lnc = 1
args = { x = "f32[4,8]", factor = 2.5, rows = 4 }
max_time_us = 1000
"""
PIECES = [*"[](){}\"',.=:-+*%#@ \n\\019x", "", "\0", "é", "99999999999", "f32", "i64", "true", "nan", "%0", ".npy"]
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 3), st.sampled_from(PIECES)), min_size=1, max_size=3)
quick = settings(
    max_examples=30, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)


def mutated(text, edits):
    for position, length, piece in edits:
        start = position * 7919 % (len(text) + 1)
        text = text[:start] + piece + text[start + length :]
    return text


def assert_explained(result):
    assert result.exit_code == 0 or "error[" in result.stderr


@quick
@given(spec=st.sampled_from(["x=f32[4,8]", "x=4x8xbf16", "x=f32:x.npy", "x=(1, nl.float32)"]), edits=EDITS)
def test_argument_specs(nkic, spec, edits):
    nkic.write("k.py", nkic.scale)
    words = ["compile", "k.py", "--max-instructions", "200", "-a", mutated(spec, edits).replace("\0", "")]
    assert_explained(nkic(words, HANDLED_STATUSES))


@quick
@given(edits=EDITS)
def test_configs(nkic, edits):
    nkic.write("k.py", nkic.scale)
    Path("nkic.toml").write_text(mutated(CONFIG, edits), encoding="utf-8")
    assert_explained(nkic("check -j 1 --max-instructions 200", HANDLED_STATUSES))


@pytest.mark.parametrize("dialect", ["nki", "trn"])
def test_ir(nkic, dialect):
    nkic.write("k.py", nkic.scale)
    text = nkic(f"compile k.py -a x=f32[4,8] --emit {dialect}").stdout.replace(str(Path.cwd()), "")

    @quick
    @given(edits=EDITS)
    def test(edits):
        Path("k.mlir").write_text(mutated(text, edits), encoding="utf-8")
        assert_explained(nkic("compile k.mlir", HANDLED_STATUSES))
        assert_explained(nkic("opt k.mlir", HANDLED_STATUSES))

    test()
