"""`nkic opt`, and our passes in xDSL's universe."""

import pytest
from xdsl.universe import Universe

from nki_compiler.pipeline import STAGES, Pipeline

VALID = "nki.core {\n  %0 = nki.alloc sbuf f32[4, 8]\n  nki.return()\n}\n"


def test_every_pass_is_in_the_universe():
    universe = Universe.get_multiverse()
    for each in (each for stage in STAGES for each in Pipeline([]).passes_to(stage)):
        assert universe.all_passes[each.name]() is type(each)
    assert universe.all_dialects["trn"]().name == "trn"


def test_passes_are_listed_run_and_shown(nkic):
    assert "select-engines" in nkic("opt --list-passes").stdout
    result = nkic("opt -p select-engines,select-dge --print-after-all", stdin=VALID)
    assert result.stderr.count("// IR after select-") == 2 and result.stdout in result.stderr
    assert '"nki.alloc"' in nkic("opt --print-op-generic", stdin=VALID).stdout
    assert "did you mean `select-engines`" in nkic("opt -p select-engine", 2, stdin=VALID).stderr
    nkic("opt -p select-engines{", 2, stdin=VALID)


@pytest.mark.parametrize(
    "comment, status",
    [
        ("expected-error @+2 {{undefined}}", 0),
        ("expected-error @below {{undefined}}", 0),
        ("expected-error @+1 {{undefined}}", 1),
        ("expected-warning @below {{undefined}}", 1),
        ("expected-error @below {{other words}}", 1),
        ("nothing", 1),
    ],
)
def test_expected_diagnostics_in_a_split_file(nkic, comment, status):
    nkic.write("t.mlir", f"{VALID}// -----\n// {comment}\n\nnki.undefined()\n")
    assert "nki.alloc" in nkic("opt t.mlir --split-input-file --verify-diagnostics", status).stdout


def test_a_long_string_that_is_not_closed(nkic):
    text = '// "\nnki.core at "' + "a" * 100 + "\n"
    assert "stdin:2:13" in nkic("opt", 1, stdin=text).stderr


def test_an_expected_error_that_is_not_reported(nkic):
    assert "was not given" in nkic("opt --verify-diagnostics", 1, stdin="// expected-error {{x}}\n" + VALID).stderr


def test_a_module_of_a_later_format_or_an_unknown_target_is_refused(nkic):
    for attribute, says in (("nki.version = 2 : i32", "format version 2"), ('nki.target = "trn9"', "unknown target")):
        assert says in nkic("opt", 1, stdin=f"builtin.module attributes {{{attribute}}} {{}}").stderr
