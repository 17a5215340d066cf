"""Parses the user's source to find which variable the result of each call or arithmetic expression is assigned to."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from typing import NamedTuple


class Binding(NamedTuple):
    """How the calling function uses a call's result: the variable that it assigns, and whether it returns it."""

    name: str | None = None
    is_returned: bool = False
    start: tuple[int, int] | None = None
    """The line and column at which arithmetic starts. Its last operand ends at the same place, and has no binding."""


def binding_at(file: str, line: int, column: int) -> Binding:
    """The binding of the call that ends at this line and column."""
    return _cached_binding(file, line, column, linecache.getline(file, line))


@lru_cache(maxsize=1 << 12)
def _cached_binding(file: str, line: int, column: int, text: str) -> Binding:
    """The line's `text` is in the cache key in case the file changes. `ast` counts columns in UTF-8 bytes."""
    offset = len(text[: column - 1].encode(errors="replace"))
    return _bindings("".join(linecache.getlines(file))).get((line, offset), Binding())


@lru_cache(maxsize=32)
def _bindings(source: str) -> dict[tuple[int | None, int | None], Binding]:
    """The bindings of all calls whose result is assigned or returned, keyed by the call's unique end position."""
    try:
        scopes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    found = {}
    while scopes:
        named: dict[ast.expr, str] = {}
        returned: set[ast.expr] = set()
        scopes += _read_scope(scopes.pop(), named, returned)
        returned_names = {node.id for node in returned if isinstance(node, ast.Name)}
        for node in {*named, *returned}:
            if isinstance(node, ast.Call):
                name = named.get(node)
                found[node.end_lineno, node.end_col_offset] = Binding(name, node in returned or name in returned_names)
            elif isinstance(node, ast.BinOp) and node in named:
                binding = Binding(named[node], start=(node.lineno, node.col_offset + 1))
                found.setdefault((node.end_lineno, node.end_col_offset), binding)
    return found


def _read_scope(scope: ast.AST, named: dict[ast.expr, str], returned: set[ast.expr]) -> list[ast.AST]:
    """Record the expressions that one scope assigns and returns. Returns the functions nested in it."""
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
    """The subexpressions whose results `value` evaluates to, or collects in a list."""
    match value:
        case ast.IfExp():
            parts = [value.body, value.orelse]
        case ast.BoolOp():
            parts = value.values
        case ast.ListComp() | ast.GeneratorExp():
            parts = [value.elt]
        case ast.List() | ast.Tuple() if in_lists:
            parts = value.elts
        case _:
            return [value]
    return [source for part in parts for source in _sources(part, in_lists)]
