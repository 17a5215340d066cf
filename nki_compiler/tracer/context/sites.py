"""Converts Python stack frames to sites, which are locations in the user's source."""

from __future__ import annotations

import inspect
import linecache
import os
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise
from types import CodeType
from typing import Any

from nki_compiler.diagnostics import UNKNOWN_SITE, Site
from nki_compiler.dialects.attributes import SiteAttr
from nki_compiler.layout import SOURCE_FOLDERS

Position = tuple[CodeType, int]
"""A code object, and the offset of the bytecode that it is running."""
Span = tuple[int | None, int | None, int | None, int | None]

MAX_CALLERS = 32
_MAX_CACHED_STACKS = 20_000
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")
_LIBRARIES = ("numpy", "xdsl", "torch", "scipy", "ml_dtypes")
_DEFINITION = re.compile(r"\s*(def\s+\w+)")


class SiteCache:
    """The sites that have been built. Its keys hold ids, as code objects hash slowly, so it keeps those alive."""

    def __init__(self) -> None:
        self.by_stack: dict[tuple[int, ...], tuple[SiteAttr | None, list[Position]]] = {}
        """The site of each stack, if it has user code, and the stack itself. A key is the stack's ids and offsets."""
        self._spans: dict[int, tuple[list[Span], CodeType]] = {}
        """The source span of each bytecode of a code object, because Python's lookup is a linear scan."""
        self._sites: dict[tuple[int, int, int], Site] = {}

    def site(self, code: CodeType, offset: int, caller: Site | None) -> Site:
        if (key := (id(code), offset, id(caller))) not in self._sites:
            if id(code) not in self._spans:
                self._spans[id(code)] = list(code.co_positions()), code
            self._sites[key] = span_site(code, self._spans[id(code)][0][max(offset, 0) // 2], caller)
        return self._sites[key]


_shared_cache = cache(SiteCache)


def shared_site_cache() -> SiteCache:
    """The cache that all traces use, so that a kernel's next call finds its sites. A full one is replaced."""
    if len(_shared_cache().by_stack) > _MAX_CACHED_STACKS:
        _shared_cache.cache_clear()
    return _shared_cache()


def site_of(stack: Sequence[Position], sites: SiteCache | None = None) -> Site | None:
    """Return the innermost location in user code, with its callers. `stack` lists the innermost frame first."""
    sites = sites or SiteCache()
    positions = [position for position in stack if is_user_code(position[0])]
    # Python 3.11 gives a comprehension a frame of its own, which the user does not see as a call.
    calls = [outer for inner, outer in pairwise(positions) if inner[0].co_name not in _COMPREHENSIONS]
    site = None
    for code, offset in reversed(positions[:1] + calls[:MAX_CALLERS]):
        site = sites.site(code, offset, site)
    return site


def stack_of(error: BaseException) -> list[Position]:
    """Return the positions in an exception's traceback, innermost first."""
    stack, traceback = [], error.__traceback__
    while traceback is not None:
        stack.append((traceback.tb_frame.f_code, traceback.tb_lasti))
        traceback = traceback.tb_next
    return stack[::-1]


def definition_site(function: Callable[..., Any]) -> Site:
    """Return the location of a kernel's `def`, below its decorators."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return UNKNOWN_SITE
    file, first = code.co_filename, code.co_firstlineno
    linecache.checkcache(file)
    if code.co_name != "<lambda>":
        for number, text in enumerate(linecache.getlines(file)[first - 1 :], first):
            if match := _DEFINITION.match(text):
                return Site(file, number, match.start(1) + 1, number, match.end(1) + 1)
    return Site(file, first)


def span_site(code: CodeType, span: Span, caller: Site | None = None) -> Site:
    """Return the location of a span in the file of `code`. The span's columns count UTF-8 bytes, as Python's do."""
    file = code.co_filename
    line, end_line, column, end_column = span
    if not line or not end_line or column is None or end_column is None:
        return Site(file, line or code.co_firstlineno, caller=caller)
    return Site(file, line, _column(file, line, column), end_line, _column(file, end_line, end_column), caller)


def _column(file: str, line: int, utf8_offset: int) -> int:
    text = linecache.getline(file, line)
    return 1 + (utf8_offset if text.isascii() else len(text.encode()[:utf8_offset].decode(errors="ignore")))


def is_user_code(code: CodeType) -> bool:
    """Whether code is from neither nkic, the standard library nor a numerical library."""
    is_generated = code.co_filename == "<string>" and code.co_name.startswith("__")  # For example, by `dataclass`.
    return not is_generated and _is_user_file(code.co_filename)


@lru_cache(maxsize=1024)
def _is_user_file(file: str) -> bool:
    own_folders = (*SOURCE_FOLDERS, *map(os.path.realpath, SOURCE_FOLDERS))
    if file.startswith(("<frozen ", *(folder + os.sep for folder in own_folders))):
        return False
    if "site-packages" in file or "dist-packages" in file:
        return not any(f"-packages{os.sep}{library}{os.sep}" in file for library in _LIBRARIES)
    return not file.startswith(os.path.dirname(os.__file__) + os.sep)
