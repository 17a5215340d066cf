"""`nkic sweep` on this machine."""

import json
from pathlib import Path

import pytest

# This kernel records each trace in a file, and is interrupted at `rows` = 8 if STOP is set.
LOGGED = """
import os
from shape import FACTOR
def logged(x, rows):
    if rows == 8 and "STOP" in os.environ:
        raise KeyboardInterrupt
    with open("log", "a") as log:
        log.write(f"{rows} ")
    return scale(x, FACTOR * float(open("gain").read()) * float(os.environ.get("GAIN", 1)), rows)
"""


def points(nkic, words, status=0):
    return json.loads(nkic(f"sweep {words} --json", status).stdout)["points"]


def test_points_are_ranked_and_failures_explained(nkic):
    nkic.write("k.py", nkic.scale)
    found = points(nkic, "k.py -a x=f32[256,64] -p rows=16,256,128")
    assert [(each["params"]["rows"], each["rank"]) for each in found] == [(128, 1), (16, 2), (256, None)]
    assert found[2]["time_ns"] is None and found[2]["diagnostics"][0]["file"] == "k.py"
    alone = json.loads(nkic("profile k.py -a x=f32[256,64] -a rows=16 --json --no-advice").stdout)
    assert found[1]["time_ns"] == alone["time_ns"]
    result = nkic("sweep k.py -a x=f32[256,64] -p rows=128,256 -j 1")
    assert "1.00x" in result.stdout and "error[" in result.stdout and "found at rows=256 for trn2" in result.stderr
    nkic("sweep k.py -a x=f32[256,64] -p rows=256", 1)
    assert "did you mean `rows`" in nkic("sweep k.py -a x=f32[256,64] -p row=1,2 -j 1", 2).stderr


def test_shapes_targets_and_variables(nkic):
    nkic.write("k.py", nkic.scale)
    found = points(nkic, "k.py -p x=f32[4,8],bf16[4,8] --target trn1 --target trn2 -j 1")
    assert {(each["tensors"]["x"], each["target"]) for each in found} == {
        (shape, target) for shape in ("f32[4,8]", "bf16[4,8]") for target in ("trn1", "trn2")
    }
    found = points(nkic, "k.py -a x=f32[4,N*2] -p N=4,4000 -p lnc=2 -j 1")
    assert [(each["tensors"]["x"], each["lnc"]) for each in found] == [("f32[4,8]", 2), ("f32[4,8000]", 2)]


def test_a_constant_of_the_file_and_what_is_derived_from_it(nkic):
    script = "HALF = 1\nROWS = HALF * 2\ndef k(x):\n    return scale(x, rows=ROWS)\n"
    nkic.write("k.py", nkic.scale, script, "if __name__ == '__main__':\n    nki.simulate(k)(np.ones((256, 8), 'f4'))")
    assert [each["rank"] for each in points(nkic, "k.py:k -p HALF=64,128 -j 1")] == [1, None]


def test_verify_compares_the_winner_with_the_first_point(nkic):
    nkic.write("k.py", nkic.scale, "def wrong(x, rows):\n    return scale(x, float(rows), rows)")
    words = "-a x=f32[256,8] -p rows=16,128 --verify --json -j 1"
    assert json.loads(nkic(f"sweep k.py:scale {words}").stdout)["verified"] is True
    result = nkic(f"sweep k.py:wrong {words}", 1)
    assert json.loads(result.stdout)["verified"] is False and "differs from the point rows=16" in result.stderr


def test_verify_sanitizes_the_winner(nkic):
    reads = "def pick(x, i):\n    return scale(x[nl.ds(nisa.scalar_load(i), 1)])"
    nkic.write("k.py", nkic.scale, reads)
    words = "sweep k.py:pick -a x=f32[4,8] -a 'i=np.full((1, 1), AT, np.int32)' --verify --json"
    result = nkic(f"{words} -p AT=4", 1)
    assert json.loads(result.stdout)["verified"] is False and "offset-out-of-bounds" in result.stderr
    assert json.loads(nkic(f"{words} -p AT=3").stdout)["verified"] is None


@pytest.mark.parametrize("words", ["", "-a x=f32[32,4]"])
def test_verify_uses_the_cases_reference(nkic, words):
    nkic.write("k.py", nkic.scale, "def near(x, factor=2.0, rows=1):\n    return x * 2.01")
    case = '[[case]]\nkernel = "k.py:scale"\nargs = { x = "f32[32,8]" }\nexpect = "near"\n'
    nkic.write("nkic.toml", case)
    assert "differs from `k.py:near`" in nkic(f"sweep k.py -p rows=16,32 --verify {words}", 1).stderr
    nkic.write("nkic.toml", case, "rtol = 0.01")
    assert "results of `k.py:near`" in nkic(f"sweep k.py -p rows=16 --verify {words}").stderr


@pytest.mark.parametrize("change", [None, "kernel", "sibling", "data", "environment", "argument", "fresh"])
def test_an_interrupted_sweep_resumes_unless_something_changed(nkic, monkeypatch, change):
    nkic.write("k.py", nkic.scale, LOGGED)
    nkic.write("shape.py", "FACTOR = 2.0")
    nkic.write("gain", "1")
    words = "k.py:logged -p rows=2,4,8 -j 1 -a x=f32[8,8]"
    monkeypatch.setenv("STOP", "8")
    assert nkic(f"sweep {words}", 130).output == ""
    monkeypatch.delenv("STOP")
    Path("log").unlink()
    if name := {"kernel": "k.py", "sibling": "shape.py", "data": "gain"}.get(change):
        nkic.write(name, Path(name).read_text(), "\n\n")
    if change == "environment":
        monkeypatch.setenv("GAIN", "2")
    words += {"argument": " -O0", "fresh": " --fresh"}.get(change, "")
    resumed = points(nkic, words)
    assert Path("log").read_text() == ("2 4 8 " if change else "8 ")
    assert resumed == points(nkic, words)
