"""A command that follows a suggestion succeeds without a warning."""

import re

import numpy as np
import pytest

CASE = '[[case]]\nkernel = "k.py:scale"\nargs = { x = "f32[4,8]" }\n'


def suggestion(result):
    return re.search(r"did you mean `([^`]+)`", result.stderr)[1]


@pytest.fixture(autouse=True)
def kernel(nkic):
    nkic.write("k.py", nkic.scale)
    np.save("x.npy", np.ones((4, 8), np.float32))


@pytest.mark.parametrize(
    ("command", "misspelt"),
    [
        ("compile {} -a x=x.npy", "kk.py"),
        ("compile k.py:{} -a x=x.npy", "sclae"),
        ("compile k.py -a x=x.npy -a {}=2", "factr"),
        ("compile k.py -a x=x.npy --allow {}", "nodivision"),
        ("run k.py -a x=x.npy --expect k.py:{}", "scaeld"),
        ("sweep k.py -a x=x.npy -p {}=2,4 -j 1", "row"),
        ("explain {}", "bad-argumnt"),
    ],
)
def test_the_spelling_suggested_for_a_command_works(nkic, command, misspelt):
    spelling = suggestion(nkic(command.format(misspelt), 2))
    assert "warning[" not in nkic(command.format(spelling)).stderr


@pytest.mark.parametrize(("right", "misspelt"), [("case", "cases"), ("args", "arg"), ("scale", "sclae")])
def test_the_spelling_suggested_for_nkic_toml_works(nkic, right, misspelt):
    nkic.write("nkic.toml", CASE.replace(right, misspelt))
    nkic.write("nkic.toml", CASE.replace(right, suggestion(nkic("check -j 1", 2))))
    assert "warning[" not in nkic("check -j 1").stderr


@pytest.mark.parametrize("retired", ["benchmark", "profile"])
def test_the_command_that_replaces_a_retired_decorator_works(nkic, retired):
    nkic.write("old.py", "import neuronxcc.nki\n", nkic.scale.replace("@nki.jit", f"@neuronxcc.nki.{retired}"))
    command = re.search(r"with `nkic (\w+)`", nkic("compile old.py -a x=x.npy", (1, 2)).stderr)[1]
    assert "warning[" not in nkic(f"{command} k.py -a x=x.npy").stderr
