"""`nkic test`, its JUnit XML, and the pytest plugin."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

MORE = """
def pick(x, i):
    return scale(x[nl.ds(nisa.scalar_load(i), 1)])

def picked(x, i):
    return 2 * x[i[0]]

def at(row):
    return np.arange(32, dtype=np.float32).reshape(4, 8), np.array([[row]], np.int32)

def near(x):
    return x * 2.01

def double(x):
    nl.store(x, nl.multiply(nl.load(x), 2.0))

def doubled(x):
    x *= 2
"""


def cases(nkic, *texts, top=""):
    nkic.write("k.py", nkic.scale, MORE)
    nkic.write("nkic.toml", top, *(f"\n[[case]]\n{text}\n" for text in texts))


def picking(row, name=None):
    return f'kernel = "k.py:pick"\ninputs = "at({row})"\nexpect = "k.py:picked"\n' + f'name = "{name}"\n' * bool(name)


def codes(nkic, words, status):
    return [each["code"] for each in json.loads(nkic(f"test {words} --format json", status).stdout)["diagnostics"]]


NEAR = 'kernel = "k.py:scale"\nargs = { x = "f32[4,8]", rows = 2 }\nexpect = "near"\n'


def test_each_case_is_sanitized_and_compared(nkic):
    cases(nkic, picking(3), picking(4), NEAR)
    assert codes(nkic, "", 1) == ["offset-out-of-bounds", "wrong-result"]
    *_, good, bad, _, totals = nkic("test", 1).stderr.splitlines()
    assert good == "ok     k.py:pick(x=f32[4,8], i=i32[1,1]) for trn2 [at(3)]"
    assert bad.startswith("FAILED") and totals == "tested 3 calls: 2 errors, 0 warnings"
    nkic("check")
    cases(nkic, picking(4))
    assert "offset-out-of-bounds" in nkic("run k.py --sanitize", 1).stderr


@pytest.mark.parametrize(
    "keys, words, status", [("rtol = 0.01", "", 0), ("atol = 0.02", "", 0), ("rtol = 0.01", "--rtol 0.001", 1)]
)
@pytest.mark.parametrize("command", ["test", "run k.py"])
def test_a_flag_overrides_the_cases_tolerance(nkic, command, keys, words, status):
    cases(nkic, NEAR + keys)
    nkic(f"{command} {words}", status)


def test_each_target_gets_fresh_arguments(nkic):
    refuses_others = "def doubled(x):\n    assert x[0, 1] == 1\n    x *= 2"
    cases(
        nkic, 'kernel = "k.py:double"\ninputs = "at(0)[0]"\nexpect = "ref.py:doubled"', top='targets = ["trn1", "trn2"]'
    )
    nkic.write("ref.py", refuses_others)
    assert "for trn1, trn2" in nkic("test").stderr


def test_budgets_apply_and_a_missing_reference_or_case_is_said(nkic):
    cases(nkic, 'kernel = "k.py:double"\nargs = { x = "f32[4,8]" }\nmax_time_us = 0.01')
    nkic.write("other.py", nkic.bump, "open('ran', 'w')")
    said = nkic("test", 1).stderr
    assert "over-budget" in said and "no reference" in said and "other.py, for lack of a case: bump" in said
    assert "found no case to test" in nkic("test other.py", 2).stderr


@pytest.mark.parametrize("expect, says", [("k.py:pickd", "did you mean `picked`"), ("none.py:f", "does not exist")])
def test_a_missing_reference_is_located(nkic, expect, says):
    cases(nkic, picking(0).replace("k.py:picked", expect))
    said = nkic("test", 2).stderr
    assert says in said and "nkic.toml:3" in said


def test_junit_xml(nkic):
    cases(
        nkic, picking(3, "a <b> & \\u001b é"), picking(4, "outside"), 'kernel = "none.py:k"', top='targets = ["trn2"]'
    )
    printed = nkic("test --format junit --junit-xml out.xml", 2).stdout
    (suite,) = ElementTree.parse("out.xml").getroot()
    assert [each.attrib for each in ElementTree.fromstring(printed)] == [suite.attrib]
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    good, bad, absent = suite
    assert good.get("name") == "pick a <b> & \ufffd é [trn2]" and len(good) == 0
    assert bad.find("failure").get("type") == "offset-out-of-bounds" and "k.py:" in bad.find("failure").text
    assert absent.get("classname") == "none.py" and absent.find("error").get("type") == "cannot-read"


def test_pytest_collects_the_cases(nkic):
    cases(nkic, picking(3), picking(2), picking(4, "outside"), top='targets = ["trn2"]')
    nkic.write("broken/nkic.toml", "lnc = 3")
    nkic.write("pyproject.toml", "[project]")
    plugin = ["-p", "nki_compiler.pytest_plugin", "--disable-plugin-autoload", "--continue-on-collection-errors"]
    printed = subprocess.run([sys.executable, "-m", "pytest", "-v", *plugin], capture_output=True, text=True).stdout
    assert "nkic.toml::pick[trn2] PASSED" in printed and "nkic.toml::pick[trn2-2] PASSED" in printed
    assert "nkic.toml::pick[outside-trn2] FAILED" in printed and "error[offset-out-of-bounds]" in printed
    assert "error[bad-config]" in printed and "Traceback" not in printed
