"""Renders diagnostics as human-readable text, in the layout that rustc uses."""

from __future__ import annotations

import linecache
import os
import re
import unicodedata
from collections.abc import Callable, Iterator

from nki_compiler.diagnostics.diagnostic import Diagnostic
from nki_compiler.diagnostics.site import UNKNOWN_SITE, Site, cell_name

_TAB = "    "
_MAX_SPAN_LINES = 6
_MAX_CALLS = 6
_MAX_LINE = 160
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;32", "help": "1;36", "margin": "1;34", "message": "1"}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

Paint = Callable[[str, str], str]


def render_text(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    """Render a diagnostic without a final newline, optionally with ANSI colours."""
    paint: Paint = _coloured if colour else lambda text, _: text
    severity = diagnostic.severity
    site = diagnostic.site
    width = len(str(max(max(place.line, place.end_line) for place in (site, *diagnostic.calls))))
    lines = [paint(f"{severity}[{diagnostic.code}]", severity) + paint(f": {printable(diagnostic.message)}", "message")]
    lines += _excerpt(site, width, severity, paint)
    for call in _shortened(diagnostic.calls):
        if isinstance(call, int):
            lines.append(_labelled("note", f"... through {call} more calls", paint))
        else:
            lines += [_labelled("note", "called from here", paint), *_excerpt(call, width, "note", paint)]
    lines += [_labelled("note", note, paint) for note in diagnostic.remarks if note]
    if diagnostic.help:
        lines.append(_labelled("help", diagnostic.help, paint))
    return "\n".join(lines)


def short_path(file: str | os.PathLike[str]) -> str:
    """The path relative to the current folder if the file lies below it, and otherwise the path unchanged."""
    file = os.fspath(file)
    try:
        relative = os.path.relpath(file) if os.path.isabs(file) else file
    except (ValueError, OSError):  # on another drive, or the current folder is gone
        return file
    return file if relative.split(os.sep)[0] == os.pardir else relative


def printable(text: str) -> str:
    """Replace each terminal control character with U+FFFD. The length does not change, so columns stay aligned."""
    return _CONTROL.sub("\ufffd", text)


def _coloured(text: str, role: str) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m"


def _labelled(label: str, text: str, paint: Paint) -> str:
    return f"{paint(label, label)}: " + printable(text.strip()).replace("\n", "\n      ")


def _shortened(calls: tuple[Site, ...]) -> list[Site | int]:
    """The calls, with the middle of a long chain replaced by its length."""
    if len(calls) <= _MAX_CALLS:
        return list(calls)
    half = _MAX_CALLS // 2
    return [*calls[:half], len(calls) - 2 * half, *calls[-half:]]


def _excerpt(site: Site, width: int, role: str, paint: Paint) -> Iterator[str]:
    """Yield the location, then the source lines of the span with the span underlined."""
    if site.file in ("", UNKNOWN_SITE.file):
        return
    place = printable(cell_name(site.file) or short_path(site.file)) + (
        f":{site.line}:{site.column}" if site.line > 0 else ""
    )
    yield f"{' ' * width}{paint('-->', 'margin')} {place}"
    # A location in IR may name any path, even a device file, so only regular files are read.
    source = linecache.getlines(site.file) if site.file in linecache.cache or os.path.isfile(site.file) else []
    if not 0 < site.line <= len(source):
        return
    margin = paint(f"{' ' * width} |", "margin")
    yield margin
    last = min(max(site.line, site.end_line), len(source))
    for number in range(site.line, last + 1):
        if site.line + _MAX_SPAN_LINES - 2 <= number < last:
            if number == last - 1:
                yield paint("...", "margin")
            continue
        text = printable(source[number - 1].rstrip().removeprefix("\ufeff"))
        start = max(site.column - 1, 0) if number == site.line else len(text) - len(text.lstrip())
        end = site.end_column - 1 if number == site.end_line and site.end_column > 0 else len(text)
        before, marked, after = _clipped(text[:start], text[start:end], text[max(start, end) :])
        yield f"{paint(f'{number:>{width}} |', 'margin')} {(before + marked + after).replace(chr(9), _TAB)}".rstrip()
        if marked or number == site.line:
            yield f"{margin} {' ' * _display_width(before)}{paint('^' * max(_display_width(marked), 1), role)}"


def _clipped(before: str, marked: str, after: str) -> tuple[str, str, str]:
    """Shorten a very long source line, such as generated code, to the marked span and a little context."""
    if len(before) + len(marked) + len(after) <= 2 * _MAX_LINE:
        return before, marked, after
    context = _MAX_LINE // 4
    if len(before) > context:
        before = "..." + before[-context:]
    if len(marked) > _MAX_LINE:
        return before, marked[:_MAX_LINE], "..."
    return before, marked, after[:context] + "..." if len(after) > context else after


def _display_width(text: str) -> int:
    """The width of the text in terminal cells."""
    return sum(
        0
        if unicodedata.category(character) in ("Mn", "Me", "Cf")
        else 1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text.replace("\t", _TAB)
    )
