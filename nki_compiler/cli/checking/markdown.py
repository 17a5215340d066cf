"""Renders results as GitHub-flavoured Markdown, for a job summary or a comment on a pull request."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nki_compiler.cli.checking.baseline import Comparison, Row, percent_change
from nki_compiler.diagnostics import UNKNOWN_SITE, Diagnostic
from nki_compiler.diagnostics.text import printable, short_path

_COUNTS = {"instructions": "Instructions", "peak_sbuf_bytes": "Peak SBUF (B)", "peak_psum_bytes": "Peak PSUM (B)"}


def render_markdown(comparison: Comparison, found: Sequence[Diagnostic], totals: str) -> str:
    parts = [f"**nkic {totals}**"]
    if comparison.rows:
        parts.append(_table(comparison))
    if found:
        parts.append("\n".join(map(_item, found)))
    parts += [f"Note: {_code(text)}" for text in comparison.notes()]
    return "\n\n".join(parts)


def _table(comparison: Comparison) -> str:
    """The table of calls. Failures come first, then the largest changes of time."""
    has_baseline = comparison.baseline is not None
    titles = ["Case", "Target", "Status", "Time (us)", *["Baseline (us)", "Change"] * has_baseline, *_COUNTS.values()]
    rows = sorted(comparison.rows, key=lambda row: (not row.has_failed, -abs(row.slowdown or 0)))
    lines = [titles, ["---"] * 3 + ["---:"] * (len(titles) - 3), *(_cells(row, has_baseline) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row, has_baseline: bool) -> list[str]:
    now, before = row.result.measurement, row.before
    cells = [_code(row.key.title).replace("|", "\\|"), row.result.device, "**failed**" if row.has_failed else "ok"]
    cells += [f"{each.time_ns / 1e3:,.2f}" if each else "" for each in [now, *[before] * has_baseline]]
    if has_baseline:
        cells.append("" if now is None else "new" if before is None else percent_change(now.time_ns, before.time_ns))
    for name in _COUNTS:
        difference = getattr(now, name) - getattr(before, name) if now and before else 0
        cells.append(f"{getattr(now, name):,}" + f" ({difference:+,})" * (difference != 0) if now else "")
    return cells


def _item(diagnostic: Diagnostic) -> str:
    place = short_path(diagnostic.file) + f":{diagnostic.line}" * (diagnostic.line > 0)
    at = "" if diagnostic.file == UNKNOWN_SITE.file else f" at {_code(place)}"
    return f"- **{diagnostic.severity}** {_code(diagnostic.code)}{at}: {_code(diagnostic.message)}"


def _code(text: str) -> str:
    """The text as a code span on one line, in which no markup, link or mention takes effect."""
    text = " ".join(printable(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
