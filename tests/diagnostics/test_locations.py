"""The paths and the text of SARIF results and GitHub annotations."""

import json
from pathlib import Path

import pytest

from nki_compiler.diagnostics import UNKNOWN_SITE, Site, diagnose
from nki_compiler.diagnostics.formats import render_github
from nki_compiler.diagnostics.sarif import render_sarif


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for name in ("repo/.git/HEAD", "repo/sub/k.py", "repo/nkic.toml", "repo/.github/workflows/ci.yml", "library.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "repo/sub")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    monkeypatch.delenv("GITHUB_WORKFLOW_REF", raising=False)


def result(site, message="text"):
    return json.loads(render_sarif([diagnose("file-failed", site, message)]))["runs"][0]["results"][0]


def location(site):
    (place,) = result(site)["locations"]
    return place["physicalLocation"]["artifactLocation"]["uri"], place["physicalLocation"]["region"]["startLine"]


@pytest.mark.parametrize("workspace", [None, "repo", "."])
def test_paths_start_at_the_root_of_the_repository(tmp_path, monkeypatch, workspace):
    if workspace:
        monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path / workspace))
    for file in ("k.py", str(Path("k.py").absolute())):
        assert location(Site(file, 3)) == ("sub/k.py", 3)
        assert "file=sub/k.py," in render_github([diagnose("file-failed", Site(file, 3), "text")])


def test_a_result_in_a_library_is_shown_at_its_call(tmp_path):
    site = Site(str(tmp_path / "library.py"), 9, caller=Site("k.py", 4))
    assert location(site) == ("sub/k.py", 4) and "library.py:9" in result(site)["message"]["text"]


@pytest.mark.parametrize("site", [UNKNOWN_SITE, Site("gone.py", 2), Site("<string>", 1)])
def test_a_result_without_a_file_gets_one_that_exists(monkeypatch, site):
    assert location(site) == ("nkic.toml", 1)
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", "owner/repo/.github/workflows/ci.yml@refs/heads/main")
    assert location(site) == (".github/workflows/ci.yml", 1)


def test_control_characters_are_replaced():
    nasty = "a\x1b[2J\x00\x07\x85\u2028\u202e\ud800b"
    assert render_github([diagnose("file-failed", Site(nasty.replace("\0", "")[:-2], 1), nasty)])[:-1].isprintable()
    assert result(Site("k.py", 1), nasty)["message"]["text"].replace("\n", "").isprintable()
