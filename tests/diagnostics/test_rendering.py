"""Diagnostics as text and as annotations, and the comments that silence them."""

import pytest

from nki_compiler.diagnostics import CompileError, Diagnostic, Site
from nki_compiler.diagnostics.formats import render_github
from nki_compiler.diagnostics.suppression import without_ignored
from nki_compiler.diagnostics.text import render_text


@pytest.fixture
def at(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(source, line, column, end_line=0, end_column=0, severity="error", message="no", **fields):
        (tmp_path / "k.py").write_bytes(source.encode())
        span = {"end_line": end_line, "end_column": end_column}
        return Diagnostic(severity, "code", message, str(tmp_path / "k.py"), line, column, **span, **fields)

    return make


def test_layout(at, tmp_path):
    call = Site(str(tmp_path / "k.py"), 10, 1, 10, 4)
    found = at("row = base + i\n" + "\n" * 8 + "f()\n", 1, 7, 1, 15, notes=("one\ntwo",), help="mend", calls=(call,))
    assert render_text(found).split("\n") == [
        "error[code]: no",
        "  --> k.py:1:7",
        "   |",
        " 1 | row = base + i",
        "   |       ^^^^^^^^",
        "note: called from here",
        "  --> k.py:10:1",
        "   |",
        "10 | f()",
        "   | ^^^",
        "note: one",
        "      two",
        "help: mend",
    ]


@pytest.mark.parametrize(
    "before, cells",
    [("\t\t", 8), ("幅 = ", 5), ("e\u0301 = ", 4), ("\x1b ", 2)],
    ids=["tabs", "wide", "accent", "escape"],
)
def test_the_underline_aligns_with_the_span(at, before, cells):
    lines = render_text(at(f"{before}f(幅)\r\n", 1, len(before) + 1, 1, len(before) + 5)).split("\n")
    assert lines[4] == "  | " + " " * cells + "^" * 5
    assert "\x1b" not in lines[3]


def test_a_long_span_keeps_its_start_and_end(at):
    text = render_text(at("x = f(\n" + "".join(f"  a{n},\n" for n in range(20)) + ") + 1\n", 1, 5, 22, 2))
    assert "a2," in text and "a3," not in text and "\n...\n" in text
    assert text.endswith("22 | ) + 1\n   | ^")


def test_colour_only_on_request(at):
    found = at("x\n", 1, 1)
    assert "\x1b[" in render_text(found, colour=True) and "\x1b[" not in render_text(found)


def test_an_annotation_is_one_line_whatever_the_message(at):
    text = render_github([at("x\n", 1, 1, message="50%\n::error::other")])
    assert text == "::error file=k.py,line=1,col=1,title=code::50%25%0A::error::other\n"


def test_an_annotation_has_its_path_from_the_top_of_the_checkout(at, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    assert f"file={tmp_path.name}/k.py," in render_github([at("x\n", 1, 1)])


@pytest.mark.parametrize(
    "source, severity, stays",
    [
        ("\nf(1,\n  2)  # nkic: ignore[other, code]\n", "warning", False),
        ("# nkic: ignore[code]\nf(1,\n  2)\n", "warning", False),
        ("g()  # nkic: ignore[code]\nf(1,\n  2)\n", "warning", True),
        ("\nf(1,\n  2)  # nkic: ignore[other]\n", "warning", True),
        ("\nf('# nkic: ignore[code]',\n  2)\n", "warning", True),
        ("\nf(1,\n  2)  # nkic: ignore[code]\n", "error", True),
    ],
)
def test_ignore_comments(at, source, severity, stays):
    assert bool(without_ignored([at(source, 2, 1, 3, 5, severity=severity)])) == stays


def test_a_compile_error_opens_with_an_error(at):
    text = str(CompileError([at("x\n", 1, 1, severity="warning"), at("x\n", 1, 1)]))
    assert text.startswith("error[") and "warning[" in text
