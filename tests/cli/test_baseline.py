"""Baselines, `--max-slowdown` and the Markdown summary."""

import json
import os
import shutil
from pathlib import Path

import pytest

TUNED = "from tuning import ROWS\ndef tuned(x):\n    return scale(x, rows=ROWS)\n"
CASE = '[[case]]\nkernel = "k.py:{}"\nargs = {{ x = "f32[64,8]" }}\n'


@pytest.fixture
def saved(nkic):
    nkic.write("k.py", nkic.scale, TUNED)
    nkic.write("tuning.py", "ROWS = 64")
    nkic.write("nkic.toml", CASE.format("tuned"), 'name = "one"\n', CASE.format("scale"))
    nkic("check --save-baseline main.json")
    return json.loads(Path("main.json").read_text())


def compared(nkic, words="", status=0):
    return json.loads(nkic(f"check --baseline main.json --format json {words}", status).stdout)


def test_a_baseline_holds_the_figures_of_the_profile(nkic, saved):
    profile = json.loads(nkic("profile k.py:tuned --json --no-advice").stdout)
    assert saved["version"] == 1 and saved["cases"][1] == {
        "kernel": "k.py:tuned",
        "name": "one",
        "target": "trn2",
        "time_ns": profile["time_ns"],
        "instructions": sum(each["instructions"] for each in profile["engines"] if each["engine"] != "dma"),
        "peak_sbuf_bytes": 8 * 4,
        "peak_psum_bytes": 0,
    }
    assert "cases" not in json.loads(nkic("check --format json").stdout)


def test_a_slowdown_fails_only_beyond_the_limit(nkic, saved):
    assert [each["time_ns"] - each["baseline_ns"] for each in compared(nkic, "--max-slowdown 0")["cases"]] == [0, 0]
    nkic.write("tuning.py", "ROWS = 16")
    slower = compared(nkic)["cases"][0]
    percent = 100 * (slower["time_ns"] / slower["baseline_ns"] - 1)
    assert percent > 1 and slower["instructions"] > slower["baseline_instructions"]
    compared(nkic, f"--max-slowdown {percent + 0.1}")
    (found,) = compared(nkic, f"--max-slowdown {percent - 0.1} --save-baseline main.json", 1)["diagnostics"]
    assert (found["code"], found["file"]) == ("slower-than-baseline", "k.py")
    assert f"+{percent:.1f}%" in found["notes"][0]
    assert json.loads(Path("main.json").read_text()) == saved
    assert "needs a baseline" in nkic("check --max-slowdown 5", 2).stderr


def test_calls_match_across_checkouts_and_folders(nkic, saved):
    shutil.copytree(".", "../other")
    Path("../other/sub").mkdir()
    os.chdir("../other/sub")
    assert "baseline" not in nkic("check .. --baseline ../main.json").stderr


def test_names_match_however_their_accents_are_encoded(nkic, saved):
    nkic.write("nkic.toml", CASE.format("tuned"), 'name = "caf\u00e9"')
    nkic.write("main.json", json.dumps(saved).replace('"one"', '"cafe\u0301"'))
    assert compared(nkic)["cases"][0]["baseline_ns"] == saved["cases"][1]["time_ns"]


def test_new_removed_and_repeated_calls(nkic, saved):
    nkic.write("nkic.toml", CASE.format("scale"), CASE.format("scale"))
    assert [each["baseline_ns"] is None for each in compared(nkic)["cases"]] == [False, True]
    said = nkic("check --baseline main.json").stderr
    assert (
        "not compared: k.py:scale(x=f32[64,8]) #2 for trn2" in said and "only in the baseline: k.py:tuned [one]" in said
    )


def test_the_markdown_table_keeps_names_as_text(nkic, saved):
    nkic.write("nkic.toml", Path("nkic.toml").read_text(), 'name = "a|b `c` <i>\\n@me"')
    nkic.write("tuning.py", "ROWS = 16")
    result = nkic("check --baseline main.json --max-slowdown 1 --format markdown", 1)
    titles, _, failed, new = (line.split(" | ") for line in result.stdout.splitlines() if line.startswith("|"))
    failed, new = dict(zip(titles, failed, strict=True)), dict(zip(titles, new, strict=True))
    assert failed["Status"] == "**failed**" and failed["Change"].startswith("+") and "(+" in failed["Instructions"]
    assert new["| Case"] == "| `` k.py:scale [a\\|b `c` <i> @me] ``" and new["Change"] == "new"
    assert "slower-than-baseline" in result.stdout and "error[slower-than-baseline]" in result.stderr


@pytest.mark.parametrize(
    "damage, says",
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "[]", "not a baseline"),
        (lambda text: '{"diagnostics": []}', "not a baseline"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade"),
        (lambda text: text.replace('"time_ns": ', '"time_ns": -'), "`time_ns` in its case 1"),
        (lambda text: text.replace('"time_ns": ', '"time_ns": NaN, "x": '), "`time_ns` in its case 1"),
        (lambda text: text.replace('"name": "one"', '"name": 1'), "`name` in its case 2"),
    ],
)
def test_a_damaged_baseline_is_refused(nkic, damage, says):
    figures = {"time_ns": 9.5, "instructions": 4, "peak_sbuf_bytes": 32, "peak_psum_bytes": 0}
    cases = [{"kernel": "k.py:k", "name": name, "target": "trn2", **figures} for name in ("zero", "one")]
    nkic.write("main.json", damage(json.dumps({"version": 1, "cases": cases})))
    assert says in nkic("check --baseline main.json", 2).stderr
