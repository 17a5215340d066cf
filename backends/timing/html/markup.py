"""HTML that is safe by construction: a string is escaped unless `tag` made it."""

from __future__ import annotations

from html import escape

from nki_compiler.backends.assembly import one_line


class Markup(str):
    """A string that is already HTML and must not be escaped again."""


def escaped(text: str) -> Markup:
    return text if isinstance(text, Markup) else Markup(escape(one_line(text)))


def joined(*children: str) -> Markup:
    return Markup("".join(map(escaped, children)))


def tag(selector: str, *children: str, **attributes: object) -> Markup:
    """`tag("p.note", "text", data_line=3)` is `<p class="note" data-line="3">text</p>`."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    written = "".join(f' {key.replace("_", "-")}="{escaped(str(value))}"' for key, value in attributes.items())
    return Markup(f"<{name}{written}>{joined(*children)}</{name}>")
