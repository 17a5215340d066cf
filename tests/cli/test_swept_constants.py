"""A sweep overrides a constant of the kernel's file, however the file assigns it."""

import ast
import json

import pytest

from nki_compiler.cli.loading.constants import assignment_lines, override


@pytest.mark.parametrize(
    "source",
    [
        "M, N = 4, 8",
        "[M, (*_, N)] = 4, range(3)",
        "M = N = 4",
        "M = 4\nN: int = undefined",
        "M = N = 4\nN *= 2",
        "M = N = 4\nif M:\n    N = 1",
        "M = 4\ntry:\n    import absent\nexcept ImportError:\n    N = 1",
        "M = N = 4\ndef tune():\n    global N\n    N = M = 1\ntune()",
        "M = N = 4\nfrom math import pi as N",
        "M = 4\nfor N in (1, 2):\n    assert N == 7",
        "M = N = 4\nclass Other:\n    N = 1\nassert Other.N == 1",
    ],
)
def test_every_binding_is_overridden(source):
    tree, names = ast.parse(f"{source}\nDERIVED = M * N"), {}
    assert "N" in assignment_lines(tree)
    override(tree, {"N": "7"})
    exec(compile(tree, "k.py", "exec"), names)
    assert names["DERIVED"] == 28


def test_a_reassigned_constant_takes_effect_with_a_note(nkic):
    script = "ROWS, GAIN = 128, 2.0\nif GAIN:\n    ROWS = 64\ndef k(x):\n    return scale(x, GAIN, ROWS)"
    nkic.write("k.py", nkic.scale, script)
    result = nkic("sweep k.py:k -a x=f32[256,8] -p ROWS=128,256 --json")
    assert [point["rank"] for point in json.loads(result.stdout)["points"]] == [1, None]
    assert "assigns `ROWS` on lines" in result.stderr


def test_a_constant_without_effect_gets_a_note(nkic):
    nkic.write("k.py", nkic.scale, "ROWS = 4\nglobals()['ROWS'] = 8\ndef k(x):\n    return scale(x, rows=ROWS)")
    said = nkic("sweep k.py:k -a x=f32[N,8] -p ROWS=2,4 -p N=8,16").stderr
    assert "`ROWS` makes no difference" in said and "`N` makes" not in said
