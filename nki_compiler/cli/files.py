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
    """The absolute path and the name of `PATH[:NAME]`. Either may itself hold a colon."""
    base = base or Path.cwd()
    path, name = text, None
    if not os.path.exists(base / text) and (
        match := re.fullmatch(r"(.+?\.(?:py|mlir)):(.*)|(..+):([^/\\]*)", text, re.DOTALL)
    ):
        path, name = match[1] or match[3], match[2] or match[4]
    return Path(os.path.abspath(base / path)), name or None


def require_path(path: Path, site: Site = UNKNOWN_SITE) -> None:
    """Refuse a path that is not there, naming a neighbour that it may be a typo of."""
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
    """Whether a file is IR and not Python: by its suffix, else by how it starts."""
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
    """TOML or IR as editors save it: UTF-8, or UTF-16 with its mark, with any line ends."""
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
    """Let diagnostics quote this text, which Python could not read again by that name, or would read otherwise."""
    linecache.cache[name] = (len(text), None, [line + "\n" for line in text.split("\n")], name)


def files_under(folder: Path) -> Iterator[Path]:
    """The files of a folder in order, without those of hidden folders, environments and build outputs."""

    def refuse(error: OSError) -> None:
        raise CommandError("cannot-read", f"cannot read {short_path(error.filename)}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if _is_searched(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED:
        return False
    return not any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
