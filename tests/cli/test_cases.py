"""How a case's `inputs` and budgets, `-a` and a script's own call combine."""

import json

import pytest

INPUTS = """
def make(height=4):
    return np.ones((height, 8), np.float32), 3.0
"""
SCRIPT = "\nif __name__ == '__main__':\n    nki.simulate(scale)(np.ones((4, 8), np.float32), 3.0)\n"
FACTORY = """
def make(factor):
    @nki.jit
    def inner(x, rows):
        return scale(x, factor, rows)
    return inner

if __name__ == "__main__":
    nki.simulate(make(5.0))(np.ones((4, 8), np.float32), 4)
"""


def case(nkic, more):
    nkic.write("k.py", nkic.scale, INPUTS)
    nkic.write("nkic.toml", '[[case]]\nkernel = "k.py:scale"\n', more)


@pytest.mark.parametrize(
    "keys, words, call",
    [
        ('inputs = "make(2)"', "", "x=f32[2,8], factor=3.0"),
        ('inputs = "make()[0]"', "", "x=f32[4,8]"),
        ('inputs = "dict(rows=2, x=bf16[4,2])"', "", "x=bf16[4,2], rows=2"),
        ('inputs = "make()"\nargs = { factor = 5.0 }', "", "x=f32[4,8], factor=5.0"),
        ('inputs = "make()"', "k.py -a rows=1", "x=f32[4,8], factor=3.0, rows=1"),
    ],
)
def test_inputs_give_the_arguments(nkic, keys, words, call):
    case(nkic, keys)
    assert f"k.py:scale({call}) " in nkic(f"check {words}").stderr


@pytest.mark.parametrize(
    "keys, says",
    [
        ('inputs = "make"', '"make()"'),
        ('inputs = "print()"', "gives None"),
        ('inputs = "make() * 2"', "too many positional"),
        ('inputs = "dict(y=1)"', "'y'"),
        ('inputs = "()"', "no value for x"),
        ('inputs = "mak()"', "did you mean `make`"),
        ("inputs = [1]", "an expression in a string"),
        ('expect = "k.py"', "FILE:FUNCTION"),
        ("rtol = -1", "not negative"),
        ("atol = nan", "not negative"),
        ("max_time_us = { trn7 = 1 }", "trn3"),
        ("max_time_us = { trn2 = 0 }", "positive"),
        ("max_time_us = {}", "positive"),
    ],
)
def test_a_faulty_key_is_located(nkic, keys, says):
    case(nkic, keys)
    found = json.loads(nkic("check nkic.toml --format json", 2).stdout)["diagnostics"][0]
    assert found["file"] == "nkic.toml" and says in found["message"] + found["help"]


def test_a_sweep_varies_the_names_in_inputs(nkic):
    case(nkic, 'inputs = "make(height=N)"')
    points = json.loads(nkic("sweep k.py -p N=2,6 --json").stdout)["points"]
    assert {each["tensors"]["x"] for each in points} == {"f32[2,8]", "f32[6,8]"}
    assert "no parameter `height`" in nkic("sweep k.py -p N=2 -p height=1,2", 2).stderr


def test_a_budget_for_each_target(nkic):
    case(nkic, 'inputs = "make()"\ntargets = ["trn1", "trn2", "trn3"]\nmax_time_us = { trn2 = 1e3, gen4 = 0.001 }')
    (found,) = json.loads(nkic("check --format json", 1).stdout)["diagnostics"]
    assert found["code"] == "over-budget" and "on trn3" in found["message"]


@pytest.mark.parametrize("command", ["check", "compile", "run", "profile --no-advice"])
def test_arguments_override_the_scripts_call_in_every_command(nkic, command):
    nkic.write("k.py", nkic.scale, SCRIPT)
    assert "first call, scale(x=f32[4,8], factor=3.0), with rows from -a" in nkic(f"{command} k.py -a rows=2").stderr
    nkic(f"{command} k.py -a rows=0", 1)


def test_arguments_override_the_scripts_call_in_a_sweep_and_through_a_factory(nkic):
    nkic.write("k.py", nkic.scale, SCRIPT)
    points = json.loads(nkic("sweep k.py -a factor=7.0 -p rows=1,4 --json").stdout)["points"]
    assert [each["params"]["rows"] for each in points] == [4, 1]
    assert "7. 7." in nkic("run k.py -a factor=7.0").stdout
    nkic.write("k.py", nkic.scale, FACTORY)
    assert nkic("compile k.py:inner -a rows=2").stdout.count("operand0=5.0") == 2


def test_a_configured_case_never_runs_the_script(nkic):
    nkic.write("k.py", nkic.scale, SCRIPT)
    nkic.write("nkic.toml", '[[case]]\nkernel = "k.py:scale"\nargs = { rows = 2 }')
    assert "no value for x" in nkic("check nkic.toml", 2).stderr
