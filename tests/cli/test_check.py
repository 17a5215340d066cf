"""`nkic check` with arguments and cases."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from nki_compiler.diagnostics.catalogue import PRELUDE, entries

HERE = Path(__file__).parent
CASE = '[[case]]\nkernel = "{}"\nargs = {{ x = "{}" }}\n'


def diagnostics(nkic, words, status):
    return json.loads(nkic(f"check {words} --format json", status).stdout)["diagnostics"]


def test_the_summary_lists_the_checked_calls(nkic):
    nkic.write("k.py", nkic.bump)
    result = nkic("check k.py -a x=i64[1,1] --target trn1 --target gen4")
    assert result.stdout == ""
    assert result.stderr == "ok     k.py:bump(x=i64[1,1]) for trn1, trn3\nchecked 1 call: 0 errors, 0 warnings\n"


def test_the_summary_gives_the_number_of_cores(nkic):
    nkic.write("k.py", nkic.scale, "both = scale[2]")
    for words in ("k.py:scale --lnc 2", "k.py:both"):
        assert "for trn2 lnc 2\n" in nkic(f"check {words} -a x=f32[4,8]").stderr
        assert "rows=256) for trn2 lnc 2\n" in nkic(f"check {words} -a x=f32[256,8] -a rows=256", 1).stderr


def test_an_error_on_every_target_is_given_once(nkic):
    nkic.write("k.py", nkic.bump)
    (found,) = diagnostics(nkic, "k.py -a x=1x1xi32 --target trn1,trn2", 1)
    assert (found["file"], found["line"]) == ("k.py", 8)
    assert found["notes"][-1] == "found in bump(x=i32[1,1]) for trn1, trn2"


def test_cases_are_found_from_any_folder_and_chosen_by_path(nkic):
    nkic.write("a/k.py", nkic.bump)
    nkic.write("b/k.py", nkic.bump)
    nkic.write(
        "nkic.toml", 'targets = ["trn3"]\n', CASE.format("a/k.py:bump", "i64[1,1]"), CASE.format("b/k.py", "i32[1,1]")
    )
    assert [each["file"] for each in diagnostics(nkic, "", 1)] == ["b/k.py"]
    assert "for trn3" in nkic("check a").stderr
    assert "for trn1" in nkic("check a/k.py:bump --target trn1").stderr
    assert "checked 2 calls" in nkic("check nkic.toml", 1).stderr
    os.chdir("b")
    nkic("check k.py", 1)
    nkic("check k.py -a x=i64[1,1]")


def test_pyproject_and_nested_configs(nkic):
    nkic.write("sub/k.py", nkic.bump)
    nkic.write("old/k.py", nkic.bump)
    nkic.write("pyproject.toml", '[tool.nkic]\nexclude = ["old"]\n')
    nkic.write("sub/pyproject.toml", CASE.format("k.py:bump", "i64[1,1]").replace("case", "tool.nkic.case"))
    assert "checked 1 call:" in nkic("check .").stderr
    nkic("check old/k.py", 2)


@pytest.mark.parametrize(
    "text, line, says",
    [
        ('\ntarget = ["trn1"]\n', 2, "did you mean `targets`"),
        ('[[case]]\nkernel = "k.py"\n[[case]]\nkernel = "k.py"\narg = {}\n', 5, "did you mean `args`"),
        ('[[cases]]\nkernel = "k.py"\n', 1, "did you mean `case`"),
        ('[case]\nkernel = "k.py"\n', 1, "[[case]]"),
        ('targets = ["trn7"]\n', 1, "trn3"),
        ("lnc\u00a0= 1\n", 1, "U+00A0"),
        ("lnc = true\n", 1, "1 or 2"),
        ("[limits]\nmax_step = 4\n", 2, "max_steps"),
        ("version = 2\nnew = 1\n", 1, "upgrade"),
        ("\n\nlnc = = 1\n", 3, "not valid TOML"),
        ('[[case]]\nkernel = "none.py:k"\n', 2, "none.py does not exist"),
        (CASE.format("k.py:bmup", "i64[1,1]"), 2, "did you mean `bump`"),
        (CASE.format("k.py:bump", "i65[1,1]"), 2, "i65"),
    ],
)
def test_a_faulty_config_is_located(nkic, text, line, says):
    nkic.write("k.py", nkic.bump)
    nkic.write("nkic.toml", text)
    found = diagnostics(nkic, ". -j 1", 2)[0]
    assert (found["file"], found["line"]) == ("nkic.toml", line) and says in found["message"] + found["help"]


def test_a_time_budget(nkic):
    nkic.write("k.py", nkic.scale)
    time_us = json.loads(nkic("profile k.py -a x=f32[128,64] --json --no-advice").stdout)["time_ns"] / 1e3
    case = CASE.format("k.py:scale", "f32[128,64]")
    nkic.write("nkic.toml", case, f"max_time_us = {time_us * 1.01}")
    assert " us)" in nkic("check").stderr
    nkic.write("nkic.toml", case, f"max_time_us = {time_us * 0.99}")
    assert [each["code"] for each in diagnostics(nkic, ".", 1)] == ["over-budget"]


def test_a_warning_with_one_cause_is_given_once_for_all_the_kernels_of_a_file(nkic):
    kernel = """
@nki.jit
def NAME(x):
    nisa.dma_copy(x, nl.zeros((4, 8), x.dtype), dge_mode=3)

nki.simulate(NAME)(np.ones((4, 8), np.float32))
"""
    nkic.write("k.py", PRELUDE + kernel.replace("NAME", "first") + kernel.replace("NAME", "second"))
    (warning,) = diagnostics(nkic, "k.py", 0)
    assert warning["code"] == "raw-enum-value"
    assert any(note.startswith("found in second(") for note in warning["notes"])


def test_warnings_pass_unless_made_errors_and_can_be_ignored(nkic):
    entry = next(
        each
        for each in entries().values()
        if (each.severity, each.stage, each.target, each.lnc) == ("warning", "compile", "trn2", 1) and each.wrong
    )
    lines = (PRELUDE + entry.wrong + f"\nnki.simulate(kernel)({', '.join(entry.args)})\n").split("\n")
    nkic.write("k.py", "\n".join(lines))
    found = diagnostics(nkic, "k.py", 0)
    assert {each["severity"] for each in diagnostics(nkic, "k.py -W error", 1)} == {"error"}
    for each in found:
        lines[each["line"] - 1] += f"  # nkic: ignore[{entry.code}]"
    nkic.write("k.py", "\n".join(lines))
    assert diagnostics(nkic, "k.py -W error", 0) == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("tile", "größe").encode(),
    ],
    ids=["crlf", "bom", "tabs", "non-ascii"],
)
def test_line_endings_byte_order_marks_tabs_and_non_ascii_names(nkic, save):
    nkic.write("my kérnels/k 1.py").write_bytes(save(nkic.bump))
    Path("nkic.toml").write_bytes(save(CASE.format("my kérnels/k 1.py:bump", "i32[1,1]")))
    lines = nkic("check .", 1).stderr.split("\n")
    assert "my kérnels/k 1.py:8:" in lines[1]
    assert lines[3][lines[4].index("^") : lines[4].rindex("^") + 1].startswith("nisa.scalar_load(")


def assert_github_accepts(log):
    """Check the SARIF properties that GitHub's code scanning requires, and the references between them."""
    assert log["version"] == "2.1.0" and log["$schema"].endswith("sarif-schema-2.1.0.json")
    (run,) = log["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert run["tool"]["driver"]["name"] == "nkic"
    assert len({rule["id"] for rule in rules}) == len(rules)
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024 and 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"] and rule["defaultConfiguration"]["level"] in ("warning", "error")
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert result["message"]["text"] and result["level"] in ("warning", "error")
        assert result["locations"]
        for location in result["locations"] + result["relatedLocations"]:
            physical = location["physicalLocation"]
            assert re.fullmatch(r"[\w%.~-][\w%./~-]*", physical["artifactLocation"]["uri"], re.ASCII)  # a relative URI
            region = physical.get("region", {"startLine": 1})
            assert "startLine" in region and region.keys() <= {"startLine", "startColumn", "endLine", "endColumn"}
            assert all(type(number) is int and number >= 1 for number in region.values())


def test_sarif_and_annotations(nkic):
    nkic.write("a, b/k.py", nkic.bump, "\ndef call(x):\n    return bump(x)\n")
    nkic.write("raises.py", nkic.imports, "raise ValueError('[a](b) 100%\\n::error::x')")
    words = "check 'a, b/k.py:call' raises.py none.py -a x=i32[1,1] --format"
    log = json.loads(nkic(f"{words} sarif", 2).stdout)
    assert_github_accepts(log)
    kernel, raised, absent = log["runs"][0]["results"]
    place = kernel["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("a%2C%20b/k.py", 8)
    assert len(kernel["relatedLocations"]) == 1 and absent["ruleId"] == "cannot-read"
    assert r"\[a\](b)" in raised["message"]["text"]
    annotations = nkic(f"{words} github", 2).stdout.splitlines()
    assert len(annotations) == 3 and annotations[0].startswith("::error file=a%2C b/k.py,line=8,")


def test_finding_no_kernel_is_an_error(nkic):
    nkic.write("setup.py", "open('ran', 'w')")
    assert "no kernel" in nkic("check .", 2).stderr
    assert not Path("ran").exists()


def test_the_pre_commit_hook_runs(nkic):
    (hook,) = yaml.safe_load((HERE.parent.parent / ".pre-commit-hooks.yaml").read_text())
    nkic.write("k.py", nkic.bump)
    nkic.write("nkic.toml", CASE.format("k.py:bump", "i32[1,1]"))
    assert "k.py:8" in nkic(hook["entry"].removeprefix("nkic "), 1).stderr
