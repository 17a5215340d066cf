"""Programs, profiles and diagnostics in a notebook."""

import html
import pickle
import subprocess
import sys

import nki.language as nl
import numpy as np
import pytest
from support import compiled, counting, stored

import nki_compiler
from nki_compiler import Limits, UsageError

X = counting(4, 8)


def test_a_profile_prints_its_report_and_embeds_its_page():
    profile = compiled(lambda x: stored(nl.load(x)), X).profile()
    assert "critical path" in str(profile) and "\x1b" not in str(profile)
    tag, page, end = profile._repr_html_().replace('srcdoc="', "\0").replace('"></iframe>', "\0").split("\0")
    assert "sandbox" in tag and not end and "<" not in page and '"' not in page
    assert html.unescape(page).startswith("<!doctype html>")


def test_a_program_pickles_without_its_kernel():
    def kernel(tensors: "Local", transform, factor=2.0):  # noqa: F821
        return {"sum": stored(nl.multiply(transform(nl.add(*map(nl.load, tensors))), factor)), "count": len(tensors)}

    program = compiled(kernel, [X, X], lambda tile: nl.negative(tile), target="trn3", lnc=2, limits=Limits(max_steps=9))
    program.run([X, X])
    copy = pickle.loads(pickle.dumps(program))
    for options in {}, {"backend": "reference"}, {"seed": 1, "sanitize": True}:
        result = copy.run([X, 2 * X], **options)
        assert result["count"] == 2 and (result["sum"] == -6 * X).all()
    assert (repr(copy), copy.listing(), copy.is_trusted) == (repr(program), program.listing(), True)
    assert str(copy.profile()) == str(program.profile())
    with pytest.raises(UsageError, match=r"factor=2\.0"):
        copy.run([X, X], factor=3.0)


def test_a_program_from_ir_pickles():
    program = nki_compiler.compile_ir(compiled(lambda x: stored(nl.load(x)), X).ir())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(program)).run(X), X)


def test_a_diagnostic_names_and_shows_its_cell(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        "import nki, nki.isa as nisa, nki.language as nl, numpy as np",
        "def kernel(x):\n    nisa.memset(nl.load(x)[8:16], 0.0)",
        "nki.simulate(kernel)(np.ones((32, 8), np.float32))",
    ]
    code = f"import IPython\nfor cell in {cells}: IPython.InteractiveShell.instance().run_cell(cell, True)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--> Cell In[2]:2:5" in shown and "2 |     nisa.memset(" in shown and "nki_compiler" not in shown
