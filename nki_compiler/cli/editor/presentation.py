"""Converts findings to the diagnostics and inlay hints of the Language Server Protocol."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import Workspace

from nki_compiler.cli.editor.findings import LineShare
from nki_compiler.diagnostics import UNKNOWN_SITE, Diagnostic, Site
from nki_compiler.diagnostics.formats import full_message

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_SMALLEST_SHARE = 0.005
_CALLS_IN_TOOLTIP = 8


class Presenter:
    """Converts findings for the documents as they are now. Make a new one after they change."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        documents = workspace.text_documents.values()
        self._uris: dict[str, str] = {
            os.path.realpath(path): each.uri for each in documents if (path := to_fs_path(each.uri))
        }
        self._lines: dict[str, list[str]] = {}

    def uri_of(self, file: str) -> str:
        """The file's URI. That of an open document is spelled as the editor spelled it."""
        if file not in self._uris:
            self._uris[file] = self._uris.get(os.path.realpath(file)) or from_fs_path(file) or file
        return self._uris[file]

    def diagnostics(self, diagnostic: Diagnostic, kernel_file: Path) -> Iterator[tuple[str, types.Diagnostic]]:
        """Yield the diagnostic with its document's URI. One in another file also appears at the kernel's call."""
        site = Site(str(kernel_file), 0) if diagnostic.file == UNKNOWN_SITE.file else diagnostic.site
        chain = [(site, "the cause is here"), *((call, "called from here") for call in diagnostic.calls)]
        entry = next((call for call in diagnostic.calls if call.file == str(kernel_file) != site.file), None)
        for shown in filter(None, (site, entry)):
            related = [
                types.DiagnosticRelatedInformation(types.Location(self.uri_of(each.file), self._range(each)), text)
                for each, text in chain
                if each is not shown
            ]
            yield (
                self.uri_of(shown.file),
                types.Diagnostic(
                    self._range(shown),
                    full_message(diagnostic),
                    severity=_SEVERITIES[diagnostic.severity],
                    code=diagnostic.code,
                    source="nkic",
                    related_information=related or None,
                ),
            )

    def hints(self, shares: Iterable[LineShare], uri: str, visible: types.Range) -> Iterator[types.InlayHint]:
        """Yield a hint at the end of each line that takes time. Where cases differ, it gives the range of shares."""
        by_line: dict[int, list[LineShare]] = {}
        for each in shares:
            if self.uri_of(each.file) == uri and visible.start.line <= each.line - 1 <= visible.end.line:
                by_line.setdefault(each.line, []).append(each)
        for line, found in sorted(by_line.items()):
            found.sort(key=lambda each: -each.share)
            if found[0].share >= _SMALLEST_SHARE:
                percents = dict.fromkeys(f"{100 * each.share:.0f}" for each in (found[-1], found[0]))
                details = [f"{each.time_ns / 1e3:,.2f} us, {each.share:.1%} of {each.call}" for each in found]
                yield types.InlayHint(
                    self._range(Site(found[0].file, line)).end,
                    f"{'–'.join(percents)}% of time",
                    tooltip="\n".join(details[:_CALLS_IN_TOOLTIP]),
                    padding_left=True,
                )

    def _range(self, site: Site) -> types.Range:
        """The site's range in the editor's units. A site without an end runs to the end of its line."""
        first = max(site.line, 1)
        end_column = site.end_column if site.end_line >= first and site.end_column else None
        start = self._position(site.file, first, max(site.column, 1))
        return types.Range(start, self._position(site.file, max(site.end_line, first), end_column))

    def _position(self, file: str, line: int, column: int | None) -> types.Position:
        if file not in self._lines:
            self._lines[file] = []
            with suppress(OSError, ValueError):
                self._lines[file] = re.split(r"\r\n?|\n", self._workspace.get_text_document(self.uri_of(file)).source)
        text = "".join(self._lines[file][line - 1 : line])[: None if column is None else column - 1]
        return types.Position(line - 1, self._workspace.position_codec.client_num_units(text))
