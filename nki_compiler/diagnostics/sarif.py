"""Renders diagnostics as SARIF 2.1.0, the format that code scanning services accept."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from nki_compiler.diagnostics.catalogue import entry
from nki_compiler.diagnostics.diagnostic import Diagnostic
from nki_compiler.diagnostics.formats import full_message
from nki_compiler.diagnostics.site import UNKNOWN_SITE, Site
from nki_compiler.diagnostics.text import short_path

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_CURRENT_FOLDER = Site(".", 0)
"""The location of a diagnostic that has no file. GitHub rejects an upload in which a result has no location."""


def render_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    codes = sorted({each.code for each in diagnostics})
    run = {
        "tool": {"driver": {"name": "nkic", "version": version("nki-compiler"), "rules": list(map(_rule, codes))}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, codes.index(each.code)) for each in diagnostics],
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


def _result(diagnostic: Diagnostic, rule_index: int) -> dict[str, Any]:
    calls = enumerate(diagnostic.calls)
    return {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.severity,
        # SARIF reads `[text](target)` in a message as a link, and users' text must stay text.
        "message": {"text": re.sub(r"\[([^\[\]]*)\]\(", r"\\[\1\\](", full_message(diagnostic))},
        "locations": [_location(_CURRENT_FOLDER if diagnostic.file == UNKNOWN_SITE.file else diagnostic.site)],
        "relatedLocations": [{"id": n, "message": {"text": "called from here"}, **_location(at)} for n, at in calls],
    }


def _location(site: Site) -> dict[str, Any]:
    path = Path(short_path(site.file))
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    physical: dict[str, Any] = {"artifactLocation": {"uri": uri}}
    span = {"startLine": site.line, "startColumn": site.column, "endLine": site.end_line, "endColumn": site.end_column}
    if site.line > 0:
        physical["region"] = {key: number for key, number in span.items() if number > 0}
    return {"physicalLocation": physical}
