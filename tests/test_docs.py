"""The manual's commands and code run, its links lead somewhere, and each pass has a lit test."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nki_compiler.universe import UNIVERSE

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks(page):
    return [] if page.name == "diagnostics.md" else BLOCK.findall(page.read_text())  # the catalogue has its own test


def shell(command, folder):
    paths = [folder, folder / "examples", folder / "nki_compiler/compat", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "COLUMNS": "200",
    }
    return subprocess.run(
        command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def run_console(text, folder):
    for entry in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        done = shell(command, folder)
        assert done.returncode == any(line.startswith("error[") for line in shown), f"{command}\n{done.stdout}"
        printed = " ".join(done.stdout.split())
        for line in shown:
            pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
            assert re.search(pattern, printed), f"{command}\n{done.stdout}"


def apply_diff(text, file, folder):
    """Change a copy of the sources, which then comes first on the path."""
    if not (folder / "nki_compiler").exists():
        for name in ("nki_compiler", "dialects", "passes", "backends"):
            shutil.copytree(ROOT / name, folder / name, symlinks=True)
    lines, at = (folder / file).read_text().split("\n"), 0
    for line in text.splitlines():
        if line[0] == "+":
            lines.insert(at, line[1:])
            at += 1
        elif line[0] == "-":
            del lines[(at := lines.index(line[1:]))]
        else:
            at = lines.index(line[1:]) + 1
    (folder / file).write_text("\n".join(lines))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"console", "python"} & {kind for kind, _, _ in blocks(page)}],
    ids=lambda p: p.name,
)
def test_commands_and_code(page, tmp_path):
    if any("import torch" in text for _, _, text in blocks(page)):
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = []
    for kind, title, text in blocks(page):
        if kind == "diff":
            apply_diff(text, title, tmp_path)
        elif title:
            (tmp_path / title).write_text(text)
        elif kind == "console":
            run_console(text, tmp_path)
        elif kind == "python":
            script.append(text)
    if script:
        (tmp_path / "page.py").write_text("\n".join(script))
        done = shell("python page.py", tmp_path)
        assert done.returncode == 0, done.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    assert prose.startswith(("# ", "<!--"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_tutorial_shows_the_example_pass():
    (shown,) = [text for kind, title, text in blocks(ROOT / "docs/writing-a-pass.md") if kind == "py" and not title]
    assert set(shown.splitlines()) <= set((ROOT / "examples/merge_dmas.py").read_text().splitlines())


def test_every_pass_has_a_lit_test():
    assert [name for name in UNIVERSE.all_passes if not (ROOT / f"tests/filecheck/{name}.mlir").exists()] == []
