"""Renders diagnostics as SARIF 2.1.0, the format that code scanning services accept."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from nki_compiler.diagnostics.catalogue import entry
from nki_compiler.diagnostics.diagnostic import Diagnostic
from nki_compiler.diagnostics.formats import full_message
from nki_compiler.diagnostics.repository import repository_path, repository_root
from nki_compiler.diagnostics.site import Site
from nki_compiler.diagnostics.text import printable

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    codes, root = sorted({each.code for each in diagnostics}), repository_root()
    run = {
        "tool": {"driver": {"name": "nkic", "version": version("nki-compiler"), "rules": list(map(_rule, codes))}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, codes.index(each.code), root) for each in diagnostics],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(code: str) -> dict[str, Any]:
    known = entry(code)
    return {
        "id": code,
        "shortDescription": {"text": known.title},
        "fullDescription": {"text": known.reason},
        "help": {"text": known.help},
        "defaultConfiguration": {"level": known.severity},
    }


def _result(diagnostic: Diagnostic, rule_index: int, root: Path) -> dict[str, Any]:
    calls = enumerate(call for call in diagnostic.calls if os.path.isfile(call.file))
    site, text = _primary_site(diagnostic, root), full_message(diagnostic)
    if site.file != diagnostic.file and diagnostic.line > 0:
        text += printable(f"\nnote: the location is {diagnostic.site}")
    return {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.severity,
        # SARIF reads `[text](target)` in a message as a link, and users' text must stay text.
        "message": {"text": re.sub(r"\[([^\[\]]*)\]\(", r"\\[\1\\](", text)},
        "locations": [_location(site, root)],
        "relatedLocations": [
            {"id": n, "message": {"text": "called from here"}, **_location(at, root)} for n, at in calls
        ],
    }


def _primary_site(diagnostic: Diagnostic, root: Path) -> Site:
    """Where to show a diagnostic. GitHub rejects a result without a location, and shows only the repository's files."""
    sites = [site for site in (diagnostic.site, *diagnostic.calls) if os.path.isfile(site.file)]
    inside = [site for site in sites if not repository_path(site.file, root).is_absolute()]
    return next(iter(inside or sites), None) or Site(str(_project_file(root)), 0)


def _project_file(root: Path) -> Path:
    """A file to stand for the whole run: the GitHub workflow that started it, else a config or source file."""
    workflow = re.findall(r"\.github/workflows/[^@]+", os.environ.get("GITHUB_WORKFLOW_REF", ""))
    folders = [folder for folder in (Path.cwd(), *Path.cwd().parents) if folder.is_relative_to(root)]
    candidates = chain(
        (root / path for path in workflow),
        (folder / name for folder in folders for name in ("nkic.toml", "pyproject.toml")),
        (
            path
            for pattern in ("*.py", "README*", "*/*.py")
            for folder in folders
            for path in sorted(folder.glob(pattern))
        ),
    )
    return next(filter(os.path.isfile, candidates), root)


def _location(site: Site, root: Path) -> dict[str, Any]:
    path = repository_path(site.file, root)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    span = {"startLine": site.line, "startColumn": site.column, "endLine": site.end_line, "endColumn": site.end_column}
    region = {key: number for key, number in span.items() if number > 0} if site.line > 0 else {"startLine": 1}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
