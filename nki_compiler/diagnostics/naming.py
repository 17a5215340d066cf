"""What the user's source calls a value, so that messages can use the same word."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from nki_compiler.diagnostics.site import Site


class Binding(NamedTuple):
    """What becomes of a call's result in the function that makes the call."""

    name: str | None = None
    is_returned: bool = False


def variable_for(made: Site, seen_from: Site | None = None) -> tuple[str | None, Site]:
    """The variable that holds the result of a call, and where it gets it.

    A helper that returns its `tile` leaves the naming to its caller. So the name is that of the innermost function
    which is still running at `seen_from`; without one, that of the innermost function which has a name for it.
    """
    running = None if seen_from is None else {None, *seen_from.callers()}
    name, place = None, made
    for site in (made, *made.callers()):
        binding = _binding_at(site.file, site.end_line, site.end_column, linecache.getline(site.file, site.end_line))
        if binding.name or not name:
            name, place = binding.name, site
        if not binding.is_returned or (name and (running is None or site.caller in running)):
            break
    return name, place


@lru_cache(maxsize=1 << 12)
def _binding_at(file: str, line: int, column: int, text: str) -> Binding:
    """The line's text is part of the key, for a file that has changed. `ast` counts columns in UTF-8 bytes."""
    offset = len(text[: column - 1].encode(errors="replace"))
    return _bindings("".join(linecache.getlines(file))).get((line, offset), Binding())


@lru_cache(maxsize=32)
def _bindings(source: str) -> dict[tuple[int | None, int | None], Binding]:
    """The calls whose result is named or returned, by where they end: no two calls end at one place."""
    try:
        scopes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    found = {}
    while scopes:
        named: dict[ast.expr, str] = {}
        returned: set[ast.expr] = set()
        scopes += _read_scope(scopes.pop(), named, returned)
        handed_on = {node.id for node in returned if isinstance(node, ast.Name)}
        for node in {*named, *returned}:
            if isinstance(node, ast.Call):
                name = named.get(node)
                found[node.end_lineno, node.end_col_offset] = Binding(name, node in returned or name in handed_on)
    return found


def _read_scope(scope: ast.AST, named: dict[ast.expr, str], returned: set[ast.expr]) -> list[ast.AST]:
    """Note what one function assigns and returns, and give the functions inside it."""
    if isinstance(scope, ast.Lambda):
        returned.update(_sources(scope.body))
    inner: list[ast.AST] = []
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                inner.append(node)
                continue
            case ast.Return(value=ast.expr() as value):
                returned.update(_sources(value))
            case (
                ast.Assign(targets=[target, *_], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.NamedExpr(target=target, value=value)
                | ast.Call(func=ast.Attribute(value=target, attr="append"), args=[value])
            ):
                _assign(target, value, named)
        pending += ast.iter_child_nodes(node)
    return inner


def _assign(target: ast.expr, value: ast.expr, named: dict[ast.expr, str]) -> None:
    while isinstance(target, ast.Subscript):
        target = target.value
    if isinstance(target, ast.Name | ast.Attribute):
        named.update(dict.fromkeys(_sources(value, in_lists=True), ast.unparse(target)))
    elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        for pair in zip(target.elts, value.elts):
            _assign(*pair, named)


def _sources(value: ast.expr, in_lists: bool = False) -> list[ast.expr]:
    """The expressions whose result `value` is, or holds as a list."""
    match value:
        case ast.IfExp():
            parts = [value.body, value.orelse]
        case ast.ListComp() | ast.GeneratorExp():
            parts = [value.elt]
        case ast.List() | ast.Tuple() if in_lists:
            parts = value.elts
        case _:
            return [value]
    return [source for part in parts for source in _sources(part, in_lists)]
