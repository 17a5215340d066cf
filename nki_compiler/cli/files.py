"""Finding and reading the user's files."""

from __future__ import annotations

import codecs
import linecache
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nki_compiler.cli.errors import CommandError, did_you_mean
from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.diagnostics.text import short_path

_NEVER_SEARCHED = frozenset(("__pycache__", "node_modules", "site-packages", "build", "dist"))


def split_reference(text: str, base: Path | None = None) -> tuple[Path, str | None]:
    """Split `PATH[:NAME]` into an absolute path and a name. Either part may itself contain a colon."""
    base = base or Path.cwd()
    path, name = text, None
    if not os.path.exists(base / text) and (
        match := re.fullmatch(r"(.+?\.(?:py|mlir)):(.*)|(..+):([^/\\]*)", text, re.DOTALL)
    ):
        path, name = match[1] or match[3], match[2] or match[4]
    return Path(os.path.abspath(base / path)), name or None


def require_path(path: Path, site: Site = UNKNOWN_SITE) -> None:
    """Raise CommandError if the path does not exist, and suggest a similar name from the same folder."""
    if os.path.exists(path):
        return
    try:
        neighbours = os.listdir(path.parent)
    except (OSError, ValueError):
        neighbours = []
    raise CommandError(
        "cannot-read", f"{short_path(path)} does not exist", site, help=did_you_mean(path.name, neighbours)
    )


def is_ir_file(path: Path) -> bool:
    """Whether a file holds IR and not Python, judged by its suffix or else by its first bytes."""
    if path.suffix.lower() in (".py", ".mlir") or not os.path.isfile(path):
        return path.suffix.lower() == ".mlir"
    return (
        re.match(rb"\W*(//|builtin\.module\b|(nki|trn)\.core\b)", read_bytes(path)[:200].replace(b"\0", b""))
        is not None
    )


def read_bytes(path: Path) -> bytes:
    require_path(path)
    try:
        return path.read_bytes()
    except OSError as error:
        raise CommandError("cannot-read", f"cannot read {short_path(path)}: {error.strerror}") from None


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), str(path))


def decode_text(data: bytes, name: str) -> str:
    """Decode a TOML or IR file from UTF-8, or from UTF-16 with a byte order mark, and normalize its line endings."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        site = Site(name, data.count(b"\n", 0, error.start) + 1)
        raise CommandError(
            "cannot-read", f"{short_path(name)} is not UTF-8 text", site, help="save it as UTF-8"
        ) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    cache_source(name, text)
    return text


def cache_source(name: str, text: str) -> None:
    """Put text in `linecache` for diagnostics to quote, since it may come from stdin or be in another encoding."""
    linecache.cache[name] = (len(text), None, [line + "\n" for line in text.split("\n")], name)


def files_under(folder: Path) -> Iterator[Path]:
    """Walk a folder's files in sorted order, skipping hidden files, virtual environments and build outputs."""

    def refuse(error: OSError) -> None:
        raise CommandError("cannot-read", f"cannot read {short_path(error.filename)}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if _is_searched(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED:
        return False
    return not any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
